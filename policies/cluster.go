package policies

import (
	"cmp"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// cluster is what a goal says about one cluster. Its embedded facts are a copy, into which an undo plans its edits.
type cluster struct {
	ClusterPlan
	observed *postgres.Cluster
	// past is its record in the state, if known is set.
	past  Managed
	known bool
	// stopped is how to start it, if a run stopped it and did not see it start again.
	stopped *postgres.Instance
	// ranWith is the values that its server runs or last ran with, where its files differ.
	ranWith map[string]string
	// hooked says that each start refits the pool.
	hooked bool
	// configured is the page size that its settings ask for, and bytes the size that it counts with.
	configured size.PageSize
	bytes      size.Bytes

	// target says that this run sets it up.
	target bool
	// enters says that its server is to run on pages of Size, and leaves that it is to give up those that it has.
	enters, leaves bool
	// These are what the next state says.
	named, deferred, degraded, running bool
}

func newCluster(f Facts, state State, observed *postgres.Cluster) *cluster {
	own := *observed
	c := &cluster{ClusterPlan: ClusterPlan{Cluster: &own}, observed: observed}
	c.past, c.known = state.Managed(c.DataDir)
	c.Managed, c.named, c.degraded, c.deferred = c.known, c.past.Named, c.past.Degraded, c.past.DeferredIn != ""
	c.running = c.past.Running || c.Server != nil
	c.hooked = c.Abilities().StartHook && f.Safeguards.Hooked[c.Unit] && state.Options != nil && len(state.Clusters) > 0
	if i := slices.IndexFunc(f.Stopped, func(i postgres.Instance) bool { return i.DataDir == c.DataDir }); i >= 0 {
		c.stopped = &f.Stopped[i]
	}
	if c.ranWith = c.Impact.Running; c.Server == nil {
		c.ranWith = f.Running[c.DataDir]
	}
	c.readPageSize(f)
	return c
}

func (c *cluster) readPageSize(f Facts) {
	c.configured = cmp.Or(c.PageSize, f.Kernel.DefaultSize)
	if c.Size = c.configured; c.deferred {
		c.Size = c.past.PageSize
	}
}

// live reports whether the cluster runs, starts at boot or is being started.
func (c *cluster) live() bool { return c.Server != nil || c.AtBoot || c.starting() }

func (c *cluster) starting() bool { return c.Service.Busy || c.Service.Active == "activating" }

// offItsPages reports whether the server runs, and not on pages of Size.
func (c *cluster) offItsPages() bool {
	// Without root, only whether its pages are huge can be seen.
	return c.Server != nil && c.Server.Holds(c.Size) == 0 && (!c.Server.Huge || c.Server.Segment.Length > 0)
}

// needsRestart reports whether only a restart would put the server where the goal wants it.
// One that is there already is never restarted, whatever else is pending: that is for its operator.
func (c *cluster) needsRestart() bool { return c.leaves || c.enters && c.offItsPages() }

// stillLeaving reports whether the server has yet to give up the pages that a rollback took from it.
func (c *cluster) stillLeaving(state State) bool {
	return c.Server != nil && c.Server.Huge && c.Mode != pgconf.On && slices.Contains(state.Leaving, c.DataDir)
}

// awaitsBoot reports whether its pages were left for a boot that has not come yet.
func (c *cluster) awaitsBoot(bootID string) bool { return c.deferred && c.past.DeferredIn == bootID }

// needs is its need in one pool. Until a deferred move happens, its old pool counts too.
func (c *cluster) needs(pageSize size.PageSize) size.Pages {
	if c.Counted && (c.Size == pageSize || c.deferred && c.Mode == pgconf.On && c.configured == pageSize) {
		return pageSize.Cover(c.bytes) + marginOf(c.Cluster, pageSize)
	}
	return 0
}

// survivedCrashes is how many crash recoveries in a row a pool has room for, where each keeps pages from it.
const survivedCrashes = 3

func marginOf(c *postgres.Cluster, pageSize size.PageSize) size.Pages {
	return survivedCrashes * c.Need.Pinned(pageSize)
}

// Margin is the pages that the cluster gets beside Pages, for its crash recoveries.
func (c ClusterPlan) Margin() size.Pages { return marginOf(c.Cluster, c.Size) }

// pinnedBy is the most that a server's past crash recoveries keep from a pool until it stops.
func pinnedBy(c *postgres.Cluster, pageSize size.PageSize) size.Pages {
	if c.Server.Holds(pageSize) == 0 {
		return 0
	}
	return size.Pages(max(c.RingSets-1, 0)) * c.Need.Pinned(pageSize)
}

// supervised reports whether every restart is somebody else's.
func (c *cluster) supervised() bool {
	abilities := c.Abilities()
	return !abilities.StopAndStart && !abilities.WritesSettings
}

// mayEdit reports whether pghuge sets its huge_pages, and is not to leave that to the operator.
func (c *cluster) mayEdit(policy Policy) bool {
	return policy.EditConfig && (policy.EditShared || !c.Abilities().Roams)
}

// count decides whether the cluster needs room in a pool, and how much.
func (c *cluster) count(f Facts, policy Policy, named bool) (findings finding.List) {
	// Without a start hook, nothing would bring a stopped cluster's pages back in time.
	// Files that cannot be read, as on a volume that is late, do not say whether it starts at boot.
	expected := named || c.live() || c.known && (c.named || !c.hooked || c.ConfigErr != nil && !c.past.Idle)
	_, otherType := c.OtherMemoryType()
	takes := c.Mode != pgconf.Off && !otherType || c.known && (c.deferred || !c.mayEdit(policy))
	_, offered := f.Kernel.Pool(c.Size)
	c.Counted = offered && (c.target || expected && takes)

	c.bytes = c.Need.Bytes
	if c.Need.Err != nil && !c.target && c.Counted {
		// No estimate goes into a pool: only a size that was once true.
		if c.bytes = c.past.Need; c.Server != nil {
			c.bytes = max(c.bytes, c.Server.Segment.Length)
		}
		findings.Warn(finding.SizingFailed, c.Name, "Correct the cause: its next start may fail the same way.",
			"cannot measure it, so it counts with its last known size of %s: %v", c.bytes, c.Need.Err)
	}
	if c.Size != 0 {
		c.Pages = c.Size.Cover(c.bytes)
	}
	return findings
}

// fallback reports a server that huge_pages = try has left on small pages.
func (c *cluster) fallback(f Facts) (findings finding.List) {
	switch pool, _ := f.Kernel.Pool(c.configured); {
	case c.Server == nil || c.Server.Huge || c.Mode != pgconf.Try || !c.Selected || c.ConfigErr != nil:
	case c.past.Degraded:
		findings.Warn(finding.Degraded, c.Name, "Free memory or lower shared_buffers, then restart it.",
			"its pages could not be had at its last start, so it runs on small pages (on_shortfall = degrade)")
	case pool.Size != 0:
		findings.Warn(finding.SilentFallback, c.Name, "`pghuge apply` moves it to huge pages.",
			"huge_pages = try fell back to small pages without a word: it needs %s and %d are free",
			pool.Size.Count(pool.Size.Cover(c.Need.Bytes)), pool.Available())
	}
	return findings
}

// record is its entry in the next state.
func (c *cluster) record(bootID string) Managed {
	entry := Managed{
		Known: c.Known(), Identity: c.identity(), PageSize: c.Size, Need: c.bytes,
		Named: c.named, Degraded: c.degraded, Running: c.running, Idle: !c.Counted && !c.live(),
	}
	if c.deferred {
		if entry.DeferredIn = c.past.DeferredIn; c.target {
			entry.DeferredIn = bootID
		}
	}
	return entry
}
