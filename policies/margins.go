package policies

import (
	"slices"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// The policy's margins decide what a server may grow to. They do not keep down one that needs about what it had:
// for that, only the memory that is really there counts.

// about is the most that counts as about the size that a server had.
func about(had size.Bytes) size.Bytes { return had + max(had/20, 8*size.MB) }

// NeedsAboutWhatItHad is false on a host that has lost RAM, where the pages that a server had may be all that there is.
func (c *ClusterGoal) NeedsAboutWhatItHad(f Facts) bool {
	return c.Recorded && c.Bytes <= about(c.past.BaselineNeed()) && !f.lostRAM()
}

// lostRAM reports whether the host has become too small for the pools that it had.
func (f Facts) lostRAM() bool {
	if record, found := readRecord(f.Files[SysctlFile].Content, f.Kernel.DefaultSize); found {
		return f.Kernel.Memory.Total < record.leastRAM(f.Kernel.DefaultSize)
	}
	var had size.Bytes
	for _, m := range f.State.Clusters {
		if !m.Idle {
			had += m.BaselineNeed()
		}
	}
	return f.State.Options == nil || f.Kernel.Memory.Total < f.State.Options.Policy.Budget().LeastRAM(had)
}

// bootWaivesMargins reports whether `pghuge boot`, which stands in for a start hook, goes by the real limits alone.
// It grows the pools for every cluster, so none of them, and not the policy, may ask for anything new.
func bootWaivesMargins(f Facts, g goal) bool {
	if !g.request.Scope.KeepServices || f.State.Options == nil || g.policy.AsksMoreThan(f.State.Options.Policy) {
		return false
	}
	return !slices.ContainsFunc(g.clusters, func(c *ClusterGoal) bool {
		lacks := c.Needs(c.Size) > c.Server.Holds(c.Size)+c.Margin()
		runsSmall := c.Server != nil && !c.Server.Huge
		insists := c.Mode == pgconf.On && c.Size == c.past.PageSize && !runsSmall
		excused := insists && c.NeedsAboutWhatItHad(f)
		return lacks && !excused
	})
}
