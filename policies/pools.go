package policies

import (
	"math"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/kernel"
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
	// peak is the count while old servers and new ones overlap, and after the count when the run ends.
	peak, after size.Pages
	// now and layout follow the steps as they are planned.
	now    size.Pages
	layout map[kernel.Node]size.Pages
}

// needs is a member's need in one pool. Until a deferred move happens, its old pool counts too.
func (d *decider) needs(m *member, pageSize size.PageSize) size.Pages {
	if m.Counted && (m.Size == pageSize || m.deferred && m.Mode == pgconf.On && d.configuredSize(m.Cluster) == pageSize) {
		return pageSize.Cover(m.bytes)
	}
	return 0
}

// sizePools sets every pool's target. It starts afresh each time that a member changes.
func (d *decider) sizePools() {
	deferred := map[size.PageSize]bool{}
	for _, p := range d.pools {
		deferred[p.Size] = p.Deferred
	}
	d.pools = nil
	for _, live := range d.Kernel.Pools {
		p := &pool{PoolPlan: PoolPlan{Pool: live, Target: live.Pages(), Deferred: deferred[live.Size]}, now: live.Pages(), layout: live.Layout()}
		d.pools = append(d.pools, p)
		p.inUse = slices.ContainsFunc(d.members, func(m *member) bool { return m.Managed && d.needs(m, p.Size) > 0 })
		first, recorded := d.State.Pools[p.Size]
		if !recorded {
			first = d.asFound(live)
		}
		p.first, p.Managed, p.peak, p.after = first, recorded || p.inUse, p.now, p.now
		if p.Managed {
			d.sizePool(p)
		}
	}
}

func (d *decider) sizePool(p *pool) {
	var overlap, left size.Pages
	for _, m := range d.members {
		need, holds := d.needs(m, p.Size), m.Server.Holds(p.Size)
		if !p.inUse && m.Mode != pgconf.On {
			need = 0 // a pool that we give back is kept for nobody who can do without
		}
		p.Need += need
		// A server keeps the size that it started with, also when it recovers from a crash.
		overlap += max(holds-need, 0)
		if !m.restart {
			left += max(holds-need, 0)
		}
	}

	p.kept = d.othersHold(p.Pool)
	p.Others = max(p.kept, p.first.Pages-p.Need)
	if p.inUse {
		p.Headroom = p.Size.Cover(d.policy.Headroom) + size.Pages(math.Ceil(float64(p.Need)*d.policy.HeadroomPercent/100))
		if d.policy.OtherUsers != nil {
			p.kept = max(p.kept, p.Size.Cover(*d.policy.OtherUsers))
			p.Others = p.kept
		} else {
			p.kept = max(p.kept, p.first.OthersHeld)
			p.Others = max(p.kept, p.first.Pages-p.Need-p.Headroom)
		}
	}
	p.Target = p.Others + p.Need + p.Headroom
	if !p.Deferred {
		p.after = max(p.Target, p.kept+p.Need+left)
		p.peak = max(p.now, p.Target, p.kept+p.Need+overlap)
	}
}

func (d *decider) pool(pageSize size.PageSize) *pool {
	if i := slices.IndexFunc(d.pools, func(p *pool) bool { return p.Size == pageSize }); i >= 0 {
		return d.pools[i]
	}
	return &pool{}
}

// deferPools leaves for the next boot the pools that cannot, or are not to, grow now.
func (d *decider) deferPools() {
	for _, p := range d.pools {
		// Asking again for pages that only a boot can bring would change nothing, except the journal.
		waiting := slices.ContainsFunc(d.members, func(m *member) bool {
			return m.Size == p.Size && m.past.PageSize == p.Size && m.past.DeferredIn == d.Kernel.BootID &&
				(p.Size != d.Kernel.DefaultSize || d.Unattended || !m.target)
		})
		// Pages of this kind are unlikely enough that no server is stopped on the chance.
		risky := d.mayWaitForBoot(p) && d.growth(p, p.peak) > d.Kernel.Memory.Available-d.policy.MinFreeMemory
		p.Deferred = p.inUse && p.Target > p.now && (d.AtBoot || waiting || risky || slices.Contains(d.Short, p.Size))
	}
	for _, m := range d.members {
		if m.target {
			m.deferred = d.pool(m.Size).Deferred && m.Server.Holds(m.Size) == 0
		}
	}
	d.sizePools()
	for _, p := range d.pools {
		switch {
		case p.Deferred:
			d.out.RebootRequired = true
			d.note(Warning, rebootRequired, nil, "Reboot when it suits you: pghuge never does. The start hook, or `pghuge boot`, then finishes the job.",
				"the next boot reserves %s; until then huge_pages stays as it is", p.Size.Count(p.Target))
		case p.peak > p.now && d.mayWaitForBoot(p):
			d.note(Info, rebootPossible, nil, "",
				"%s pages need aligned free memory; if the kernel has none to give now, they come with a reboot and nothing restarts until then", p.Size)
		}
		d.noteIdle(p)
	}
}

// noteIdle reports reserved pages that serve nobody, and says when the plan takes them.
func (d *decider) noteIdle(p *pool) {
	_, recorded := d.State.Pools[p.Size]
	idle := p.Available()
	if recorded {
		idle = min(idle, p.now-p.after) // the rest is there on purpose
	}
	if idle > 0 {
		d.note(Warning, idlePages, nil, "`pghuge apply` puts them to use or gives back its own; pool.other_users says how many are for others.",
			"nothing uses %s (%s)", p.Size.Count(idle), p.Size.Times(idle))
	}
	if taken := min(idle, p.Need-d.holdings(p)); taken > 0 && p.inUse && !recorded && d.policy.OtherUsers == nil {
		d.note(Info, idlePagesUsed, nil, "If they are meant for another program, set pool.other_users.",
			"%d idle pages of %s will be put to use", taken, p.Size)
	}
}

// holdings is what the clusters hold of a pool.
func (d *decider) holdings(p *pool) (held size.Pages) {
	for _, m := range d.members {
		held += m.Server.Holds(p.Size)
	}
	return held
}

// growth is the memory that the kernel must find for the pool to have count pages. Surplus pages exist already.
func (d *decider) growth(p *pool, count size.Pages) size.Bytes { return p.Size.Times(count - p.Total) }

type direction bool

const (
	growing   direction = true
	shrinking direction = false
)

func atPeak(p *pool) size.Pages     { return p.peak }
func afterwards(p *pool) size.Pages { return p.after }

// resize plans the steps that take pools, in one direction, to a count.
func (d *decider) resize(way direction, count func(*pool) size.Pages) (steps []actions.Step) {
	for _, p := range d.pools {
		to := count(p)
		if !p.Managed || p.Deferred || to != p.now && direction(to > p.now) != way {
			continue
		}
		layout := d.place(p, to)
		if to == p.now && (layout == nil || way == shrinking) {
			continue
		}
		steps = append(steps, &actions.Pool{Size: p.Size, Before: p.now, After: to, Nodes: layout})
		if p.now = to; layout != nil {
			p.layout = layout
		}
		if d.Kernel.ReadOnly {
			d.note(Blocker, poolReadOnly, nil, "Run pghuge on the host itself.",
				"cannot resize the %s pool: /proc/sys or /sys is read-only, as in a container, and the pool is the host's", p.Size)
		}
	}
	return steps
}
