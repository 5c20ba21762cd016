package policies

import (
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
)

// HookMode is how much a start hook tries for. It falls back from each to the next.
type HookMode int

const (
	// Whole fits the pools to every cluster, and persists that.
	Whole HookMode = iota
	// Enough adds what this start lacks beside the servers that run or are starting too, and persists that.
	Enough
	// Barely makes room for this start alone, beside what is running, and does not rely on writing the count.
	Barely
	// GiveUp follows on_shortfall, and leaves the pools as they are.
	GiveUp
	// Stopped is no start: it is for the stop hook, which only makes way for an upgrade.
	Stopped
)

// Refit plans the start hook of a unit, by the options of the last apply: the server that is starting
// is to get its pages. It never touches a service or the boot loader.
func Refit(f Facts, unit string, mode HookMode) Decision {
	if f.State.Options == nil || len(f.State.Clusters) == 0 {
		return Decision{State: f.State}
	}
	if mode == Stopped {
		return beforeUpgrade(f, unit)
	}
	options := *f.State.Options
	g := goal{request: Request{Options: options, Scope: BootMode()}, policy: options.Policy, found: f.State.Pools}
	g.unseen = f.unseen(g.request)
	if mode != Whole {
		g.policy.Headroom = 0
		g.policy.HeadroomPercent = 0
	}
	var starting *ClusterGoal
	for _, observed := range f.Clusters {
		c := newCluster(f, f.State, observed)
		if c.Unit == unit && c.enrolStart(f, mode) {
			starting = c
		}
		c.unfitted = mode == GiveUp || mode != Whole && c != starting
		g.clusters = append(g.clusters, c)
		g.findings = append(g.findings, c.count(f, g.policy, c == starting)...)
	}
	if starting == nil {
		return Decision{State: f.State}
	}
	starting.Counted = starting.Counted && mode != GiveUp
	if mode != Whole && starting.NeedsAboutWhatItHad(f) {
		g.margins = sizing.Waived
	}
	g.count = func(p *sizing.Pool) size.Pages { return countForStart(f, g.clusters, starting, mode, p) }
	// Under a limit that is too low a server dies of SIGBUS later. Without degrade,
	// withholding its pages would be no better.
	g.findings = append(g.findings, FitCgroups(g.clusters, func(c *ClusterGoal) bool {
		return c == starting && (c.target || c.MayDegrade(f))
	})...)
	g.changes = func(pools sizing.Pools, _ restarts) changes { return refitChanges(f, g, pools, starting, mode) }
	d := decide(f, g)
	if mode == GiveUp {
		NameRescue(f, options.Policy, d.Findings)
	}
	return d
}

// enrolStart sets up the cluster that is starting, and reports whether the hook has anything to do with it.
func (c *ClusterGoal) enrolStart(f Facts, mode HookMode) bool {
	pool, _ := f.Kernel.Pool(c.Size)
	mayGrow := !c.AwaitsBoot(f.Kernel.BootID) && mode == Whole
	// Until a deferred move has its pages, a start goes by the settings as they are.
	// After the reboot, one try is made to get them.
	waits := c.deferred && pool.Available() < c.Size.Cover(c.Need.Bytes) &&
		!mayGrow
	c.Selected = true
	c.ExpectedUp = true
	c.Degraded = c.IsDegraded()
	onIsDue := c.deferred && !waits || c.Degraded
	mayTurnOn := c.Recorded && c.Need.Err == nil && mode != GiveUp
	c.target = mayTurnOn && onIsDue
	if c.target {
		c.deferred = false
		c.Degraded = false
	}
	return !waits || c.Mode == pgconf.On
}

// countForStart is what a hook makes of a pool. Only one that fits every cluster may shrink it.
func countForStart(f Facts, clusters []*ClusterGoal, starting *ClusterGoal, mode HookMode, p *sizing.Pool) size.Pages {
	startsOn := starting.Size
	if starting.deferred {
		startsOn = starting.ConfiguredSize
	}
	awaitsBoot := slices.ContainsFunc(clusters, func(c *ClusterGoal) bool {
		return c.Size == p.Size && c.AwaitsBoot(f.Kernel.BootID)
	})
	switch {
	case mode == Whole && (p.Size == startsOn || !awaitsBoot):
		return p.After
	case p.Size != startsOn || mode == GiveUp:
		return p.Pages()
	}
	count := p.Held() + starting.Needs(p.Size) - starting.Margin()
	if mode == Enough {
		count += min(claimed(clusters, starting, p.Size), p.Available())
	}
	return max(p.Pages(), count)
}

