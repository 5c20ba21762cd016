package policies

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// The guard runs before /var is mounted, so all that it needs is in comments of our sysctl file.
const (
	guardMark   = "# pghuge-guard:"
	guardFormat = guardMark + " with less than %s of RAM, reserve %d instead\n"
	// onDemandFormat is both of our lines about the pages on demand.
	onDemandFormat = guardMark + " with less than %s of RAM, add none on demand\n" + kernel.OvercommitKey + " = %d\n"
	sizeFormat     = guardMark + " the count is of %s pages\n"
)

// guardLine records the smallest RAM in which the policy allows the pools, and the count for a host with less.
func guardLine(ram size.Bytes, policy config.Policy, pools sizing.Pools, p *sizing.Pool) string {
	return fmt.Sprintf(guardFormat, guardThreshold(ram, policy, pools, 0).Exact(), min(p.Kept, p.First.OthersHeld))
}

// onDemandLines persist the pages on demand. They have a threshold of their own, so that they never cost a host its pool.
func onDemandLines(f Facts, policy config.Policy, pools sizing.Pools, next state.State) string {
	pages := next.OnDemand.Ours(f.Kernel.DefaultSize)
	if pages == 0 {
		return ""
	}
	least := guardThreshold(f.Kernel.Memory.Total, policy, pools, f.Kernel.DefaultSize.Times(pages))
	return fmt.Sprintf(onDemandFormat, least.Exact(), pages)
}

func guardThreshold(ram size.Bytes, policy config.Policy, pools sizing.Pools, more size.Bytes) size.Bytes {
	inPools := more
	for _, p := range pools {
		if p.InUse {
			inPools += p.Size.Times(p.Target)
		}
	}
	const step = 64 * size.MB
	// The same machine must never trip the guard, though a new kernel may count its RAM a little lower.
	return min(policy.Budget().LeastRAM(inPools)/step*step+step, ram*95/100/step*step)
}

// onDemandRecord is what our sysctl file says of the pages on demand. It is zero if it says nothing.
type onDemandRecord struct {
	least size.Bytes
	pages size.Pages
	// line is the one that sets them.
	line string
}

func readOnDemand(sysctlFile actions.Content) onDemandRecord {
	previous := ""
	for line := range strings.Lines(string(sysctlFile)) {
		var text string
		record := onDemandRecord{line: line}
		if _, err := fmt.Sscanf(previous+line, onDemandFormat, &text, &record.pages); err == nil {
			record.least, _ = size.Parse(text)
			return record
		}
		previous = line
	}
	return onDemandRecord{}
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
				p.least = recorded
				p.fallback = pages
			}
		} else if _, err := fmt.Sscanf(line, sizeFormat, &text); err == nil {
			if recorded, err := config.ParsePageSize(text); err == nil && recorded != 0 {
				p.pageSize = recorded
			}
		}
	}
	// No host has this many, and the cap keeps products from overflowing.
	p.count = min(assignments[len(assignments)-1].Pages, p.pageSize.Cover(4096*size.TB))
	p.fallback = max(min(p.fallback, p.count), 0)
	return p, true
}

// leastRAM is the smallest host that may have the persisted pool, in pages of its kernel's default size.
func (p sysctlRecord) leastRAM(defaultSize size.PageSize) size.Bytes {
	pool := defaultSize.Times(defaultSize.Cover(p.pageSize.Times(p.count)))
	if p.least == 0 { // without our comment, the default policy decides
		return kernel.Budget{MaxPercent: config.Default().MaxMemoryPercent}.LeastRAM(pool)
	}
	// The count may have been raised by hand since.
	return max(p.least, pool*100/kernel.MostPercent)
}

// Guard returns what GuardFile must hold to keep a host bootable, given our sysctl file, and says why.
// It is nil while the persisted pool fits, and counts pages of this kernel's default size.
func Guard(k kernel.Facts, sysctlFile actions.Content) (actions.Content, *finding.Finding) {
	content, why := guardCount(k, sysctlFile)
	onDemand := readOnDemand(sysctlFile)
	if why == nil && k.Memory.Total < onDemand.least {
		content = actions.Content(overrideHeader)
		why = &finding.Finding{
			ID: finding.GuardOverride, Severity: finding.Warning, Fix: "Give the host its memory back, or run `pghuge apply --managed`.",
			Message: fmt.Sprintf("%d more pages on demand need %s of RAM and this host has %s, so this boot allows none",
				onDemand.pages, onDemand.least, k.Memory.Total),
		}
	}
	if why != nil && onDemand.pages > 0 {
		content = fmt.Appendf(content, "%s = 0\n", kernel.OvercommitKey)
	}
	return content, why
}

func guardCount(k kernel.Facts, sysctlFile actions.Content) (actions.Content, *finding.Finding) {
	p, found := readRecord(sysctlFile, k.DefaultSize)
	if !found {
		return nil, nil
	}
	count := k.DefaultSize.Cover(p.pageSize.Times(p.count))
	fallback := k.DefaultSize.Cover(p.pageSize.Times(p.fallback))
	least := p.leastRAM(k.DefaultSize)
	why := &finding.Finding{ID: finding.GuardOverride, Severity: finding.Warning}
	switch {
	case k.Memory.Total < least:
		if k.DefaultSize.Times(fallback) > k.Memory.Total/2 {
			fallback = 0
		}
		why.Message = fmt.Sprintf("%d pages of %s need %s of RAM and this host has %s, so this boot reserves %d",
			count, k.DefaultSize, least, k.Memory.Total, fallback)
		why.Fix = "`pghuge rescue` starts a server that stays down, on small pages. " +
			"For huge pages, give the host its memory back, or lower shared_buffers: `pghuge check` says how far."
		return override(fallback), why
	case p.pageSize != k.DefaultSize:
		why.Message = fmt.Sprintf("the persisted pool is %s and this kernel's default size is %s, so this boot reserves %d",
			p.pageSize.Count(p.count), k.DefaultSize, count)
		why.Fix = "Run `pghuge apply`, unless a start hook has refitted the pool by now."
		return override(count), why
	}
	return nil, nil
}

// converted is the page size of the pool that has its pages from our count for another kernel's default size, or 0.
func (f Facts) converted() size.PageSize {
	record, found := readRecord(f.Files[SysctlFile].Content, f.Kernel.DefaultSize)
	if found && record.pageSize != f.Kernel.DefaultSize {
		return f.Kernel.DefaultSize
	}
	return 0
}

const overrideHeader = "# Written by pghuge: until the next boot, this beats the count in " + SysctlFile + ".\n"

func override(count size.Pages) actions.Content {
	return fmt.Appendf(nil, "%svm.nr_hugepages = %d\n", overrideHeader, count)
}

// WithoutPageSize is our sysctl file without the comment that names the page size.
func WithoutPageSize(sysctlFile actions.Content) actions.Content {
	if sysctlFile == nil {
		return nil
	}
	mark, _, _ := strings.Cut(sizeFormat, "%s")
	kept := actions.Content{}
	for line := range strings.Lines(string(sysctlFile)) {
		if !strings.HasPrefix(line, mark) {
			kept = append(kept, line...)
		}
	}
	return kept
}
