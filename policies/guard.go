package policies

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
)

// The guard runs before /var is mounted, so all that it needs is one comment in our sysctl file.
const (
	guardMark   = "# pghuge-guard:"
	guardFormat = guardMark + " with less than %s of RAM, reserve %d instead\n"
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

// Guard returns what GuardFile must hold to keep a host bootable, given our sysctl file, and says why.
// It is nil while the persisted pool fits.
func Guard(k kernel.Facts, sysctlFile actions.Content) (actions.Content, *Finding) {
	assignments := kernel.ParseAssignments(string(sysctlFile), "")
	if len(assignments) == 0 || k.DefaultSize == 0 {
		return nil, nil
	}
	count := assignments[len(assignments)-1].Pages
	// No host has this many, and the cap keeps the products below from overflowing.
	most := k.DefaultSize.Cover(4096 * size.TB)
	// If someone has removed our comment, the default policy decides.
	pool := k.DefaultSize.Times(min(count, most))
	least, fallback := kernel.Budget{MaxPercent: Default().MaxMemoryPercent}.LeastRAM(pool), size.Pages(0)
	for line := range strings.Lines(string(sysctlFile)) {
		var text string
		var pages size.Pages
		if _, err := fmt.Sscanf(line, guardFormat, &text, &pages); err == nil {
			if recorded, err := size.Parse(text); err == nil {
				// The count may have been raised by hand since.
				least, fallback = max(recorded, pool*100/95), max(min(pages, count, most), 0)
			}
		}
	}
	if k.Memory.Total >= least {
		return nil, nil
	}
	if k.DefaultSize.Times(fallback) > k.Memory.Total/2 {
		fallback = 0
	}
	return override(fallback), &Finding{
		ID: finding.GuardOverride, Severity: Warning,
		Fix: "Give the host its memory back, or lower shared_buffers and run `pghuge apply`.",
		Message: fmt.Sprintf("%d pages of %s need %s of RAM and this host has %s, so this boot reserves %d",
			count, k.DefaultSize, least, k.Memory.Total, fallback),
	}
}

func override(count size.Pages) actions.Content {
	return fmt.Appendf(nil, "# Written by pghuge for this boot: the pool in %s does not fit.\nvm.nr_hugepages = %d\n",
		SysctlFile, count)
}
