// Package policies decides. Facts about a host and the operator's policy go in,
// steps and findings come out, and nothing in between reads or writes anything.
//
// Each command states a goal (goal_*.go). The same stages (stage_*.go) then choose the restarts, size the pools,
// test the fit and order the steps, which steps_*.go write. They draw on the packages config, state, sizing and gate.
// Package check asks them about the host as it stands.
package policies

import (
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// goal is what a command wants to be true.
type goal struct {
	// clusters says which is to be on which pages.
	clusters []*ClusterGoal
	// unseen are the managed clusters that were not found, and keep their pages.
	unseen []state.Managed
	// request says what may be restarted, and again how to finish a restart that may not happen now.
	request Request
	again   string
	// rollback and all say that the command is a rollback, and has --all.
	rollback, all bool
	// policy sizes the pools, found has those that pghuge sizes already, and deferred those that wait for a boot.
	policy   config.Policy
	found    map[size.PageSize]state.FirstPool
	deferred map[size.PageSize]bool
	// count, if set, is what to make of a pool at once, where that is less than fitting it to every cluster.
	count func(p *sizing.Pool) size.Pages
	// margins says how far the policy's limits on memory bind.
	margins sizing.Margins
	// timing says what a restart does about a window, work in progress and a blocker of the gate.
	timing timing
	// lastResort says that no undo comes after a start that fails, so the start has its own way out.
	lastResort bool
	// changes plans the settings and files that go with the pools.
	changes  func(pools sizing.Pools, restarts restarts) changes
	findings finding.List
}

// changes is the steps of a goal other than resizes, stops and starts.
type changes struct {
	// persist makes pools come back at boot, and release gives that up once no setting relies on it.
	persist, release []actions.Step
	settings         map[*ClusterGoal][]actions.Step
	// state is what to remember afterwards, and unfinished says that a later run has more to put back.
	state      state.State
	unfinished bool
	findings   finding.List
}

// decide runs the stages.
func decide(f Facts, g goal) Decision {
	chosen := chooseRestarts(f, g)
	restarts := chosen.restarts
	pools := sizePools(f, g, restarts)
	budget, fitted := fit(f, g, pools, restarts)
	advised := advise(f, g, pools, restarts, fitted)
	changes := g.changes(pools, restarts)
	steps, ordered := order(f.Kernel, g, pools, restarts, changes, budget.StopFirst)

	d := outcome(f, g, pools, restarts, slices.Concat(g.findings, chosen.findings, fitted, changes.findings, ordered))
	d.Steps = steps
	d.Budget = budget
	d.State = changes.state
	d.Unfinished = changes.unfinished
	d.WhyPending = chosen.whyPending
	for _, step := range steps {
		if onDemand, sets := step.(*actions.OnDemand); sets {
			d.Pools[slices.Index(pools, pools.Of(onDemand.Size))].OnDemand = onDemand.After
		}
	}
	for _, c := range advised {
		d.advised = append(d.advised, c.DataDir)
	}
	for i, c := range g.clusters {
		d.Clusters[i].Gate = chosen.looked[c]
	}
	for _, r := range restarts {
		d.Clusters[slices.Index(g.clusters, r.ClusterGoal)].Clients = r.clients
	}
	return d
}

// outcome tells how the host will stand once the restarts are done, and what is still pending then.
func outcome(f Facts, g goal, pools sizing.Pools, restarts restarts, findings finding.List) Decision {
	d := Decision{Findings: findings.Sorted()}
	for _, c := range g.clusters {
		plan := c.ClusterPlan
		plan.Cluster = c.Observed
		plan.RestartPending = restarts.leavePending(c)
		d.Clusters = append(d.Clusters, plan)
		d.RestartPending = d.RestartPending || plan.RestartPending
		d.RebootRequired = d.RebootRequired || c.AwaitsBoot(f.Kernel.BootID)
	}
	for _, p := range pools {
		p.OnDemand = f.Safeguards.Overcommit[p.Size]
		d.Pools = append(d.Pools, p.PoolPlan)
		d.RebootRequired = d.RebootRequired || p.Deferred
	}
	return d
}

// nextState is the state after a run that sets clusters up, apart from what persisting adds to it.
func nextState(f Facts, g goal, pools sizing.Pools) (state.State, finding.List) {
	var findings finding.List
	next := f.State
	withinMargins := sizingHost(f, g, nil).WithinMargins(pools, g.budget())
	next.Clusters = nil
	next.RolledBack = nil
	next.Leaving = nil
	next.Pools = pools.ToRemember()
	for _, c := range g.clusters {
		if c.Managed {
			next.Clusters = append(next.Clusters, c.record(f.Kernel.BootID, withinMargins))
		} else if slices.Contains(f.State.RolledBack, c.DataDir) {
			next.RolledBack = append(next.RolledBack, c.DataDir)
		}
		if !c.target && c.stillLeaving(f.State) {
			next.Leaving = append(next.Leaving, c.DataDir)
		}
	}
	for _, old := range f.State.Clusters {
		switch {
		case f.Cluster(old.DataDir) != nil:
		case !f.gone(old, g.request):
			next.Clusters = append(next.Clusters, old)
		default:
			findings.Note(finding.ClusterReleased, "", "",
				"the cluster in %s is gone, so its pages are given back", old.DataDir)
		}
	}
	if len(next.Clusters)+len(next.Pools) > 0 {
		next.Options = g.request.Options.ToRemember()
	}
	// A repair or a restart does not change which clusters `pghuge boot` takes in.
	if last := f.State.Options; last != nil && (g.request.Managed || g.request.Restart != "") {
		next.Options = &config.Options{Flags: last.Flags, Policy: g.request.Options.Policy}
	}
	return next, findings
}
