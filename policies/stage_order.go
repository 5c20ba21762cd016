package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/plan"
)

// order puts the steps of every mode in sequence. A setting comes after the pages that it relies on,
// pages go only after the servers that hold them, and one server is down at a time.
func order(
	k kernel.Facts, g goal, pools pools, restarts restarts, c changes, stopFirst bool,
) ([]actions.Step, finding.List) {
	var steps []actions.Step
	resizer, settings := newResizer(k, g.clusters, pools), maps.Clone(c.settings)
	resize := func(count func(*pool) size.Pages) { steps = append(steps, resizer.resize(count)...) }
	edit := func(clusters ...*cluster) {
		for _, cluster := range clusters {
			steps = append(steps, settings[cluster]...)
			delete(settings, cluster)
		}
	}
	peak := func(p *pool) size.Pages { return p.peak }

	if !stopFirst {
		resize(peak)
	}
	steps = append(steps, c.persist...)
	if !stopFirst {
		edit(g.clusters...)
	}
	for i, r := range restarts {
		// A server that is not moving onto huge pages starts on the final pool, or try would take the pages again.
		apart := !r.stop || r.Abilities().StopAndStart && (stopFirst || !r.target)
		if !apart {
			if stopFirst {
				resize(peak)
			}
			edit(r.cluster)
			step := r.step(actions.Restart, g)
			if step.KeepPages = pools.keepOut(g.clusters, restarts, i); step.KeepPages {
				resize(func(p *pool) size.Pages { return p.ahead(g.clusters, restarts, i) })
			}
			steps = append(steps, step)
			continue
		}
		if r.stop {
			steps = append(steps, r.step(actions.Stop, g))
		}
		resize(func(p *pool) size.Pages { return p.during(g.clusters, restarts, i, stopFirst) })
		edit(r.cluster)
		steps = append(steps, r.step(actions.Start, g))
	}
	resize(func(p *pool) size.Pages { return p.after })
	edit(g.clusters...)
	return append(steps, c.release...), resizer.findings
}

func (r restart) step(verb actions.Verb, g goal) *actions.Service {
	policy := g.request.Options.Policy
	step := &actions.Service{Verb: verb, Instance: r.Instance, Timeout: policy.Timeout, Bounce: r.offer.How}
	if verb == actions.Start && g.final && r.Abilities().StopAndStart {
		if step.LastResort, step.Overrides = true, maps.Collect(maps.All(r.ranWith)); r.Mode == pgconf.On {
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
		if step.Instance = *r.stopped; r.Server == nil && r.enters && policy.EditConfig {
			step.Prove = r.Size
		}
		return step
	}
	if step.Settings = plan.Digest(stored.Marshal(r.Config.Settings)); verb != actions.Stop && r.target {
		step.Prove = r.Size
	}
	// The budget has room for the pool beside the old pages. A cgroup that counts both may not.
	step.FreeLate = verb == actions.Restart && r.Server != nil && !r.Server.Huge && !r.limitCountsBoth()
	return step
}

// limitCountsBoth reports whether the cluster has a memory limit that counts small and huge pages together.
func (c *cluster) limitCountsBoth() bool {
	return slices.ContainsFunc(c.Limits, func(l kernel.Limit) bool { return l.Binding && l.PageSize == 0 })
}
