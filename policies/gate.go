package policies

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
)

// Gate is what was looked at before a restart, as phrases for people.
type Gate struct{ Checked, NotChecked []string }

// candidate is a server that is to be stopped.
type candidate struct {
	*cluster
	options Options
	// all is the host's clusters, and earlier the restarts that come before this one.
	all     []*cluster
	earlier restarts
}

// answer is one check's, or the gate's. Its blockers mean never, and busy means not now.
type answer struct {
	findings  finding.List
	busy      []string
	unchecked []string
	looked    *Gate
	clients   *Clients
}

// checks is the gate. It is run when planning and again just before each stop, in every mode and with every launcher.
var checks = []struct {
	name string
	run  func(candidate) answer
}{
	{"that it would start again", wouldStart},
	{"that its standbys could follow it", standbysFollow},
	{"work in progress", workInProgress},
	{"what else the restart activates", sideEffects},
}

func gate(c candidate) answer {
	looked := &Gate{Checked: []string{}, NotChecked: []string{}}
	all := answer{looked: looked}
	for _, check := range checks {
		a := check.run(c)
		all.findings, all.busy = append(all.findings, a.findings...), append(all.busy, a.busy...)
		looked.Checked, looked.NotChecked = append(looked.Checked, check.name), append(looked.NotChecked, a.unchecked...)
	}
	return all
}

// Regate runs the gate and asks the launcher again, on the facts of the moment before a step stops its server.
// It says what the stop has to wait for. A blocker means that the server would not come back.
func Regate(planned, now Facts, r Request, step *actions.Service) (busy string, blockers []Finding) {
	g, _ := standingGoal(now, r.Options)
	g.request = r
	i := slices.IndexFunc(g.clusters, func(c *cluster) bool { return c.DataDir == step.Instance.DataDir })
	if i < 0 || g.clusters[i].Server == nil || !g.clusters[i].Server.Ready() {
		return "", nil // there is nothing to ruin, and a stop lets a start finish first
	}
	c := g.clusters[i]
	offer, a := askForRestart(now, g, c, nil)

	pool, _ := now.Kernel.Pool(c.configured)
	need, then := c.configured.Cover(c.Need.Bytes), planned.cluster(c.DataDir)
	switch room := now.spare(pool) + c.Server.Holds(c.configured); {
	case c.Need.Err != nil || c.Mode == pgconf.Off && step.Verb == actions.Restart:
	case then != nil && need > c.configured.Cover(then.Need.Bytes):
		a.findings.Block(finding.Drift, c.Name, "Run it again.",
			"its settings have changed since the plan was made, and it now needs %s", c.configured.Count(need))
	case step.Verb == actions.Restart && c.Mode == pgconf.On && need > room:
		a.findings.Block(finding.Drift, c.Name, "Run it again.",
			"the pool has changed since the plan was made: it needs %s and could get %d", c.configured.Count(need),
			max(room, 0))
	}
	return cmp.Or(offer.Declined, strings.Join(a.busy, "; ")), a.findings.Of(Blocker)
}

func wouldStart(c candidate) answer {
	a := answer{findings: startFaults(c.cluster, Blocker), unchecked: c.Restart.Unchecked}
	if !c.Server.Ready() {
		a.findings.Block(finding.ServerBusy, c.Name, "Wait until it takes connections.",
			"it is starting, stopping or replaying WAL, and is not to be restarted over")
	}
	return a
}

// startFaults is what would stop the cluster's next start whatever the pool.
func startFaults(c *cluster, severity Severity) (findings finding.List) {
	faults := c.Restart.Faults
	if c.Need.Err != nil && !c.Need.Doubted {
		// A start that fails early fails the measurement too, and a target is refused for that.
		if faults = []error{c.Need.Err}; c.target {
			return nil
		}
	}
	for _, fault := range faults {
		findings.Add(severity, finding.StartWouldFail, c.Name,
			"Correct that first: once stopped, the server would stay down whatever pghuge undid.",
			"its next start would fail, with or without huge pages: %v", fault)
	}
	return findings
}

func (c *cluster) nextLimit(name string) int64 {
	return c.Config.Int(name, postgres.StandbyLimits[name])
}

