package policies

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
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
func (k *checker) reserved(pageSize size.PageSize) (r reservation) {
	if pages := bootloader.Reserved(cmp.Or(k.Boot.Cmdline, k.Kernel.Cmdline), k.Kernel.DefaultSize)[pageSize]; pages > 0 {
		r = reservation{pages, "the kernel command line"}
	}
	if pageSize != k.Kernel.DefaultSize {
		return r
	}
	var override []kernel.Assignment
	if k.System.Guard {
		content, _ := Guard(k.Kernel, k.Files[SysctlFile].Content)
		override = kernel.ParseAssignments(string(content), "")
	}
	for _, a := range k.Sysctl {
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
func (k *checker) needAtBoot(p *pool, reserved size.Pages) size.Pages {
	need := k.State.Pools[p.Size].OthersHeld
	for _, m := range k.members {
		// A cluster on try takes its pages if it comes first and they are all there.
		if wants := k.wants(m, p); m.Counted && (m.Mode == pgconf.On || wants <= reserved || m.Server.Holds(p.Size) > 0) {
			need += wants
		}
	}
	return need
}

// checkBoot compares what the next boot reserves with what the clusters will ask for.
func (k *checker) checkBoot(p *pool) {
	r := k.reserved(p.Size)
	need := k.needAtBoot(p, r.pages)
	lack := fmt.Sprintf("%s must be there, and %s", p.Size.Count(need), r)
	const fix = "Run `pghuge apply`."
	for _, m := range k.judged {
		if !m.Counted || k.wants(m, p) == 0 || m.Mode != pgconf.On && m.Server.Holds(p.Size) == 0 {
			continue
		}
		refits := k.hooked(m) || k.BootService && m.known && m.Launcher != postgres.ByPatroni
		switch {
		case r.pages < 0:
			k.note(Warning, sysctlConflict, m, fix, "cannot tell what the next boot reserves: %s sets vm.nr_hugepages, and not to a plain number", r.by)
		case r.pages >= p.Size.Cover(k.Kernel.Memory.Total):
			k.note(Blocker, bootWouldFail, m, fix, "the next boot would fail: %s pages of %s, which is all of the %s of RAM", r, p.Size, k.Kernel.Memory.Total)
		case need <= r.pages+k.Overcommit[p.Size]:
		case refits && k.fitsAtBoot(p, need) && r.pages >= k.holdings(p):
			k.note(Info, hookRefits, m, "", "pghuge will grow the pool at the next boot: %s", lack)
		case refits && k.fitsAtBoot(p, need):
			k.note(Warning, notPersisted, m, fix, "the next boot relies on pghuge to grow the pool, and `sysctl --system` may shrink it before: %s", lack)
		case r.by == "" && k.policy.Reserve == reserveNone:
			k.note(Warning, notPersisted, m, "Make sure that something else does.", `cannot vouch for the next boot, as boot.reserve is "none": %s`, lack)
		case m.Mode != pgconf.On || k.degrades(m):
			k.note(Warning, wouldFallBack, m, fix, "after the next boot it would run on small pages: %s", lack)
		default:
			k.note(Blocker, bootWouldFail, m, fix, "it would not start after the next boot: %s", lack)
		}
	}
}

// fitsAtBoot reports whether the policy that the hook follows allows the pool this count while memory is still free.
func (k *checker) fitsAtBoot(p *pool, count size.Pages) bool {
	policy, ram, pools := k.policy, k.Kernel.Memory.Total, p.Size.Times(count)
	if k.State.Options != nil {
		policy = k.State.Options.Policy
	}
	for _, other := range k.pools {
		if other != p {
			pools += other.Size.Times(other.Target)
		}
	}
	return pools*100 <= ram*size.Bytes(policy.MaxMemoryPercent) && ram-pools >= policy.MinFreeMemory
}
