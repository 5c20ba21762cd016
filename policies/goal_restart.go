package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/shell"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// refitting is how much a restart does for the pools. It falls back from each to the next.
type refitting int

const (
	// refitAndReturn also puts a server back on the huge pages that it once could not get.
	refitAndReturn refitting = iota
	refitOnly
	noRefit
)

// Restart plans `pghuge restart`: each chosen server that has a Cause is restarted, a managed one on a pool that fits it.
func Restart(f Facts, r Request) Decision {
	if r.Scope.KeepSchedule {
		return decideRestart(f, r)
	}
	return schedule(f, state.Scheduled{Options: r.Options, Restart: r.Restart},
		func(f Facts, o config.Options) Decision {
			r.Options = o
			return decideRestart(f, r)
		},
		func(d Decision, _ state.Scheduled, dataDir string) bool { return !d.Stops(dataDir) })
}

// decideRestart lets nothing that is wrong with the pools keep a server from a restart that needs no more of them.
func decideRestart(f Facts, r Request) Decision {
	if len(r.Short) > 0 { // the kernel has just refused the pages
		return planRestarts(f, r, noRefit)
	}
	wanted := planRestarts(f, r, refitAndReturn)
	if !wanted.Blocked() {
		return wanted
	}
	obstacle := wanted.Blockers()[0]
	refitted := planRestarts(f, r, refitOnly)
	for _, d := range []Decision{refitted, planRestarts(f, r, noRefit)} {
		if !d.Blocked() {
			findings := finding.List(d.Findings)
			findings.Warn(obstacle.ID, obstacle.Cluster, obstacle.Fix, "the pool is not fitted to every cluster: %s", obstacle.Message)
			d.Findings = findings.Sorted()
			return d
		}
	}
	return refitted
}

func planRestarts(f Facts, r Request, how refitting) Decision {
	r.Scope.KeepChoices = true
	g := goal{
		request: r, again: "Run `pghuge restart` again when it may restart, or restart it yourself.",
		policy: r.Options.Policy, found: f.State.Pools, unseen: f.unseen(r), timing: whenSafe,
	}
	g.findings = leftOut(f, g.policy)
	refits := false
	for _, observed := range f.Clusters {
		c := newCluster(f, f.State, observed)
		g.clusters = append(g.clusters, c)
		g.findings = append(g.findings, c.enrolRestart(f, r, how)...)
		refits = refits || c.renews && c.isLookedAfter(f, g.policy) && how != noRefit
	}
	g.findings = append(g.findings, FitCgroups(g.clusters, func(c *ClusterGoal) bool { return c.renews && (c.target || c.Mode == pgconf.On) })...)
	if refits {
		g.deferred = deferredPools(f, g)
	} else {
		g.count = func(p *sizing.Pool) size.Pages { return p.Pages() }
	}
	g.changes = func(pools sizing.Pools, restarts restarts) changes {
		ch := changes{state: f.State}
		if refits {
			ch = applyChanges(f, g, pools, restarts)
		}
		for _, restart := range restarts {
			fitted := refits && pools.Of(restart.ConfiguredSize).Resizable()
			if restart.stop && !fitted {
				ch.findings = append(ch.findings, restart.withoutRefit(f)...)
			}
		}
		return ch
	}
	return decide(f, g)
}

// isLookedAfter reports whether pghuge manages the cluster, and the policy still wants that.
func (c *ClusterGoal) isLookedAfter(f Facts, policy config.Policy) bool {
	entry, _ := policy.Entry(f.Found, c.Cluster)
	return c.Recorded && !entry.Skip
}