// copyOf reports whether two running servers hold the same data.
func (c *cluster) copyOf(other *cluster) bool {
	id := c.Replication.SystemID
	return c != other && id != 0 && id == other.Replication.SystemID && c.Server != nil && other.Server != nil
}

// standbysFollow covers a primary that would come back with a limit above a standby's. That standby then stops replaying.
func standbysFollow(c candidate) (a answer) {
	if c.Replication.Standby {
		return a
	}
	local := slices.DeleteFunc(slices.Clone(c.all), func(s *cluster) bool {
		return !s.Replication.Standby || !s.copyOf(c.cluster)
	})
	elsewhere := len(c.Impact.Standbys)
	for _, standby := range local {
		if standby.Replication.Receives {
			elsewhere--
		}
	}
	for _, name := range slices.Sorted(maps.Keys(postgres.StandbyLimits)) {
		now, known := c.Impact.Limits[name]
		next := c.nextLimit(name)
		if !known || next <= now {
			continue
		}
		for _, standby := range local {
			has := max(standby.Impact.Limits[name], now)
			if c.earlier.stops(standby) {
				has = standby.nextLimit(name)
			}
			if has < next {
				a.findings.Block(finding.StandbyWouldFail, c.Name,
					fmt.Sprintf("Set %s = %d on %s and restart that first.", name, next, standby.Name),
					"it would come back with %s = %d, and its standby %s, which has %d, would stop replaying", name,
					next, standby.Name, has)
			}
		}
		if elsewhere > 0 {
			a.unchecked = append(a.unchecked, name+" on standbys elsewhere")
			a.findings.Warn(finding.StandbyWouldFail, c.Name, "Raise it on each standby, and restart those first.",
				"the restart raises %s from %d to %d, and a standby on another host that has less would stop replaying (it has %s)",
				name, now, next, strings.Join(c.Impact.Standbys, ", "))
		}
	}
	return a
}

func workInProgress(c candidate) answer {
	a := answer{unchecked: c.Impact.Unchecked}
	for _, work := range c.Impact.Busy {
		if c.options.ProceedsWhenBusy() {
			a.findings.Warn(work.ID, c.Name, "", "the restart does not wait, as asked: %s", work.What)
			continue
		}
		a.busy = append(a.busy, work.What)
		a.findings.Warn(work.ID, c.Name,
			fmt.Sprintf("After %s (restart.timeout) the restart is left owed. --when-busy proceed does not wait.",
				c.options.Policy.Timeout),
			"the restart waits: %s", work.What)
	}
	return a
}

func sideEffects(c candidate) (a answer) {
	impact := c.Impact
	if impact.NoLogin != nil {
		a.unchecked = []string{"which settings are pending (no SQL login)"}
	}
	if pending := impact.Activates(); len(pending) > 0 {
		a.findings.Warn(finding.PendingSettings, c.Name, "", "the restart also activates: %s", strings.Join(pending, ", "))
	}
	if len(impact.Unlisted) > 0 {
		a.findings.Warn(finding.PendingSettings, c.Name,
			"For a list, let "+c.Owner.Name+" log in locally without a password.",
			"the restart also activates whatever has changed since the start in %s", strings.Join(impact.Unlisted, ", "))
	}
	if !c.Replication.Standby {
		return a
	}
	i := slices.IndexFunc(c.all, func(p *cluster) bool { return !p.Replication.Standby && p.copyOf(c.cluster) })
	switch {
	case i < 0:
		a.findings.Warn(finding.Standby, c.Name, "See synchronous_standby_names on the primary.",
			"it is a standby: if it is a synchronous one, commits on the primary wait while it restarts")
	case c.all[i].Config.Value("synchronous_standby_names", "") != "":
		a.findings.Warn(finding.Standby, c.Name, "",
			"it is a standby of %s, whose commits will wait while it restarts unless another synchronous standby takes over", c.all[i].Name)
	default:
		a.findings.Note(finding.Standby, c.Name, "", "it is a standby of %s, which has no synchronous one", c.all[i].Name)
	}
	return a
}
