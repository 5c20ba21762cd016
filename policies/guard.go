package policies

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
)

// The guard runs before /var is mounted, so all that it needs is in comments of our sysctl file.
const (
	guardMark   = "# pghuge-guard:"
	guardFormat = guardMark + " with less than %s of RAM, reserve %d instead\n"
	sizeFormat  = guardMark + " the count is of %s pages\n"
)

// guardLine records the smallest RAM in which the policy allows the pools, and the count for a host with less.
func guardLine(ram size.Bytes, policy Policy, pools pools, p *pool) string {
	var inPools size.Bytes
	for _, other := range pools {
		if other.inUse {
			inPools += other.Size.Times(other.Target)
		}
	}
	const step = 64 * size.MB
	// The same machine must never trip the guard, though a new kernel may count its RAM a little lower.
	least := min(policy.budget().LeastRAM(inPools)/step*step+step, ram*95/100/step*step)
	return fmt.Sprintf(guardFormat, least.Exact(), min(p.kept, p.first.OthersHeld))
}

// sysctlRecord is what our sysctl file says.
type sysctlRecord struct {
	pageSize        size.PageSize
	count, fallback size.Pages
	// least is the smallest RAM for the count, and 0 if someone has removed our comment.
	least size.Bytes
}

func readRecord(sysctlFile actions.Content, defaultSize size.PageSize) (p sysctlRecord, found bool) {
	assignments := kernel.ParseAssignments(string(sysctlFile), "")
	if len(assignments) == 0 || defaultSize == 0 {
		return p, false
	}
	p.pageSize = defaultSize
	for line := range strings.Lines(string(sysctlFile)) {
		var text string
		var pages size.Pages
		if _, err := fmt.Sscanf(line, guardFormat, &text, &pages); err == nil {
			if recorded, err := size.Parse(text); err == nil {
				p.least, p.fallback = recorded, pages
			}
		} else if _, err := fmt.Sscanf(line, sizeFormat, &text); err == nil {
			if recorded, err := ParsePageSize(text); err == nil && recorded != 0 {
				p.pageSize = recorded
			}
		}
	}
	// No host has this many, and the cap keeps products from overflowing.
	p.count = min(assignments[len(assignments)-1].Pages, p.pageSize.Cover(4096*size.TB))
	p.fallback = max(min(p.fallback, p.count), 0)
	return p, true
}

// Guard returns what GuardFile must hold to keep a host bootable, given our sysctl file, and says why.
// It is nil while the persisted pool fits, and counts pages of this kernel's default size.
func Guard(k kernel.Facts, sysctlFile actions.Content) (actions.Content, *Finding) {
	p, found := readRecord(sysctlFile, k.DefaultSize)
	if !found {
		return nil, nil
	}
	count, fallback := k.DefaultSize.Cover(p.pageSize.Times(p.count)), k.DefaultSize.Cover(p.pageSize.Times(p.fallback))
	// The count may have been raised by hand since. Without our comment, the default policy decides.
	pool := k.DefaultSize.Times(count)
	least := max(p.least, pool*100/95)
	if p.least == 0 {
		least = kernel.Budget{MaxPercent: Default().MaxMemoryPercent}.LeastRAM(pool)
	}
	why := &Finding{ID: finding.GuardOverride, Severity: Warning}
	switch {
	case k.Memory.Total < least:
		if k.DefaultSize.Times(fallback) > k.Memory.Total/2 {
			fallback = 0
		}
		why.Message = fmt.Sprintf("%d pages of %s need %s of RAM and this host has %s, so this boot reserves %d",
			count, k.DefaultSize, least, k.Memory.Total, fallback)
		why.Fix = "Give the host its memory back, or lower shared_buffers: pghuge's check says how far."
		return override(fallback), why
	case p.pageSize != k.DefaultSize:
		why.Message = fmt.Sprintf("the persisted pool is %s and this kernel's default size is %s, so this boot reserves %d",
			p.pageSize.Count(p.count), k.DefaultSize, count)
		why.Fix = "Run `pghuge apply`, unless a start hook has refitted the pool by now."
		return override(count), why
	}
	return nil, nil
}

// converted reports whether a pool has its pages from our count for another kernel's default size.
func (f Facts) converted(pageSize size.PageSize) bool {
	p, found := readRecord(f.Files[SysctlFile].Content, f.Kernel.DefaultSize)
	return found && pageSize == f.Kernel.DefaultSize && p.pageSize != pageSize
}

func override(count size.Pages) actions.Content {
	return fmt.Appendf(nil, "# Written by pghuge: until the next boot, this beats the count in %s.\nvm.nr_hugepages = %d\n",
		SysctlFile, count)
}
