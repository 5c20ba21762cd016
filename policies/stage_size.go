package policies

import (
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/sizing"
)

// forSizing is the cluster's claim on the pools. Until a deferred move happens, its old pool counts too.
func (c *ClusterGoal) forSizing() sizing.Cluster {
	claim := sizing.Cluster{
		Cluster: c.Cluster, Managed: c.Managed, Counted: c.Counted, Bytes: c.Bytes, Size: c.Size, Enters: c.enters,
	}
	if c.deferred && c.Mode == pgconf.On {
		claim.FormerSize = c.ConfiguredSize
	}
	return claim
}

// sizingHost is the host as the goal stands now, with these restarts.
func sizingHost(f Facts, g goal, restarts restarts) sizing.Host {
	h := sizing.Host{
		Kernel: f.Kernel, Unseen: g.unseen, Policy: g.policy, Today: f.poolsToday(), First: g.found,
		Deferred: g.deferred, Converted: f.converted(),
	}
	for _, c := range g.clusters {
		h.Clusters = append(h.Clusters, c.forSizing())
	}
	for _, r := range restarts {
		h.Restarts = append(h.Restarts, sizing.Restart{Cluster: r.Cluster, Stops: r.stop})
	}
	return h
}

// sizePools sets every pool's target, and the counts on the way there.
func sizePools(f Facts, g goal, restarts restarts) sizing.Pools {
	pools := sizingHost(f, g, restarts).Pools()
	for _, p := range pools {
		if !p.Managed {
			continue
		}
		p.MayWait = mayWaitForBoot(f, g.policy, p)
		if g.count != nil {
			p.After = g.count(p)
			p.Peak = p.After
		}
	}
	return pools
}

// fit refuses pools that the host cannot bear.
func fit(f Facts, g goal, pools sizing.Pools, restarts restarts) (sizing.Budget, finding.List) {
	return sizingHost(f, g, restarts).Fit(pools, g.budget(), g.margins)
}

// budget is the policy's. A rollback sizes by an earlier policy, which nobody can edit, so today's may widen that.
func (g goal) budget() kernel.Budget {
	own := g.policy.Budget()
	today := g.request.Options.Policy.Budget()
	return kernel.Budget{MaxPercent: max(own.MaxPercent, today.MaxPercent), MinFree: min(own.MinFree, today.MinFree)}
}

// FitCgroups refuses a cgroup limit below the need of the clusters under it, if one of those is at stake.
func FitCgroups(clusters []*ClusterGoal, isAtStake func(*ClusterGoal) bool) finding.List {
	var claims []sizing.Cluster
	var atStake []*cluster.Cluster
	for _, c := range clusters {
		claims = append(claims, c.forSizing())
		if isAtStake(c) {
			atStake = append(atStake, c.Cluster)
		}
	}
	return sizing.FitCgroups(claims, atStake)
}

// keptOut reports whether the server of restart number i, which would take the pages again, finds too few
// so long as we hold on to its old ones.
func keptOut(pools sizing.Pools, all restarts, i int) bool {
	r := all[i]
	// Resident is known only with the right to open the segment.
	if !r.wouldReturn() || r.Server.Segment.Resident == 0 || r.limitCountsBoth() {
		return false
	}
	p := pools.Of(r.ConfiguredSize)
	idle := p.Ahead(i) - p.Held()
	for _, earlier := range all[:i] {
		idle += earlier.Server.Holds(p.Size)
	}
	return idle < r.ConfiguredSize.Cover(r.Need.Bytes)
}

// Holdings is what the clusters' servers hold of a pool.
func Holdings(clusters []*ClusterGoal, pageSize size.PageSize) (held size.Pages) {
	for _, c := range clusters {
		held += c.Server.Holds(pageSize)
	}
	return held
}
