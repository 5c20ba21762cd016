package policies

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/shell"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// Rescue plans `pghuge rescue`: each chosen cluster that is down for lack of pages is to run, on small ones.
// Its record is then that of a cluster which a start hook has degraded, so the same things bring huge pages back.
func Rescue(f Facts, r Request) Decision {
	policy := r.Options.Policy
	g := goal{request: Request{Options: r.Options, Scope: BootMode()}, policy: policy, found: f.State.Pools}
	g.unseen = f.unseen(g.request)
	var rescued []*ClusterGoal
	crowded := map[size.PageSize]bool{}
	for _, observed := range f.Clusters {
		c := newCluster(f, f.State, observed)
		g.clusters = append(g.clusters, c)
		selected, named := r.Options.Flags.Selects(f.Found, observed)
		c.Selected = selected
		c.count(f, policy, false)
		if c.Server != nil || !selected {
			continue
		}
		isOverdue := c.ShouldRun() || c.Mode == pgconf.On && !c.Recorded && c.live()
		switch {
		case !named && !isOverdue:
		case c.canBeRescued(f):
			rescued = append(rescued, c)
			crowded[c.Size] = crowded[c.Size] || c.crowding(f) != ""
		default:
			g.findings = append(g.findings, c.whyNoRescue(f))
		}
	}
	if rescued != nil { // a cluster that a rescue cannot help keeps none of the others down
		for i := range g.findings {
			g.findings[i].Severity = finding.Warning
		}
	}
	for _, c := range rescued {
		c.Counted = c.Counted && !crowded[c.Size]
	}
	// The pages that are kept for a server go only where its small pages would not fit beside them.
	g.count = func(p *sizing.Pool) size.Pages {
		if crowded[p.Size] {
			return min(p.Pages(), p.After)
		}
		return p.Pages()
	}
	var starts []actions.Step
	g.changes = func(sizing.Pools, restarts) changes {
		ch := changes{state: f.State}
		ch.state.Clusters = slices.Clone(f.State.Clusters)
		edits := newSettingsEditor(f, g)
		for _, c := range rescued {
			starts = append(starts, c.planRescue(f, edits, &ch.state))
		}
		ch.settings = edits.steps
		ch.findings = edits.findings
		return ch
	}
	d := decide(f, g)
	d.Steps = append(d.Steps, starts...)
	return d
}

// ShouldRun reports whether a managed cluster is expected to run.
func (c *ClusterGoal) ShouldRun() bool {
	return c.Recorded && (c.ExpectedUp || c.Service.Active == "failed" || c.LeftStopped != nil)
}

func (c *ClusterGoal) canBeRescued(f Facts) bool {
	isDown := c.Server == nil && !c.MayRun
	return isDown && c.Recorded && c.lackOfPages(f) != ""
}

// lackOfPages says why a stopped cluster that insists on huge pages would not get them now, or is "".
// What a start hook or the kernel might add does not count: with that it would be running.
func (c *ClusterGoal) lackOfPages(f Facts) string {
	if c.Mode != pgconf.On || c.ConfigErr != nil || c.Need.Rejected {
		return ""
	}
	pool, offered := f.Kernel.Pool(c.ConfiguredSize)
	need := c.ConfiguredSize.Cover(c.Bytes)
	switch {
	case !offered:
		return "this kernel has no pages of the size that it asks for"
	case need > pool.Available():
		return fmt.Sprintf("it needs %s and %d are free", pool.Size.Count(need), max(pool.Available(), 0))
	}
	return c.cgroupLimit()
}

// cgroupLimit tells of a limit below the cluster's need, or is "".
func (c *ClusterGoal) cgroupLimit() string {
	for _, f := range FitCgroups([]*ClusterGoal{c}, func(*ClusterGoal) bool { return true }).Of(finding.Blocker) {
		return f.Message
	}
	return ""
}

