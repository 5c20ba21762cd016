package policies

import (
	"sort"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// The automatic allowance is a share of the need of the clusters without a start hook, and for a small one this much.
const (
	onDemandShare = 10
	leastOnDemand = 64 * size.MB
)

// Older kernels add no pages of this size on demand, and newer ones seldom find any.
const gigantic = size.PageSize(size.GB)

// planOnDemand lets the kernel add pages to the default pool at a start that no hook sees, and records that in next.
// It lowers no value that someone else has set.
func planOnDemand(f Facts, g goal, pools sizing.Pools, restarts restarts, next *state.State) (steps []actions.Step, findings finding.List) {
	pageSize := f.Kernel.DefaultSize
	live := f.Safeguards.Overcommit[pageSize]
	if f.Kernel.ReadOnly {
		next.OnDemand = f.State.OnDemand
		return nil, nil
	}
	record := state.OnDemand{PageSize: pageSize, Wanted: wantedOnDemand(f, g), Found: live}
	if ours := f.State.OnDemand.Ours(pageSize); ours > 0 && live <= ours {
		record.Found = f.State.OnDemand.Found
	}
	record.Allowed = allowedOnDemand(f, g, pools, restarts, record.Wanted)
	if record.Allowed < record.Wanted && !g.policy.OnDemand.Auto {
		findings.Warn(finding.OnDemand, "", "Lower pool.on_demand, or add memory.",
			"pool.on_demand asks for %s, and the limits on memory leave room for %d", pageSize.Count(record.Wanted), record.Allowed)
	}
	if record.Allowed > max(record.Found, f.othersOnDemand()) {
		record.Pages = record.Allowed
	}
	next.OnDemand = nil
	if record.Wanted > 0 {
		next.OnDemand = &record
	}
	return setOnDemand(f, max(record.Pages, record.Found)), findings
}

func setOnDemand(f Facts, pages size.Pages) []actions.Step {
	pageSize := f.Kernel.DefaultSize
	if live := f.Safeguards.Overcommit[pageSize]; live != pages {
		return []actions.Step{&actions.OnDemand{Size: pageSize, Before: live, After: pages}}
	}
	return nil
}

// revertOnDemand is for the undo of a failed run, which returns to the value that this run has found.
func revertOnDemand(f Facts, past []actions.Past) []actions.Step {
	for _, p := range past {
		if step, is := p.Step.(*actions.OnDemand); is && f.Safeguards.Overcommit[step.Size] == step.After {
			return setOnDemand(f, step.Before)
		}
	}
	return nil
}

// wantedOnDemand is for the default size alone, the only one that has a sysctl.
func wantedOnDemand(f Facts, g goal) size.Pages {
	pageSize := f.Kernel.DefaultSize
	var need size.Bytes
	for _, c := range g.clusters {
		hooked := c.Hooked || c.target && c.getsHook(f.System)
		if c.Managed && !hooked {
			need += pageSize.Times(c.Needs(pageSize))
		}
	}
	policy := g.policy.OnDemand
	earlier := f.State.OnDemand
	switch {
	case pageSize >= gigantic, need == 0 && len(g.unseen) == 0:
		return 0
	case need > 0 && policy.Auto:
		return pageSize.Cover(max(need/onDemandShare, leastOnDemand))
	case need > 0 && policy.Size != nil:
		return pageSize.Cover(*policy.Size)
	case earlier != nil && earlier.PageSize == pageSize:
		return earlier.Wanted
	}
	return 0
}

// allowedOnDemand is as much as the policy's limits would let the pool grow by. What is available changes all the time,
// so that counts only when the wish changes.
func allowedOnDemand(f Facts, g goal, pools sizing.Pools, restarts restarts, wanted size.Pages) size.Pages {
	pageSize := f.Kernel.DefaultSize
	limits := g.budget()
	after, _ := fit(f, g, pools, restarts)
	earlier := f.State.OnDemand
	unchanged := earlier != nil && earlier.PageSize == pageSize && earlier.Wanted == wanted
	if unchanged {
		wanted = earlier.Allowed
	}
	return size.Pages(sort.Search(int(wanted), func(pages int) bool {
		more := pageSize.Times(size.Pages(pages + 1))
		fitsNow := limits.AllowsTaking(more, after.Available) && limits.AllowsCommit(f.Kernel.Memory, after.Committed, after.Growth+more)
		return limits.LeastRAM(after.InPools+more) > after.RAM || !unchanged && !fitsNow
	}))
}

func (f Facts) isOurOnDemand(line kernel.Assignment) bool {
	return line.Path == GuardFile || line.Path == SysctlFile && line.Pages == readOnDemand(f.Files[SysctlFile].Content).pages
}

// othersOnDemand is what other people's lines would allow after a boot.
func (f Facts) othersOnDemand() (pages size.Pages) {
	for _, line := range f.Safeguards.OvercommitLines {
		if !f.isOurOnDemand(line) {
			pages = line.Pages
		}
	}
	return pages
}

// OnDemandAtBoot is how many pages the kernel may add to a pool after the next boot.
func (f Facts) OnDemandAtBoot(pageSize size.PageSize) (pages size.Pages) {
	if f.State.OnDemand.Ours(pageSize) == 0 {
		pages = f.Safeguards.Overcommit[pageSize] // whatever has set it will do so again
	}
	if pageSize != f.Kernel.DefaultSize {
		return pages
	}
	override, _ := Guard(f.Kernel, f.Files[SysctlFile].Content)
	if f.System.Guard && kernel.ParseOvercommit(string(override)) != nil {
		return 0
	}
	for _, line := range f.Safeguards.OvercommitLines {
		if !strings.HasPrefix(line.Path, "/run/") {
			pages = max(line.Pages, 0)
		}
	}
	return pages
}
