package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/sizing"
)

// order puts the steps of every mode in sequence. A setting comes after the pages that it relies on,
// pages go only after the servers that hold them, and one server is down at a time.
func order(
	k kernel.Facts, g goal, pools sizing.Pools, restarts restarts, c changes, stopFirst bool,
) ([]actions.Step, finding.List) {
	var steps []actions.Step
	resizer := newResizer(k, g.clusters, pools)
	settings := maps.Clone(c.settings)
	resize := func(count func(*sizing.Pool) size.Pages) { steps = append(steps, resizer.resize(count)...) }
	edit := func(clusters ...*ClusterGoal) {
		for _, cluster := range clusters {
			steps = append(steps, settings[cluster]...)
			delete(settings, cluster)
		}
	}
	peak := func(p *sizing.Pool) size.Pages { return p.Peak }

	if !stopFirst {
		resize(peak)
	}
	steps = append(steps, c.persist...)
	if !stopFirst {
		edit(g.clusters...)
	}
	for i, r := range restarts {
		resizesMeanwhile := stopFirst || !r.target && !r.renews
		// A server that is not moving onto huge pages starts on the final pool, or try would take the pages again.
		apart := !r.stop || launchers.Abilities(r.Cluster).StopAndStart && resizesMeanwhile
		if !apart {
			if stopFirst {
				resize(peak)
			}
			edit(r.ClusterGoal)
			step := r.step(actions.Restart, g)
			if step.KeepPages = keptOut(pools, restarts, i); step.KeepPages {
				resize(func(p *sizing.Pool) size.Pages { return p.Ahead(i) })
			}
			steps = append(steps, step)
			continue
		}
		if r.stop {
			steps = append(steps, r.step(actions.Stop, g))
		}
		resize(func(p *sizing.Pool) size.Pages { return p.During(i, stopFirst) })
		edit(r.ClusterGoal)
		steps = append(steps, r.step(actions.Start, g))
	}
	resize(func(p *sizing.Pool) size.Pages { return p.After })
	edit(g.clusters...)
	return append(steps, c.release...), resizer.findings
}

func (r restart) step(verb actions.Verb, g goal) *actions.Service {
	policy := g.request.Options.Policy
	step := &actions.Service{Verb: verb, Instance: r.Instance, Timeout: policy.Timeout, Method: r.offer.Method, Routine: r.renews}
	if r.renews {
		step.Why = r.Why()
	}
	if verb == actions.Start && g.lastResort && launchers.Abilities(r.Cluster).StopAndStart {
		step.LastResort = true
		step.Overrides = maps.Collect(maps.All(r.ranWith))
		if r.Mode == pgconf.On {
			step.Overrides["huge_pages"] = string(pgconf.Try)
		}
	}
	if verb != actions.Start {
		step.Repmgr = r.offer.Repmgr
	}
	if verb != actions.Start && r.clients != nil {
		step.Clients = r.clients.Clients
	}
	if !r.stop {
		step.Instance = *r.LeftStopped
		if r.Server == nil && r.enters && policy.EditConfig {
			step.Prove = r.Size
		}
		return step
	}
	step.Settings = plan.Digest(stored.Marshal(r.Config.Settings))
	if verb != actions.Stop && r.target {
		step.Prove = r.Size
	}
	runsSmall := r.Server != nil && !r.Server.Huge
	// The budget has room for the pool beside the old pages. A cgroup that counts both may not.
	step.FreeLate = verb == actions.Restart && runsSmall && !r.limitCountsBoth()
	return step
}

// limitCountsBoth reports whether the cluster has a memory limit that counts small and huge pages together.
func (c *ClusterGoal) limitCountsBoth() bool {
	return slices.ContainsFunc(c.Limits, func(l kernel.Limit) bool { return l.Binding && l.PageSize == 0 })
}
