package sizing

import (
	"math"
	"slices"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/state"
)

// PoolPlan is what a decision says of one pool.
type PoolPlan struct {
	kernel.Pool
	// Managed is whether pghuge sizes this pool.
	Managed bool
	// Target is the count once every server runs with the settings that it has on disk:
	// Need for the clusters, Others for other programs, and Headroom.
	Target, Need, Others, Headroom size.Pages
	// OnDemand is how many more the kernel may add when a mapping asks for them.
	OnDemand size.Pages
	// Deferred says that the pages come with the next boot, and MayWait that they do if the kernel has none now.
	Deferred, MayWait bool
}

// Pool is a PoolPlan with the counts that the pool passes through.
type Pool struct {
	PoolPlan
	// First is the pool as pghuge first found it.
	First state.FirstPool
	// InUse says that a managed cluster counts in it. A managed pool without one is being given back.
	InUse bool
	// Kept is the pages that are other programs' whatever happens.
	Kept size.Pages
	// ClaimedBy is a sign that another program counts on the idle pages, or "".
	ClaimedBy string
	// Peak is the count while old servers and new ones overlap, and After the count when the run ends.
	Peak, After size.Pages

	// unseen is the part of Need that is for the clusters that were not found.
	unseen   size.Pages
	clusters []Cluster
	restarts Restarts
}

// Pools has one pool for each page size that the kernel offers.
type Pools []*Pool

// Pools sets every pool's target, and the counts on the way there.
func (h Host) Pools() (sized Pools) {
	for _, live := range h.Kernel.Pools {
		sized = append(sized, h.size(live))
	}
	return sized
}

func (h Host) size(live kernel.Pool) *Pool {
	now := live.Pages()
	p := &Pool{
		PoolPlan: PoolPlan{Pool: live, Target: now, Deferred: h.Deferred[live.Size]},
		Peak:     now, After: now, ClaimedBy: h.claimant(live.Size), clusters: h.Clusters, restarts: h.Restarts,
	}
	for _, m := range h.Unseen {
		if m.PageSize == p.Size && !m.Idle {
			p.unseen += p.Size.Cover(m.Need)
		}
	}
	p.InUse = p.unseen > 0 ||
		slices.ContainsFunc(h.Clusters, func(c Cluster) bool { return c.Managed && c.Needs(p.Size) > 0 })

	today := h.Today[p.Size]
	first, sizedAlready := h.First[p.Size]
	switch {
	case sizedAlready:
		p.First = first
	case p.Size == h.Converted:
		p.First = state.FirstPool{Pages: today.OthersHeld, OthersHeld: today.OthersHeld}
	default:
		p.First = today
		if p.ClaimedBy != "" {
			// They are remembered like the pages that others hold, so they stay when the sign cannot be seen.
			p.First.OthersHeld = min(today.OthersHeld+max(live.Available(), 0), now)
		}
	}
	p.Managed = sizedAlready || p.Size == h.Converted || p.InUse
	if !p.Managed {
		return p
	}
	p.setTarget(h.Policy, today.OthersHeld)
	if !p.Deferred {
		p.After = max(p.Target, p.required(h.Restarts, nil))
		p.Peak = max(now, p.Target, p.required(nil, nil))
	}
	return p
}

// claimant is the first sign of another user of a pool, or "".
func (h Host) claimant(pageSize size.PageSize) string {
	for _, claim := range h.Kernel.Claims {
		// Tuning guides have vm.hugetlb_shm_group set to the group of postgres.
		isOurs := claim.Group != 0 && slices.ContainsFunc(h.Clusters, func(c Cluster) bool { return c.Owner.GID == claim.Group })
		if (claim.Size == 0 || claim.Size == pageSize) && !isOurs {
			return claim.Sign
		}
	}
	return ""
}

// setTarget adds up other programs' share, the clusters' needs and the headroom.
func (p *Pool) setTarget(policy config.Policy, othersHold size.Pages) {
	p.Need = p.unseen
	for _, c := range p.clusters {
		p.Need += p.needOf(c)
	}
	p.Kept = othersHold
	slack := p.First.Pages - p.Need
	if p.InUse {
		p.Headroom = p.Size.Cover(policy.Headroom) + size.Pages(math.Ceil(float64(p.Need)*policy.HeadroomPercent/100))
		if policy.OtherUsers != nil {
			p.Kept = max(p.Kept, p.Size.Cover(*policy.OtherUsers))
			slack = 0
		} else {
			p.Kept = max(p.Kept, p.First.OthersHeld)
			slack -= p.Headroom
		}
	}
	p.Others = max(p.Kept, slack)
	p.Target = p.Others + p.Need + p.Headroom
}

func (p *Pool) needOf(c Cluster) size.Pages {
	if !p.InUse && c.Mode != pgconf.On {
		return 0 // a pool that we give back is kept for nobody who can do without
	}
	return c.Needs(p.Size)
}

// required is the least count once some restarts are done, if others get their new pages only when their turn comes.
// Any other server may start anew, or recover from a crash at the size that it started with.
func (p *Pool) required(done, waiting Restarts) size.Pages {
	count := p.Kept + p.unseen
	for _, c := range p.clusters {
		need := p.needOf(c)
		holds := c.Server.Holds(p.Size)
		switch {
		case done.stop(c):
			count += need
		case waiting.stop(c):
			count += holds + Pinned(c.Cluster, p.Size)
		default:
			count += max(need, holds) + Pinned(c.Cluster, p.Size)
		}
	}
	return count
}

// During is the count while the server of restart number i is down. stopFirst is as in a Budget.
func (p *Pool) During(i int, stopFirst bool) size.Pages {
	done := p.restarts[:i+1]
	later := p.restarts[i+1:]
	switch {
	case len(later) == 0:
		return p.After
	case stopFirst:
		return max(min(p.Pages(), p.After), p.required(done, later))
	}
	return max(p.After, p.required(done, nil))
}

// Ahead is the count just before restart number i, once the pages that the earlier ones left have been given back.
func (p *Pool) Ahead(i int) size.Pages {
	if !p.Resizable() {
		return p.Pages()
	}
	return max(p.After, p.required(p.restarts[:i], nil))
}

// Resizable reports whether this run may change the pool.
func (p *Pool) Resizable() bool { return p.Managed && !p.Deferred }

// Growth is the memory that the kernel must find for the pool to have count pages. Surplus pages exist already.
func (p *Pool) Growth(count size.Pages) size.Bytes { return p.Size.Times(count - p.Total) }

// Of is the pool of one page size. It is empty if the kernel offers no such pages.
func (ps Pools) Of(pageSize size.PageSize) *Pool {
	if i := slices.IndexFunc(ps, func(p *Pool) bool { return p.Size == pageSize }); i >= 0 {
		return ps[i]
	}
	return &Pool{}
}

// ToRemember is the pools as they were first found. One is forgotten once it is back at that.
func (ps Pools) ToRemember() (found map[size.PageSize]state.FirstPool) {
	for _, p := range ps {
		if p.Managed && (p.InUse || p.After != p.First.Pages) {
			if found == nil {
				found = map[size.PageSize]state.FirstPool{}
			}
			found[p.Size] = p.First
		}
	}
	return found
}

// AsTheyEnd is the pools with the counts at the end of this run for their targets.
func (ps Pools) AsTheyEnd() (ending Pools) {
	for _, p := range ps {
		own := *p
		own.Target = p.After
		ending = append(ending, &own)
	}
	return ending
}
