package check

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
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

// reserved follows a boot: the kernel's command line, then the sysctl files with the guard's override, and tuned.
func reserved(f policies.Facts, pageSize size.PageSize) (r reservation) {
	cmdline := cmp.Or(f.Boot.Cmdline, f.Kernel.Cmdline)
	if pages := bootloader.Reserved(cmdline, f.Kernel.DefaultSize)[pageSize]; pages > 0 {
		r = reservation{pages, "the kernel command line"}
	} else if bootloader.SkippedForCMA(cmdline, pageSize, f.Kernel.DefaultSize) {
		r.by = "the kernel command line, which has hugetlb_cma=,"
	}
	var override []kernel.Assignment
	if f.System.Guard {
		content, _ := policies.Guard(f.Kernel, f.Files[policies.SysctlFile].Content)
		override = kernel.ParseAssignments(string(content), "")
	}
	pool, _ := f.Kernel.Pool(pageSize)
	var onNodes policies.Layout // nil while the kernel's even spread holds
	for _, a := range f.Sysctl {
		next := reservation{a.Pages, fmt.Sprintf("%s:%d", a.Path, a.Line)}
		neverWins := a.ByHand || a.Shadowed || a.Stage == kernel.Initramfs
		buildsOnEarlier := a.AtLeast || a.AtMost || a.Node != nil
		floorHolds := a.AtLeast && a.Pages <= r.pages
		ceilingHolds := a.AtMost && a.Pages >= r.pages
		switch {
		case a.PageSize(f.Kernel) != pageSize || neverWins:
		case strings.HasPrefix(a.Path, "/run/"): // gone with this boot
		case a.Path == policies.SysctlFile && len(override) > 0:
			r = reservation{override[0].Pages, "the guard, for lack of RAM,"}
			onNodes = nil
		case a.Pages < 0:
			r = next
		case r.pages < 0 && buildsOnEarlier:
		case floorHolds || ceilingHolds:
		case a.Node != nil:
			if onNodes == nil {
				onNodes = policies.Spread(r.pages, policies.NodesOf(pool.Layout()))
			}
			onNodes[*a.Node] = a.Pages
			r = reservation{by: next.by}
			for _, pages := range onNodes {
				r.pages += pages
			}
		default:
			r = next
			onNodes = nil
		}
	}
	return r
}

// unsureOfBoot warns of what may keep our count on the kernel command line from holding, and cannot be seen.
func unsureOfBoot(f policies.Facts, p *sizing.Pool) (findings finding.List) {
	if f.State.BootArgs[p.Size] == 0 {
		return nil
	}
	if f.Boot.Loader == bootloader.Unknown {
		findings.Warn(finding.BootLoader, "", "Correct that, or compare the boot entries with /proc/cmdline yourself.",
			"cannot read the boot entries, so the next boot is judged by this one's command line: %s", f.Boot.Why)
	}
	for _, a := range f.Sysctl {
		if a.Stage == kernel.Initramfs && a.PageSize(f.Kernel) == p.Size {
			findings = append(findings, policies.InitramfsRival(a, true, true)...)
		}
	}
	return findings
}

// needAtBoot is the count with which every cluster on `on` gets its pages, in whatever order they start.
func needAtBoot(clusters []*policies.ClusterGoal, p *sizing.Pool, reserved size.Pages) (need size.Pages) {
	for _, c := range clusters {
		// A cluster on try takes its pages if it comes first and they are all there.
		pages := wants(c, p)
		takes := c.Mode == pgconf.On || pages <= reserved || c.Server.Holds(p.Size) > 0
		if c.Counted && takes {
			need += pages
		}
	}
	return need
}

// checkBoot compares what the next boot reserves with what the clusters will ask for.
func checkBoot(f policies.Facts, policy config.Policy, standing policies.Standing, p *sizing.Pool, remedy remedy) (findings finding.List) {
	r := reserved(f, p.Size)
	ram := f.Kernel.Memory.Total
	need := f.State.Pools[p.Size].OthersHeld + needAtBoot(standing.Clusters, p, r.pages)
	lack := fmt.Sprintf("%s must be there, and %s", p.Size.Count(need), r)

	// At boot all other memory is free, and the hook follows the policy of the last apply.
	hooksPolicy := policy
	inPools := p.Size.Times(need - p.Target)
	if f.State.Options != nil {
		hooksPolicy = f.State.Options.Policy
	}
	for _, each := range standing.Pools {
		inPools += each.Size.Times(each.Target)
	}
	fits := func(c *policies.ClusterGoal) bool {
		limits := hooksPolicy.Budget()
		if c.NeedsAboutWhatItHad(f) {
			limits = limits.Waived(p.Size.Times(need - r.pages))
		}
		return limits.LeastRAM(inPools) <= ram
	}

	findings = unsureOfBoot(f, p)
	for _, c := range standing.Judged {
		fix := func() string { return remedy.boot(c, p.Size) }
		byBootService := f.Safeguards.BootService && c.Recorded && !launchers.Abilities(c.Cluster).WritesSettings
		refits := fits(c) && (c.Hooked || byBootService)
		hasNoneToLose := c.Mode != pgconf.On && c.Server.Holds(p.Size) == 0
		switch {
		case !c.Counted || wants(c, p) == 0 || hasNoneToLose:
		case r.pages < 0:
			findings.Warn(finding.SysctlConflict, c.Name, fix(),
				"cannot tell what the next boot reserves: %s sets the count, and not to a plain number", r.by)
		case r.pages >= p.Size.Cover(ram):
			findings.Block(finding.BootWouldFail, c.Name, fix(),
				"the next boot would fail: %s pages of %s, which is all of the %s of RAM", r, p.Size, ram)
		case need <= r.pages:
		case refits && r.pages >= policies.Holdings(standing.Clusters, p.Size):
			findings.Note(finding.HookRefits, c.Name, "", "pghuge will grow the pool at the next boot: %s", lack)
		case refits:
			findings.Warn(finding.NotPersisted, c.Name, fix(),
				"the next boot relies on pghuge to grow the pool, and `sysctl --system` may shrink it before: %s", lack)
		case need <= r.pages+f.OnDemandAtBoot(p.Size):
			findings.Warn(finding.OnDemand, c.Name, fix(), "its start after the next boot %s: %s", reliesOnDemand(need-r.pages), lack)
		case r.by == "" && policy.Reserve == config.ReserveNone:
			findings.Warn(finding.NotPersisted, c.Name, "Make sure that something else does.",
				`cannot vouch for the next boot, as boot.reserve is "none": %s`, lack)
		case fallsBack(f, c):
			findings.Warn(finding.WouldFallBack, c.Name, fix(), "after the next boot it would run on small pages: %s", lack)
		default:
			findings.Block(finding.BootWouldFail, c.Name, fix(), "it would not start after the next boot: %s", lack)
		}
	}
	return findings
}