// enrolRestart decides whether the server is to be restarted, and whether it must then be on huge pages.
func (c *ClusterGoal) enrolRestart(f Facts, r Request, how refitting) (findings finding.List) {
	selected, named := r.Options.Flags.Selects(f.Found, c.Cluster)
	c.Selected = selected
	isPlannedFor := r.Servers == nil || r.Servers[c.DataDir] == c.Server.ID()
	considered := selected && c.Server != nil && isPlannedFor
	lookedAfter := c.isLookedAfter(f, r.Options.Policy)
	returns := lookedAfter && c.IsDegraded() && how == refitAndReturn
	if considered && returns && !c.Server.Huge {
		c.Causes = append(c.Causes, Cause{OtherPages, "the huge pages that it could not get at its last start"})
	}
	if considered && r.Restart == state.Always {
		c.Causes = append(c.Causes, Cause{Requested, "--force"})
	}
	hasOccasion := len(c.Causes) > 0 && (r.Restart != state.WhenReplaced || c.Has(ReplacedProgram))
	c.renews = considered && hasOccasion

	insists := lookedAfter && c.Mode == pgconf.On && !c.deferred
	if c.renews && (insists || returns) {
		c.target = true
		c.enters = true
		c.Degraded = false
		findings = c.obstacles(f.Kernel)
	} else if c.past.Degraded {
		findings = c.Fallback(f)
	}
	if considered && !c.renews {
		findings = append(findings, c.whyNotRestarted(f, r)...)
	} else if named && c.Server == nil && c.LeftStopped == nil {
		findings.Warn(finding.ClusterDown, c.Name, c.HowToStart(), "it is not running, and a restart starts nothing")
	}
	return append(findings, c.count(f, r.Options.Policy, false)...)
}

// whyNotRestarted tells of a running server that is left alone although it needs a restart, or may.
func (c *ClusterGoal) whyNotRestarted(f Facts, r Request) (findings finding.List) {
	force := "If it does, run `pghuge restart --force --cluster " + shell.Word(c.Name) + "`."
	switch {
	case c.ConfigErr != nil && (r.Restart != state.WhenReplaced || len(c.Changes.Programs.Found) > 0):
		findings.Block(finding.StartWouldFail, c.Name, "Correct that, and run this again.", "its next start would fail: %v", c.ConfigErr)
	case !c.NeedIsKnown() && r.Restart == state.WhenNeeded:
		findings.Warn(finding.RestartNeeded, c.Name, force, "cannot tell whether it needs a restart, for pghuge cannot check %s",
			strings.Join(slices.Concat(c.Changes.Settings.Unchecked, c.Changes.Programs.Unchecked), ", "))
	}
	return append(findings, c.RestartNeeded(f)...)
}

// withoutRefit judges a restart on the pool as it is.
func (c *ClusterGoal) withoutRefit(f Facts) (findings finding.List) {
	hasNoneToLose := c.Mode != pgconf.On && !c.Server.Huge
	if hasNoneToLose || c.Mode == pgconf.Off || c.Need.Err != nil {
		return nil
	}
	need, room, onDemand := c.roomAtRestart(f)
	lack := fmt.Sprintf("it needs %s and the pool has %d for it", c.ConfiguredSize.Count(need), max(room, 0))
	fix := "Run `pghuge apply --no-restart --cluster " + shell.Word(c.Name) + "` first, which fits the pool to it."
	switch {
	case need <= room:
	case need <= room+onDemand && !c.Recorded:
		findings.Warn(finding.OnDemand, c.Name, fix, "its start relies on pages that the kernel adds on demand: %s", lack)
	case c.Mode == pgconf.On || c.Recorded:
		findings.Block(finding.PoolShort, c.Name, fix, "it would not get its huge pages: %s", lack)
	default:
		findings.Warn(finding.WouldFallBack, c.Name, fix, "it will come back on small pages: %s", lack)
	}
	return findings
}

// roomAtRestart is the pages that its next start needs, those that it is sure of, and those that the kernel may add.
func (c *ClusterGoal) roomAtRestart(f Facts) (need, room, onDemand size.Pages) {
	pageSize := c.ConfiguredSize
	pool, _ := f.Kernel.Pool(pageSize)
	return pageSize.Cover(c.Need.Bytes), Spare(pool) + c.Server.Holds(pageSize), f.Safeguards.Overcommit[pageSize]
}

// HowToStart is the fix for a server that is down.
func (c *ClusterGoal) HowToStart() string {
	if start := launchers.StartCommand(c.Cluster); start != "" && c.supervisor() == "" {
		return "Start it: `" + start + "`."
	}
	return "Have " + cmp.Or(c.supervisor(), launchers.Abilities(c.Cluster).Name) + " start it."
}

// Servers has the postmasters of the decision's clusters, by data directory.
func (d Decision) Servers() map[string]cluster.ServerID {
	servers := map[string]cluster.ServerID{}
	for _, c := range d.Clusters {
		servers[c.DataDir] = c.Server.ID()
	}
	return servers
}
