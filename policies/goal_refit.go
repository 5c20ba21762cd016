package policies

import (
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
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
	// Stopped is no start: it is for the stop hook, which only makes way for an upgrade.
	Stopped
)

// Refit plans the start hook of a unit, by the options of the last apply: the server that is starting
// is to get its pages. It never touches a service or the boot loader.
func Refit(f Facts, unit string, effort Effort) Decision {
	if f.State.Options == nil || len(f.State.Clusters) == 0 {
		return Decision{State: f.State}
	}
	if effort == Stopped {
		return beforeUpgrade(f, unit)
	}
	options := *f.State.Options
	g := goal{request: Request{Options: options, Unattended: true}, policy: options.Policy, found: f.State.Pools}
	g.unseen = f.unseen(g.request)
	if effort != Whole {
		g.policy.Headroom, g.policy.HeadroomPercent = 0, 0
	}
	var starting *cluster
	for _, observed := range f.Clusters {
		c := newCluster(f, f.State, observed)
		if c.Unit == unit && c.enrolStart(f, effort) {
			starting = c
		}
		g.clusters, g.findings = append(g.clusters, c), append(g.findings, c.count(f, g.policy, c == starting)...)
	}
	if starting == nil {
		return Decision{State: f.State}
	}
	starting.Counted = starting.Counted && effort != GiveUp
	g.count = func(p *pool) size.Pages { return countForStart(f, g.clusters, starting, effort, p) }
	// Under a limit that is too low a server dies of SIGBUS later. Without degrade,
	// withholding its pages would be no better.
	g.findings = append(g.findings, fitCgroups(g.clusters, func(c *cluster) bool {
		return c == starting && (c.target || c.mayDegrade(f))
	})...)
	g.changes = func(pools pools, _ restarts) changes { return refitChanges(f, g, pools, starting, effort) }
	return decide(f, g)
}

// enrolStart sets up the cluster that is starting, and reports whether the hook has anything to do with it.
func (c *cluster) enrolStart(f Facts, effort Effort) bool {
	pool, _ := f.Kernel.Pool(c.Size)
	// Until a deferred move has its pages, a start goes by the settings as they are.
	// After the reboot, one try is made to get them.
	waits := c.deferred && pool.Available() < c.Size.Cover(c.Need.Bytes) &&
		(c.awaitsBoot(f.Kernel.BootID) || effort != Whole)
	c.Selected, c.running = true, true
	c.degraded = c.degraded && c.Mode == pgconf.Try // any other value is the operator's
	c.target = c.known && c.Need.Err == nil && effort != GiveUp && (c.deferred && !waits || c.degraded)
	if c.target {
		c.deferred, c.degraded = false, false
	}
	return !waits || c.Mode == pgconf.On
}

// countForStart is what a hook makes of a pool. It may shrink one at once, since the pages that go are held by nobody.
func countForStart(f Facts, clusters []*cluster, starting *cluster, effort Effort, p *pool) size.Pages {
	startsOn := starting.Size
	if starting.deferred {
		startsOn = starting.configured
	}
	awaitsBoot := slices.ContainsFunc(clusters, func(c *cluster) bool {
		return c.Size == p.Size && c.awaitsBoot(f.Kernel.BootID)
	})
	switch {
	case p.Size != startsOn && (awaitsBoot || effort == Barely):
		return p.Pages()
	case effort == Barely:
		// Only what is missing for this start is added, and nothing is taken away.
		return max(p.Pages(), p.Held()+starting.needs(p.Size)-starting.Margin())
	case effort == GiveUp:
		return min(p.Pages(), p.after)
	}
	return p.after
}

// mayDegrade reports whether a hook may set the cluster to try.
func (c *cluster) mayDegrade(f Facts) bool {
	policy := f.State.Options.Policy
	entry, _ := policy.entry(f.Found, c.Cluster)
	return c.known && policy.Degrade && policy.EditConfig && !entry.Skip
}

// refitChanges has the only edits that a hook makes: to finish a deferred apply, and into and out of degrade.
func refitChanges(f Facts, g goal, pools pools, c *cluster, effort Effort) changes {
	files, edits := &fileEditor{found: f.Files}, newSettingsEditor(f, g)
	switch lack := "its " + c.Size.Count(c.Pages) + " cannot be had"; {
	case c.target:
		edits.turnOn(c)
	case effort != GiveUp:
	case c.Mode != pgconf.On:
		edits.findings.Warn(finding.PoolShort, c.Name, wayOut(f, g.request.Options, lessMemory+"see the reasons above."),
			"%s, so it starts on small pages", lack)
	case !c.mayDegrade(f):
		edits.findings.Warn(finding.PoolShort, c.Name,
			wayOut(f, g.request.Options, lessMemory+`set huge_pages = try; on_shortfall = "degrade" does that by itself.`),
			"%s, and with huge_pages = on it will refuse to start", lack)
	default:
		edits.findings.Warn(finding.Degraded, c.Name, "It returns to huge pages at the first start that can get them.",
			"%s, so huge_pages is set to try and it starts on small pages", lack)
		edits.set(c, "huge_pages", string(pgconf.Try), string(pgconf.Try))
		c.degraded = true
	}

	ch := changes{settings: edits.steps}
	if ch.state, _ = nextState(f, g, pools); effort != Whole {
		ch.state.Pools = f.State.Toward(ch.state).Pools // our count still comes back at boot
	}
	p := pools.of(f.Kernel.DefaultSize)
	if effort == Whole && route(f, g.policy, p) == reserveSysctl {
		ch.persist = files.persistCount(f, g, pools)
	} else if f.Files[GuardFile].Content != nil {
		ch.persist = files.write(GuardFile,
			override(p.after)) // or `sysctl --system` would shrink the pool under the server
	}
	if effort == Whole && p.Managed && !p.inUse && g.policy.Reserve != reserveNone {
		ch.release = files.releaseSysctl(&ch.state)
	}
	ch.findings = slices.Concat(files.findings, edits.findings)
	return ch
}

// Starts reports whether the cluster of a Refit is about to start with this huge_pages, once the steps have run.
func (d Decision) Starts(mode pgconf.Mode) bool {
	return slices.ContainsFunc(d.Clusters, func(c ClusterPlan) bool {
		if m, _ := d.State.Managed(c.DataDir); m.Degraded {
			return c.Selected && mode == pgconf.Try
		}
		return c.Selected && c.Mode == mode
	})
}
