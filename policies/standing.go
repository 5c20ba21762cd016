package policies

import (
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// Standing is the goal that past runs and the settings on disk have set. Package check holds the host to it.
type Standing struct {
	// Clusters is all of the host's, and Judged the selected ones that run or are expected to.
	Clusters, Judged []*ClusterGoal
	Pools            sizing.Pools
	// Findings is about the clusters that were not found, or are left alone.
	Findings finding.List

	goal goal
}

// Stand works out the standing goal.
func Stand(f Facts, o config.Options) Standing {
	g, judged := standingGoal(f, o)
	pools := sizePools(f, g, nil)
	deferredInThisBoot := f.State.DeferredIn != "" && f.State.DeferredIn == f.Kernel.BootID
	for _, p := range pools {
		// A pool that an apply left for the next boot waits for it until something else grows it.
		p.Deferred = deferredInThisBoot && p.InUse && p.Target > p.Pages()
	}
	return Standing{
		Clusters: g.clusters, Judged: judged, Pools: pools, goal: g,
		Findings: append(leftOut(f, o.Policy), keptForUnseen(g.unseen)...),
	}
}

// Outcome tells how the host stands, with these findings. It has no steps.
func (s Standing) Outcome(f Facts, findings finding.List) Decision {
	d := outcome(f, s.goal, s.Pools, nil, findings)
	showDue(f, s.goal.policy, f.State.Scheduled, &d)
	return d
}

func standingGoal(f Facts, o config.Options) (g goal, judged []*ClusterGoal) {
	g = goal{policy: o.Policy, found: f.State.Pools, request: Request{Options: o}, unseen: f.unseen(Request{Scope: BootMode()})}
	for _, observed := range f.Clusters {
		c := newCluster(f, f.State, observed)
		g.clusters = append(g.clusters, c)
		selected, named := o.Flags.Selects(f.Found, observed)
		c.count(f, o.Policy, named) // package check has more to say of a failed measurement
		c.Selected = selected
		expected := c.Recorded || c.live() || c.LeftStopped != nil
		if named || selected && expected {
			judged = append(judged, c)
			c.enters = c.isToBeOnHugePages(f, o.Policy)
			c.Leaves = c.stillLeaving(f.State)
			c.renews = c.awaitsScheduledRestart(f)
		}
	}
	return g, judged
}

// isToBeOnHugePages goes by the cluster's settings and by what past runs have set up or scheduled.
func (c *ClusterGoal) isToBeOnHugePages(f Facts, policy config.Policy) bool {
	job := state.JobFor(f.State.Scheduled, c.DataDir)
	isOfAnApply := job != nil && !job.Rollback && job.Restart == ""
	if isOfAnApply && !c.Recorded {
		return true // nothing could be done ahead of its restart
	}
	entry, _ := policy.Entry(f.Found, c.Cluster)
	if entry.Skip || c.ConfigErr != nil || c.AwaitsBoot(f.Kernel.BootID) {
		return false
	}
	hasItsSize := c.Size == c.past.PageSize || c.onHugePages()
	setUp := c.Recorded && !c.Degraded && hasItsSize
	return c.Mode == pgconf.On || c.Mode == pgconf.Try && setUp
}

// awaitsScheduledRestart reports whether `pghuge restart` has left its server for a window, and that may still need it.
func (c *ClusterGoal) awaitsScheduledRestart(f Facts) bool {
	job := state.JobFor(f.State.Scheduled, c.DataDir)
	if job == nil || !job.Awaits(c.Cluster) {
		return false
	}
	if job.Restart == state.WhenReplaced {
		return c.Has(ReplacedProgram) || !c.Changes.Examined
	}
	mayHaveCause := len(c.Causes) > 0 || !c.NeedIsKnown() || c.IsDegraded()
	return mayHaveCause || job.Restart == state.Always
}
