package policies

import "github.com/pghuge/pghuge/internal/pgconf"

// beforeUpgrade plans the stop hook of a unit. pg_upgradecluster copies the settings of the cluster that it has just
// stopped, and starts both clusters at once and outside systemd. So they get try, as under degrade, and `on` returns
// with the next start of whichever is left.
func beforeUpgrade(f Facts, unit string) Decision {
	options := *f.State.Options
	edits := newSettingsEditor(f, goal{request: Request{Options: options, Scope: BootMode()}})
	d := Decision{State: f.State.Toward(f.State)}
	for i, m := range d.State.Clusters {
		observed := f.Cluster(m.DataDir)
		if observed == nil || observed.Unit != unit || !observed.Upgrading {
			continue
		}
		c := newCluster(f, f.State, observed)
		if entry, _ := options.Policy.Entry(f.Found, observed); c.Mode == pgconf.On && !entry.Skip {
			edits.set(c, "huge_pages", string(pgconf.Try), string(pgconf.Try))
			d.Steps = edits.steps[c]
			d.Clusters = []ClusterPlan{c.ClusterPlan}
			d.State.Clusters[i].Degraded = edits.steps[c] != nil
			d.State.Clusters[i].TurnedOff = false
		}
	}
	d.Findings = edits.findings
	return d
}