// claimed is the pages that other clusters have let go of, or been given, and are about to take.
func claimed(clusters []*ClusterGoal, starting *ClusterGoal, pageSize size.PageSize) (pages size.Pages) {
	for _, c := range clusters {
		if c != starting && c.Server == nil && c.starting() {
			pages += min(c.Needs(pageSize), pageSize.Cover(c.past.Need))
		}
	}
	return pages
}

// MayDegrade reports whether a hook may set the cluster to try.
func (c *ClusterGoal) MayDegrade(f Facts) bool {
	policy := f.State.Options.Policy
	entry, _ := policy.Entry(f.Found, c.Cluster)
	allowed := policy.Degrade && policy.EditConfig && !entry.Skip
	return c.Recorded && allowed
}

// refitChanges has the only edits that a hook makes: to finish a deferred apply, and into and out of degrade.
func refitChanges(f Facts, g goal, pools sizing.Pools, c *ClusterGoal, mode HookMode) changes {
	files := &fileEditor{found: f.Files}
	edits := newSettingsEditor(f, g)
	switch lack := "its " + c.Size.Count(c.Pages) + " cannot be had"; {
	case c.target:
		edits.turnOn(c)
	case mode != GiveUp:
	case c.Mode != pgconf.On:
		edits.findings.Warn(finding.PoolShort, c.Name, wayOut(f, g.request.Options, sizing.LessMemory+"see the reasons above."),
			"%s, so it starts on small pages", lack)
	case !c.MayDegrade(f):
		edits.findings.Warn(finding.PoolShort, c.Name,
			wayOut(f, g.request.Options, sizing.LessMemory+`set huge_pages = try; on_shortfall = "degrade" does that by itself.`)+
				c.wayBack(f),
			"%s, and with huge_pages = on it will refuse to start", lack)
	default:
		edits.findings.Warn(finding.Degraded, c.Name,
			"It returns to huge pages at the first start that can get them."+c.wayBack(f),
			"%s, so huge_pages is set to try and it starts on small pages%s", lack, c.crowding(f))
		edits.set(c, "huge_pages", string(pgconf.Try), string(pgconf.Try))
		c.Degraded = true
		c.past.TurnedOff = false
	}

	ch := changes{settings: edits.steps}
	ch.state, _ = nextState(f, g, pools)
	if mode != Whole {
		ch.state.Pools = f.State.Toward(ch.state).Pools // our count still comes back at boot
	}
	p := pools.Of(f.Kernel.DefaultSize)
	switch bySysctl := route(f, g.policy, p) == config.ReserveSysctl; {
	case mode == Whole && bySysctl:
		ch.persist = files.persistCount(f, g, pools, ch.state)
	case mode == Enough && bySysctl && f.persistsLess(p):
		ch.persist = files.persistCount(f, g, pools.AsTheyEnd(), ch.state)
	case f.Files[GuardFile].Content != nil && (mode == Whole || f.overridesLess(p)):
		// Or `sysctl --system` would shrink the pool under the server.
		ch.persist = files.write(GuardFile, override(p.After))
	}
	givenBack := p.Managed && !p.InUse
	if mode == Whole && givenBack && g.policy.Reserve != config.ReserveNone {
		ch.release = files.releaseSysctl(&ch.state)
	}
	ch.findings = slices.Concat(files.findings, edits.findings)
	return ch
}

// persistsLess reports whether our sysctl file has a lower count than the pool ends with.
func (f Facts) persistsLess(p *sizing.Pool) bool {
	record, found := readRecord(f.Files[SysctlFile].Content, p.Size)
	return found && record.pageSize == p.Size && record.count < p.After
}

// overridesLess is the same for the guard's override.
func (f Facts) overridesLess(p *sizing.Pool) bool {
	record, _ := readRecord(f.Files[GuardFile].Content, p.Size)
	return record.count < p.After
}

// wayBack tells a cluster that has outgrown its pages that those are still there, and is "" for any other.
func (c *ClusterGoal) wayBack(f Facts) string {
	pool, _ := f.Kernel.Pool(c.past.PageSize)
	if !c.Recorded || c.Bytes <= c.past.Need || pool.Size.Times(pool.Available()) < c.past.Need {
		return ""
	}
	return " Its pages are kept: a start with the settings that it had gets them."
}

// crowding says that a server's small pages do not fit beside the pages that are kept for it, or is "".
func (c *ClusterGoal) crowding(f Facts) string {
	pool, _ := f.Kernel.Pool(c.Size)
	available := f.Kernel.Memory.Available
	if pool.Available() == 0 || c.Bytes <= available {
		return ""
	}
	return fmt.Sprintf("; only %s is available beside the pool, so memory may run out as its buffers fill", available)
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
