package policies

import (
	"cmp"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// ClusterGoal is what a goal says about one cluster. Its embedded facts are a copy, into which an undo plans its edits.
type ClusterGoal struct {
	ClusterPlan
	Observed *cluster.Cluster
	// past is its record in the state, if Recorded is set.
	past     state.Managed
	Recorded bool
	// LeftStopped is how to start it, if a run stopped it and did not see it start again.
	LeftStopped *cluster.Instance
	// ranWith is the values that its server runs or last ran with, where its files differ.
	ranWith map[string]string
	// Hooked says that each start refits the pool.
	Hooked bool
	// ConfiguredSize is the page size that its settings ask for, and bytes the size that it counts with.
	ConfiguredSize size.PageSize
	Bytes          size.Bytes

	// target says that this run sets it up.
	target bool
	// enters says that its server is to run on pages of Size, and Leaves that it is to give up those that it has.
	enters, Leaves bool
	// renews says that its server is to be restarted for its Causes.
	renews bool
	// unfitted says that this run does not fit the pool to it, so its record keeps the size that it had.
	unfitted bool
	// named, deferred, Degraded and ExpectedUp are what its record in the next state says.
	named, deferred, Degraded, ExpectedUp bool
}

func newCluster(f Facts, s state.State, observed *cluster.Cluster) *ClusterGoal {
	own := *observed
	c := &ClusterGoal{ClusterPlan: ClusterPlan{Cluster: &own}, Observed: observed}
	c.past, c.Recorded = s.Managed(c.DataDir)
	c.Managed = c.Recorded
	c.named = c.past.Named
	c.Degraded = c.past.Degraded
	c.deferred = c.past.DeferredIn != ""
	c.ExpectedUp = c.past.Running || c.Server != nil
	hookHasState := s.Options != nil && len(s.Clusters) > 0
	c.Hooked = launchers.Abilities(c.Cluster).StartHook && f.Safeguards.Hooked[c.Unit] && hookHasState
	if i := slices.IndexFunc(f.Stopped, func(i cluster.Instance) bool { return i.DataDir == c.DataDir }); i >= 0 {
		c.LeftStopped = &f.Stopped[i]
	}
	c.ranWith = c.Activity.Running
	if c.Server == nil {
		c.ranWith = f.Running[c.DataDir]
	}
	c.readPageSize(f)
	c.Causes = c.findCauses()
	return c
}

func (c *ClusterGoal) readPageSize(f Facts) {
	c.ConfiguredSize = cmp.Or(c.PageSize, f.Kernel.DefaultSize)
	c.Size = c.ConfiguredSize
	if c.deferred {
		c.Size = c.past.PageSize
	}
}

// live reports whether the cluster runs, starts at boot or is being started.
func (c *ClusterGoal) live() bool { return c.Server != nil || c.AtBoot || c.starting() }

// onHugePages reports whether the server runs, and on huge pages of any size.
func (c *ClusterGoal) onHugePages() bool { return c.Server != nil && c.Server.Huge }

func (c *ClusterGoal) starting() bool { return c.Service.Busy || c.Service.Active == "activating" }

// OffItsPages reports whether the server runs, and not on pages of Size.
func (c *ClusterGoal) OffItsPages() bool {
	if c.Server == nil {
		return false
	}
	// Without root, only whether its pages are huge can be seen.
	return c.Server.Holds(c.Size) == 0 && (!c.Server.Huge || c.Server.Segment.Length > 0)
}

// stillLeaving reports whether the server has yet to give up the pages that a rollback took from it.
func (c *ClusterGoal) stillLeaving(s state.State) bool {
	return c.onHugePages() && c.Mode != pgconf.On && slices.Contains(s.Leaving, c.DataDir)
}

// IsDegraded reports whether huge_pages is as a start hook or a rescue has set it. Any other value is the operator's.
func (c *ClusterGoal) IsDegraded() bool { return c.Degraded && c.Mode == c.past.DegradedMode() }

// AwaitsBoot reports whether its pages were left for a boot that has not come yet.
func (c *ClusterGoal) AwaitsBoot(bootID string) bool {
	return c.deferred && c.past.DeferredIn == bootID
}

// Needs is the cluster's need in one pool.
func (c *ClusterGoal) Needs(pageSize size.PageSize) size.Pages { return c.forSizing().Needs(pageSize) }

// Margin is the pages that the cluster gets beside Pages, for its crash recoveries.
func (c ClusterPlan) Margin() size.Pages { return sizing.Margin(c.Cluster, c.Size) }

// supervised reports whether every restart is somebody else's.
func (c *ClusterGoal) supervised() bool {
	abilities := launchers.Abilities(c.Cluster)
	return !abilities.StopAndStart && !abilities.WritesSettings
}

// supervisor is remembered for a stopped cluster, whose processes no longer show it.
func (c *ClusterGoal) supervisor() string {
	if c.Server == nil {
		return cmp.Or(c.Supervisor, c.past.Supervisor)
	}
	return c.Supervisor
}

// MayEdit reports whether pghuge sets its huge_pages, and is not to leave that to the operator.
func (c *ClusterGoal) MayEdit(policy config.Policy) bool {
	return policy.EditConfig && (policy.EditShared || !launchers.Abilities(c.Cluster).SharedStorage)
}

// count decides whether the cluster needs room in a pool, and how much.
func (c *ClusterGoal) count(f Facts, policy config.Policy, named bool) (findings finding.List) {
	// Files that cannot be read, as on a volume that is late, say neither whether it starts at boot nor on which pages.
	unreadable := c.Recorded && c.ConfigErr != nil && !c.past.Idle
	if unreadable && !c.target {
		c.Size = cmp.Or(c.past.PageSize, c.Size)
	}
	// Without a start hook, nothing would bring a stopped cluster's pages back in time.
	needsThemReady := c.named || !c.Hooked || c.ExpectedUp
	// A cluster that has run may be between a stop and a start, or down after a refusal. Only an apply takes it to be idle.
	keepsPages := c.Recorded && needsThemReady
	reserved := keepsPages || unreadable
	expected := named || c.live() || reserved
	_, otherType := c.OtherMemoryType()
	asksForPages := c.Mode != pgconf.Off && !otherType
	getsOnLater := c.Recorded && (c.deferred || !c.MayEdit(policy))
	takes := asksForPages || unreadable || getsOnLater
	_, offered := f.Kernel.Pool(c.Size)
	claimsPages := expected && takes
	c.Counted = offered && (c.target || claimsPages)

	c.Bytes = c.Need.Bytes
	if c.Need.Err != nil && !c.target && c.Counted {
		// No estimate goes into a pool: only a size that was once true.
		c.Bytes = c.past.Need
		if c.Server != nil {
			c.Bytes = max(c.Bytes, c.Server.Segment.Length)
		}
		findings.Warn(finding.SizingFailed, c.Name, "Correct the cause: its next start may fail the same way.",
			"cannot measure it, so it counts with its last known size of %s: %v", c.Bytes, c.Need.Err)
	}
	c.Pages = c.Size.Cover(c.Bytes)
	return findings
}

// Fallback reports a server that has been left on small pages for lack of huge ones.
func (c *ClusterGoal) Fallback(f Facts) (findings finding.List) {
	runsSmall := c.Server != nil && !c.Server.Huge
	pool, _ := f.Kernel.Pool(c.ConfiguredSize)
	need := pool.Size.Cover(c.Need.Bytes)
	const move = "`pghuge apply` moves it to huge pages."
	switch {
	case !runsSmall || !c.Selected || c.ConfigErr != nil:
	case c.past.Degraded && c.Mode == c.past.DegradedMode():
		findings.Warn(finding.Degraded, c.Name,
			"Free memory or lower shared_buffers. `pghuge restart` then puts it back on huge pages.",
			"it runs on small pages, since its huge pages could not be had at its last start")
	case c.Mode != pgconf.Try || pool.Size == 0:
	case need <= pool.Available():
		findings.Warn(finding.SilentFallback, c.Name, move,
			"it runs on small pages: huge_pages is try, and the pool lacked its %s when it started", pool.Size.Count(need))
	default:
		findings.Warn(finding.SilentFallback, c.Name, move,
			"huge_pages = try fell back to small pages without a word: it needs %s and %d are free",
			pool.Size.Count(need), pool.Available())
	}
	return findings
}

// record is its entry in the next state.
func (c *ClusterGoal) record(bootID string, marginsHold bool) state.Managed {
	entry := state.Managed{
		Known: c.Known(), Identity: c.identity(), PageSize: c.Size, Need: c.Bytes,
		Named: c.named, Degraded: c.Degraded, Running: c.ExpectedUp, Idle: !c.Counted && !c.live(),
		TurnedOff: c.Degraded && c.past.TurnedOff, Supervisor: c.supervisor(),
	}
	switch granted := marginsHold && c.Counted; {
	case c.Recorded && c.unfitted:
		entry.Need = c.past.Need
		entry.Baseline = c.past.Baseline
		entry.Idle = c.past.Idle && entry.Idle
	case c.Recorded && c.Bytes > c.past.BaselineNeed() && !granted:
		entry.Baseline = c.past.BaselineNeed()
	}
	if c.deferred {
		entry.DeferredIn = c.past.DeferredIn
		if c.target {
			entry.DeferredIn = bootID
		}
	}
	return entry
}