func (c *ClusterGoal) whyNoRescue(f Facts) finding.Finding {
	no := finding.Finding{
		ID: finding.NoRescue, Severity: finding.Blocker, Cluster: c.Name,
		Message: "it is down, and not for lack of huge pages",
		Fix:     c.HowToStart() + " If that fails, `pghuge check` and the server's log have the cause.",
	}
	if lack := c.lackOfPages(f); lack != "" {
		no.Message = "it is down, and pghuge does not manage it: " + lack
		no.Fix = "Set huge_pages = try for it, or give it its pages with `pghuge apply --cluster " + shell.Word(c.Name) + "`. " +
			c.HowToStart()
	}
	return no
}

// planRescue takes the cluster off `on`, records that in next, and returns its start.
func (c *ClusterGoal) planRescue(f Facts, edits *settingsEditor, next *state.State) *actions.Service {
	record := &next.Clusters[slices.IndexFunc(next.Clusters, func(m state.Managed) bool { return m.DataDir == c.DataDir })]
	record.Running = true
	// Under a cgroup's limit the mapping succeeds, so try would not fall back, and the server would die of SIGBUS.
	record.TurnedOff = c.cgroupLimit() != ""
	mode := string(record.DegradedMode())
	start := &actions.Service{Verb: actions.Start, Instance: c.Instance, Timeout: edits.policy.Timeout, Routine: true, Rescue: true}
	abilities := launchers.Abilities(c.Cluster)
	if c.supervisor() != "" || !abilities.Start {
		start.StartedBy = cmp.Or(c.supervisor(), abilities.Name)
	}
	lack := c.lackOfPages(f)

	trial := newSettingsEditor(f, goal{request: Request{Options: config.Options{Policy: edits.policy}}, clusters: edits.clusters})
	trial.turnDown(c, mode)
	switch {
	case len(trial.steps[c]) > 0:
		edits.turnDown(c, mode)
		record.Degraded = true
		edits.findings.Warn(finding.Degraded, c.Name, "Once they can be had, `pghuge restart` puts it back on huge pages.",
			"it starts on small pages, since %s", lack)
	case start.StartedBy == "" && abilities.StopAndStart:
		start.LastResort = true
		start.Overrides = map[string]string{"huge_pages": mode}
		edits.findings.Warn(finding.LastResort, c.Name, "",
			"pghuge may not edit its huge_pages, so if its launcher cannot start it, pg_ctl does with huge_pages = %s: %s", mode, lack)
	default:
		edits.findings = append(edits.findings, trial.findings...)
		edits.findings.Block(finding.NoRescue, c.Name, "Set huge_pages = "+mode+" for it yourself. "+c.HowToStart(),
			"pghuge can neither edit its huge_pages nor start it without: %s", lack)
	}
	record.TurnedOff = record.TurnedOff && record.Degraded
	return start
}

// NameRescue has the fix of each finding about a server that is down for lack of pages begin with `pghuge rescue`.
func NameRescue(f Facts, policy config.Policy, findings []finding.Finding) {
	aboutStart := []finding.ID{finding.ClusterDown, finding.LeftStopped, finding.StartWouldFail, finding.PoolShort, finding.CgroupLimit}
	down := map[string]*ClusterGoal{}
	for _, observed := range f.Clusters {
		c := newCluster(f, f.State, observed)
		c.count(f, policy, false)
		if (c.ShouldRun() || c.starting()) && c.canBeRescued(f) {
			down[c.Name] = c
		}
	}
	for i, found := range findings {
		if c := down[found.Cluster]; c != nil && slices.Contains(aboutStart, found.ID) {
			findings[i].Fix = "`pghuge rescue" + c.naming(f) + "` starts it now, on small pages. Or: " + found.Fix
		} else if len(down) > 0 && found.Severity == finding.Blocker && sizing.LacksRAM(found) {
			findings[i].Fix = "`pghuge rescue` starts " + strings.Join(slices.Sorted(maps.Keys(down)), " and ") +
				" now, on small pages. Or: " + found.Fix
		}
	}
}
