package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/size"
)

// route is how a pool that is in use comes back at boot.
func (d *decider) route(p *pool) Reserve {
	switch reserve := d.policy.Reserve; {
	case !p.inUse:
		return reserveNone
	case reserve == reserveAuto && p.Size == d.Kernel.DefaultSize:
		return reserveSysctl
	case reserve == reserveAuto:
		return reserveCmdline
	default:
		return reserve
	}
}

// mayWaitForBoot reports whether a pool that cannot grow now is left for a reboot without being asked.
func (d *decider) mayWaitForBoot(p *pool) bool {
	return p.Size > d.Kernel.DefaultSize && d.route(p) == reserveCmdline && d.Boot.Loader != bootloader.Unknown
}

// WaitsForBoot reports whether the plan has said that pages of this size come with a reboot if the kernel has none now.
func (d Decision) WaitsForBoot(pageSize size.PageSize) bool {
	return slices.ContainsFunc(d.Pools, func(p PoolPlan) bool { return p.Size == pageSize && p.MayWait })
}

// persist plans what makes the pools come back at boot. The steps that give a
// reservation up come apart, since they must wait until no setting relies on it.
func (d *decider) persist() (add, release []actions.Step) {
	counts := bootloader.Counts{}
	for _, p := range d.pools {
		p.MayWait = d.mayWaitForBoot(p)
		unreachable := Warning
		if p.Deferred {
			unreachable = Blocker
		}
		switch route := d.route(p); {
		case !p.inUse:
		case route == reserveNone:
			d.note(unreachable, notPersisted, nil, "Reserve them at boot by other means, or remove boot.reserve from the policy.",
				`boot.reserve is "none", so pghuge does not bring the %s back after a reboot`, p.Size.Count(p.Target))
		case route == reserveSysctl && p.Size != d.Kernel.DefaultSize:
			d.note(Blocker, notPersisted, nil, `Set boot.reserve to "auto" or "cmdline".`,
				"vm.nr_hugepages counts only %s pages, so sysctl cannot reserve %s ones", d.Kernel.DefaultSize, p.Size)
		case route == reserveSysctl:
		case d.Boot.Loader != bootloader.Unknown:
			counts[p.Size] = p.Target
		case bootloader.Reserved(d.Kernel.Cmdline, d.Kernel.DefaultSize)[p.Size] < p.Target:
			d.note(Warning, notPersisted, nil, "Add to the kernel command line yourself: "+bootloader.Arguments(bootloader.Counts{p.Size: p.Target}),
				"the %s pool will not come back after a reboot: %s", p.Size, d.Boot.Why)
		}
	}

	if steps := d.bootArgs(counts); len(counts) > 0 {
		add = steps
	} else {
		release = steps
	}
	p := d.pool(d.Kernel.DefaultSize)
	switch route := d.route(p); {
	case route == reserveSysctl:
		add = slices.Concat(add, d.sysctl(p), d.disableRivals(p, false))
		d.vetSysctl()
	case counts[p.Size] > 0:
		add = slices.Concat(add, d.dropSysctl(), d.disableRivals(p, true))
	case d.policy.Reserve != reserveNone || d.State.Options != nil && d.State.Options.Policy.Reserve != reserveNone:
		if p.Managed {
			release = slices.Concat(release, d.dropSysctl(), d.enableRivals())
		}
	}
	return add, release
}

// bootArgs plans the change that leaves the kernel command line with these counts of ours.
func (d *decider) bootArgs(counts bootloader.Counts) []actions.Step {
	change, origin, err := d.Boot.Plan(counts, d.State.BootOrigin)
	if err != nil {
		d.note(Blocker, bootLoader, nil, "Correct that, or set boot.reserve to \"none\" and edit the kernel command line yourself.", "%v", err)
		return nil
	}
	d.out.State.BootArgs, d.out.State.BootOrigin = counts, origin
	if change == nil {
		return nil
	}
	for _, pageSize := range slices.Sorted(maps.Keys(counts)) {
		if d.State.BootArgs[pageSize] < counts[pageSize] {
			d.note(Warning, cmdlineRisk, nil, "Roll back before you give the host less memory; docs/booting.md has the way back in.",
				"the kernel takes %s for %s pages before any program runs, so a host with too little RAM for that may not boot",
				pageSize.Times(counts[pageSize]), pageSize)
		}
	}
	return []actions.Step{&actions.BootArgs{Change: *change}}
}
