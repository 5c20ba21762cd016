package policies

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// reservation is a pool's count after the next boot.
type reservation struct {
	// pages is -1 for a count that is not a plain number.
	pages size.Pages
	// by says what sets it, and is "" if nothing does.
	by string
}

func (r reservation) String() string {
	if r.by == "" {
		return "nothing reserves any at boot"
	}
	return fmt.Sprintf("%s reserves %d", r.by, r.pages)
}

// reserved follows a boot: the kernel's command line, then the last sysctl line, then the guard.
func reserved(f Facts, pageSize size.PageSize) (r reservation) {
	cmdline := cmp.Or(f.Boot.Cmdline, f.Kernel.Cmdline)
	if pages := bootloader.Reserved(cmdline, f.Kernel.DefaultSize)[pageSize]; pages > 0 {
		r = reservation{pages, "the kernel command line"}
	}
	if pageSize != f.Kernel.DefaultSize {
		return r
	}
	var override []kernel.Assignment
	if f.System.Guard {
		content, _ := Guard(f.Kernel, f.Files[SysctlFile].Content)
		override = kernel.ParseAssignments(string(content), "")
	}
	for _, a := range f.Sysctl {
		switch {
		case strings.HasPrefix(a.Path, "/run/"): // gone with this boot
		case a.ByHand:
		case a.Path == SysctlFile && len(override) > 0:
			r = reservation{override[0].Pages, "the guard, for lack of RAM,"}
		default:
			r = reservation{a.Pages, fmt.Sprintf("%s:%d", a.Path, a.Line)}
		}
	}
	return r
}

// needAtBoot is the count with which every cluster on `on` gets its pages, in whatever order they start.
func needAtBoot(clusters []*cluster, p *pool, reserved size.Pages) (need size.Pages) {
	for _, c := range clusters {
		// A cluster on try takes its pages if it comes first and they are all there.
		if wants := c.wants(p); c.Counted && (c.Mode == pgconf.On || wants <= reserved || c.Server.Holds(p.Size) > 0) {
			need += wants
		}
	}
	return need
}

// checkBoot compares what the next boot reserves with what the clusters will ask for.
func checkBoot(f Facts, g goal, judged []*cluster, pools pools, p *pool) (findings finding.List) {
	r, ram := reserved(f, p.Size), f.Kernel.Memory.Total
	need := f.State.Pools[p.Size].OthersHeld + needAtBoot(g.clusters, p, r.pages)
	lack := fmt.Sprintf("%s must be there, and %s", p.Size.Count(need), r)

	// At boot all other memory is free, and the hook follows the policy of the last apply.
	hooksPolicy, inPools := g.policy, p.Size.Times(need-p.Target)
	if f.State.Options != nil {
		hooksPolicy = f.State.Options.Policy
	}
	for _, each := range pools {
		inPools += each.Size.Times(each.Target)
	}
	fits := hooksPolicy.budget().LeastRAM(inPools) <= ram

	const fix = "Run `pghuge apply`."
	for _, c := range judged {
		refits := fits && (c.hooked || f.Safeguards.BootService && c.known && !c.Abilities().WritesSettings)
		switch {
		case !c.Counted || c.wants(p) == 0 || c.Mode != pgconf.On && c.Server.Holds(p.Size) == 0:
		case r.pages < 0:
			findings.Warn(finding.SysctlConflict, c.Name, fix,
				"cannot tell what the next boot reserves: %s sets vm.nr_hugepages, and not to a plain number", r.by)
		case r.pages >= p.Size.Cover(ram):
			findings.Block(finding.BootWouldFail, c.Name, fix,
				"the next boot would fail: %s pages of %s, which is all of the %s of RAM", r, p.Size, ram)
		case need <= r.pages+f.Safeguards.Overcommit[p.Size]:
		case refits && r.pages >= holdings(g.clusters, p.Size):
			findings.Note(finding.HookRefits, c.Name, "", "pghuge will grow the pool at the next boot: %s", lack)
		case refits:
			findings.Warn(finding.NotPersisted, c.Name, fix,
				"the next boot relies on pghuge to grow the pool, and `sysctl --system` may shrink it before: %s", lack)
		case r.by == "" && g.policy.Reserve == reserveNone:
			findings.Warn(finding.NotPersisted, c.Name, "Make sure that something else does.",
				`cannot vouch for the next boot, as boot.reserve is "none": %s`, lack)
		case c.fallsBack(f):
			findings.Warn(finding.WouldFallBack, c.Name, fix, "after the next boot it would run on small pages: %s", lack)
		default:
			findings.Block(finding.BootWouldFail, c.Name, fix, "it would not start after the next boot: %s", lack)
		}
	}
	return findings
}
