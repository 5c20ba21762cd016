package policies

import (
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
)

// Effort is how much a start hook tries for. It falls back from each to the next.
type Effort int

const (
	// Whole fits the pools to every cluster, and persists that.
	Whole Effort = iota
	// Barely makes room for this start alone, beside what is running.
	Barely
	// GiveUp follows on_shortfall.
	GiveUp
)

// Refit plans the start hook of a unit, by the options of the last apply.
// It never touches a service or the boot loader.
func Refit(f Facts, unit string, effort Effort) Decision {
	if f.State.Options == nil || len(f.State.Clusters) == 0 {
		return Decision{State: f.State}
	}
	d := newDecider(f, Request{Options: *f.State.Options, Unattended: true})
	starting := d.enrolStart(unit, effort)
	if starting == nil {
		return Decision{State: f.State}
	}
	if effort != Whole {
		d.policy.Headroom, d.policy.HeadroomPercent = 0, 0
	}
	d.sizePools()
	startsOn := starting.Size
	if starting.deferred {
		startsOn = d.configuredSize(starting.Cluster)
	}
	for _, p := range d.pools {
		awaitsBoot := slices.ContainsFunc(d.members, func(m *member) bool {
			return m.Size == p.Size && m.deferred && m.past.DeferredIn == d.Kernel.BootID
		})
		switch {
		case p.Size != startsOn && (awaitsBoot || effort == Barely):
			p.peak, p.after = p.now, p.now
		case effort == Barely:
			// Only what is missing for this start is added, and nothing is taken away.
			p.after = max(p.now, p.Held()+d.needs(starting, p.Size))
			p.peak = p.after
		case effort == GiveUp:
			p.after = min(p.now, p.after)
			p.peak = p.now
		}
	}
	d.checkBudget()
	// Under a limit that is too low a server dies of SIGBUS later. Without degrade, withholding its pages would be no better.
	d.checkLimits(func(m *member) bool { return m.target || m == starting && d.policy.mayDegrade(m) })
	d.remember()

	// Shrinking first is safe here, and may be what makes room: the pages that go are held by nobody.
	d.add(d.resize(shrinking, afterwards), d.resize(growing, afterwards))
	p := d.pool(d.Kernel.DefaultSize)
	if effort == Whole && d.route(p) == reserveSysctl {
		d.add(d.sysctl(p))
	} else if d.Files[GuardFile].Content != nil {
		d.add(d.write(GuardFile, override(p.after))) // or `sysctl --system` would shrink the pool under the server
	}
	d.add(d.startSettings(starting, effort))
	if effort == Whole && p.Managed && !p.inUse && d.policy.Reserve != reserveNone {
		d.add(d.dropSysctl(), d.enableRivals())
	}
	return d.finish()
}

// mayDegrade reports whether a hook that follows this policy may set the cluster to try.
func (p Policy) mayDegrade(m *member) bool { return m.known && p.Degrade && p.EditConfig }

// Starts reports whether the cluster of a Refit is about to start with this huge_pages.
func (d Decision) Starts(mode pgconf.Mode) bool {
	return slices.ContainsFunc(d.Clusters, func(c ClusterPlan) bool { return c.Selected && c.Mode == mode })
}

// enrolStart counts the clusters, and returns the one that the unit is starting.
func (d *decider) enrolStart(unit string, effort Effort) (starting *member) {
	for _, c := range d.Clusters {
		m := d.newMember(c)
		if c.Unit != unit || c.Launcher == postgres.ByPatroni {
			d.count(m, false)
			continue
		}
		starting, m.Selected = m, true
		pool, _ := d.Kernel.Pool(m.Size)
		// Until a deferred move has its pages, a start goes by the settings as they are. After the reboot, one try is made to get them.
		waits := m.deferred && pool.Available() < m.Size.Cover(c.Need.Bytes) && (m.past.DeferredIn == d.Kernel.BootID || effort != Whole)
		m.degraded = m.degraded && c.Mode == pgconf.Try // any other value is the operator's
		m.target = m.known && c.Need.Err == nil && effort != GiveUp && (m.deferred && !waits || m.degraded)
		if m.target {
			m.deferred, m.degraded = false, false
		}
		d.count(m, true)
		m.Counted = m.Counted && effort != GiveUp
		if waits && c.Mode != pgconf.On {
			return nil
		}
	}
	return starting
}

// startSettings plans the only edits that a hook makes: those that finish a deferred apply, and into and out of degrade.
func (d *decider) startSettings(m *member, effort Effort) []actions.Step {
	switch {
	case m.target:
		return d.turnOn(m)
	case effort != GiveUp:
		return nil
	case m.Mode != pgconf.On:
		d.note(Warning, poolShort, m, lessMemory+"see the reasons above.", "its %s cannot be had, so it starts on small pages", m.Size.Count(m.Pages))
		return nil
	case !d.policy.mayDegrade(m):
		d.note(Warning, poolShort, m, lessMemory+`set huge_pages = try; on_shortfall = "degrade" does that by itself.`,
			"its %s cannot be had, and with huge_pages = on it will refuse to start", m.Size.Count(m.Pages))
		return nil
	}
	d.note(Warning, degraded, m, "It returns to huge pages at the first start that can get them.",
		"its %s cannot be had, so huge_pages is set to try and it starts on small pages", m.Size.Count(m.Pages))
	i := slices.IndexFunc(d.out.State.Clusters, func(entry Managed) bool { return entry.DataDir == m.DataDir })
	d.out.State.Clusters[i].Degraded = true
	return d.set(m, "huge_pages", string(pgconf.Try), string(pgconf.Try))
}
