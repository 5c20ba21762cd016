package policies

import (
	"math"
	"slices"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// pool is a PoolPlan with the counts that it passes through.
type pool struct {
	PoolPlan
	first FirstPool
	// inUse says that a managed cluster counts in it. A managed pool without one is being given back.
	inUse bool
	// kept is the pages that are other programs' whatever happens.
	kept size.Pages
	// unseen is the part of Need that is for the clusters that were not found.
	unseen size.Pages
	// peak is the count while old servers and new ones overlap, and after the count when the run ends.
	peak, after size.Pages
}

type pools []*pool

// sizePools sets every pool's target, and the counts on the way there.
func sizePools(f Facts, g goal, restarts restarts) (sized pools) {
	for _, live := range f.Kernel.Pools {
		now := live.Pages()
		p := &pool{PoolPlan: PoolPlan{Pool: live, Target: now, Deferred: g.deferred[live.Size]}, peak: now, after: now}
		sized = append(sized, p)
		for _, m := range g.unseen {
			if m.PageSize == p.Size && !m.Idle {
				p.unseen += p.Size.Cover(m.Need)
			}
		}
		p.inUse = p.unseen > 0 ||
			slices.ContainsFunc(g.clusters, func(c *cluster) bool { return c.Managed && c.needs(p.Size) > 0 })
		if p.first, p.Managed = g.found[p.Size]; !p.Managed {
			p.first, p.Managed = f.asFound(live), p.inUse
			if f.converted(p.Size) {
				p.first, p.Managed = FirstPool{Pages: p.first.OthersHeld, OthersHeld: p.first.OthersHeld}, true
			}
		}
		if !p.Managed {
			continue
		}
		p.MayWait = mayWaitForBoot(f, g.policy, p)
		p.setTarget(g, f.othersHold(live))
		if !p.Deferred {
			p.after = max(p.Target, p.required(g.clusters, restarts, nil))
			p.peak = max(now, p.Target, p.required(g.clusters, nil, nil))
		}
		if g.count != nil {
			p.after = g.count(p)
			p.peak = p.after
		}
	}
	return sized
}

// setTarget adds up other programs' share, the clusters' needs and the headroom.
func (p *pool) setTarget(g goal, othersHold size.Pages) {
	p.Need = p.unseen
	for _, c := range g.clusters {
		p.Need += p.needOf(c)
	}
	p.kept = othersHold
	slack := p.first.Pages - p.Need
	if policy := g.policy; p.inUse {
		p.Headroom = p.Size.Cover(policy.Headroom) + size.Pages(math.Ceil(float64(p.Need)*policy.HeadroomPercent/100))
		if policy.OtherUsers != nil {
			p.kept, slack = max(p.kept, p.Size.Cover(*policy.OtherUsers)), 0
		} else {
			p.kept, slack = max(p.kept, p.first.OthersHeld), slack-p.Headroom
		}
	}
	p.Others = max(p.kept, slack)
	p.Target = p.Others + p.Need + p.Headroom
}

func (p *pool) needOf(c *cluster) size.Pages {
	if !p.inUse && c.Mode != pgconf.On {
		return 0 // a pool that we give back is kept for nobody who can do without
	}
	return c.needs(p.Size)
}

// required is the least count once some restarts are done, if others get their new pages only when their turn comes.
// Any other server may start anew, or recover from a crash at the size that it started with.
func (p *pool) required(clusters []*cluster, done, waiting restarts) size.Pages {
	count := p.kept + p.unseen
	for _, c := range clusters {
		switch need, holds, pinned := p.needOf(c), c.Server.Holds(p.Size), pinnedBy(c.Cluster, p.Size); {
		case done.stops(c):
			count += need
		case waiting.stops(c):
			count += holds + pinned
		default:
			count += max(need, holds) + pinned
		}
	}
	return count
}

// during is the count while the server of one of the restarts is down.
func (p *pool) during(clusters []*cluster, all restarts, i int, stopFirst bool) size.Pages {
	switch done, later := all[:i+1], all[i+1:]; {
	case len(later) == 0:
		return p.after
	case stopFirst:
		return max(min(p.Pages(), p.after), p.required(clusters, done, later))
	default:
		return max(p.after, p.required(clusters, done, nil))
	}
}

// ahead is the count just before one of the restarts, once the pages that the earlier ones left have been given back.
func (p *pool) ahead(clusters []*cluster, all restarts, i int) size.Pages {
	if !p.resizable() {
		return p.Pages()
	}
	return max(p.after, p.required(clusters, all[:i], nil))
}

// keepOut reports whether the server of one of the restarts, which would take the pages again, finds too few
// so long as we hold on to its old ones.
func (ps pools) keepOut(clusters []*cluster, all restarts, i int) bool {
	r := all[i]
	// Resident is known only with the right to open the segment.
	if !r.wouldReturn() || r.Server.Segment.Resident == 0 || r.limitCountsBoth() {
		return false
	}
	p := ps.of(r.configured)
	idle := p.ahead(clusters, all, i) - p.Held()
	for _, earlier := range all[:i] {
		idle += earlier.Server.Holds(p.Size)
	}
	return idle < r.configured.Cover(r.Need.Bytes)
}

// resizable reports whether this run may change the pool.
func (p *pool) resizable() bool { return p.Managed && !p.Deferred }

// growth is the memory that the kernel must find for the pool to have count pages. Surplus pages exist already.
func (p *pool) growth(count size.Pages) size.Bytes { return p.Size.Times(count - p.Total) }

func (ps pools) of(pageSize size.PageSize) *pool {
	if i := slices.IndexFunc(ps, func(p *pool) bool { return p.Size == pageSize }); i >= 0 {
		return ps[i]
	}
	return &pool{}
}

// toRemember is the pools as they were first found. One is forgotten once it is back at that.
func (ps pools) toRemember() (found map[size.PageSize]FirstPool) {
	for _, p := range ps {
		if p.Managed && (p.inUse || p.after != p.first.Pages) {
			if found == nil {
				found = map[size.PageSize]FirstPool{}
			}
			found[p.Size] = p.first
		}
	}
	return found
}

// holdings is what the clusters' servers hold of a pool.
func holdings(clusters []*cluster, pageSize size.PageSize) (held size.Pages) {
	for _, c := range clusters {
		held += c.Server.Holds(pageSize)
	}
	return held
}
