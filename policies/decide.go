// Package policies decides. Facts about a host and the operator's policy go in,
// steps and findings come out, and nothing in between reads or writes anything.
//
// Each command states a goal (goal_*.go). The same stages (stage_*.go) then choose the restarts, size the pools,
// test the fit and order the steps, which steps_*.go write. check*.go asks those stages about the host as it stands.
package policies

import (
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/size"
)

// goal is what a command wants to be true.
type goal struct {
	// clusters says which is to be on which pages.
	clusters []*cluster
	// unseen are the managed clusters that were not found, and keep their pages.
	unseen []Managed
	// request says what may be restarted, and again how to finish a restart that may not happen now.
	request Request
	again   string
	// policy sizes the pools, found has those that pghuge sizes already, and deferred those that wait for a boot.
	policy   Policy
	found    map[size.PageSize]FirstPool
	deferred map[size.PageSize]bool
	// count, if set, is what to make of a pool at once, where that is less than fitting it to every cluster.
	count func(p *pool) size.Pages
	// urgent marks the undo of a failure, which no budget and no gate may block as a whole.
	urgent bool
	// final says that no undo comes after a start that fails.
	final bool
	// changes plans the settings and files that go with the pools.
	changes  func(pools pools, restarts restarts) changes
	findings finding.List
}

// changes is the steps of a goal other than resizes, stops and starts.
type changes struct {
	// persist makes pools come back at boot, and release gives that up once no setting relies on it.
	persist, release []actions.Step
	settings         map[*cluster][]actions.Step
	// state is what to remember afterwards, and unfinished says that a later run has more to put back.
	state      State
	unfinished bool
	findings   finding.List
}

// decide runs the stages.
func decide(f Facts, g goal) Decision {
	restarts, gates, chosen := chooseRestarts(f, g)
	pools := sizePools(f, g, restarts)
	budget, fitted := fit(f.Kernel, g, pools, restarts)
	fitted = advise(f, g, pools, restarts, fitted)
	changes := g.changes(pools, restarts)
	steps, ordered := order(f.Kernel, g, pools, restarts, changes, budget.StopFirst)

	d := outcome(f, g, pools, restarts, slices.Concat(g.findings, chosen, fitted, changes.findings, ordered))
	d.Steps, d.Budget, d.State, d.Unfinished = steps, budget, changes.state, changes.unfinished
	for i, c := range g.clusters {
		d.Clusters[i].Gate = gates[c]
	}
	for _, r := range restarts {
		d.Clusters[slices.Index(g.clusters, r.cluster)].Clients = r.clients
	}
	return d
}

// outcome tells how the host will stand once the restarts are done, and what is still owed then.
func outcome(f Facts, g goal, pools pools, restarts restarts, findings finding.List) Decision {
	d := Decision{Findings: findings.Sorted()}
	for _, c := range g.clusters {
		plan := c.ClusterPlan
		plan.Cluster, plan.RestartPending = c.observed, restarts.owed(c)
		d.Clusters = append(d.Clusters, plan)
		d.RestartPending = d.RestartPending || plan.RestartPending
		d.RebootRequired = d.RebootRequired || c.awaitsBoot(f.Kernel.BootID)
	}
	for _, p := range pools {
		d.Pools = append(d.Pools, p.PoolPlan)
		d.RebootRequired = d.RebootRequired || p.Deferred
	}
	return d
}

// nextState is the state after a run that sets clusters up, apart from what persisting adds to it.
func nextState(f Facts, g goal, pools pools) (State, finding.List) {
	var findings finding.List
	next := f.State
	next.Clusters, next.RolledBack, next.Leaving, next.Pools = nil, nil, nil, pools.toRemember()
	for _, c := range g.clusters {
		if c.Managed {
			next.Clusters = append(next.Clusters, c.record(f.Kernel.BootID))
		} else if slices.Contains(f.State.RolledBack, c.DataDir) {
			next.RolledBack = append(next.RolledBack, c.DataDir)
		}
		if !c.target && c.stillLeaving(f.State) {
			next.Leaving = append(next.Leaving, c.DataDir)
		}
	}
	for _, old := range f.State.Clusters {
		switch {
		case f.cluster(old.DataDir) != nil:
		case !f.gone(old, g.request):
			next.Clusters = append(next.Clusters, old)
		default:
			findings.Note(finding.ClusterReleased, "", "",
				"the cluster in %s is gone, so its pages are given back", old.DataDir)
		}
	}
	if len(next.Clusters)+len(next.Pools) > 0 {
		next.Options = &g.request.Options
	}
	return next, findings
}
