package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// route is how a pool comes back at boot.
func route(f Facts, policy config.Policy, p *sizing.Pool) config.Reserve {
	switch {
	case !p.InUse:
		return config.ReserveNone
	case policy.Reserve != config.ReserveAuto:
		return policy.Reserve
	case p.Size == f.Kernel.DefaultSize:
		return config.ReserveSysctl
	}
	return config.ReserveCmdline
}

// mayWaitForBoot reports whether a pool that cannot grow now is left for a reboot without being asked.
func mayWaitForBoot(f Facts, policy config.Policy, p *sizing.Pool) bool {
	return p.Size > f.Kernel.DefaultSize && route(f, policy, p) == config.ReserveCmdline && f.Boot.Loader != bootloader.Unknown
}

// persistPools plans what makes the pools come back at boot, and records it in next. The
// steps that give a reservation up come apart, since they must wait until no setting relies on it.
func persistPools(f Facts, g goal, pools sizing.Pools, files *fileEditor, next *state.State) (add, release []actions.Step) {
	policy := g.policy
	counts, findings := cmdlineCounts(f, g, pools)
	files.findings = append(files.findings, findings...)
	if steps := files.bootArgs(f, g, counts, next); len(counts) > 0 {
		add = steps
	} else {
		release = steps
	}
	reserved := policy.Reserve != config.ReserveNone || f.State.Options != nil && f.State.Options.Policy.Reserve != config.ReserveNone
	rivals := files.disableRivals(f, policy, pools, counts, next)
	switch p := pools.Of(f.Kernel.DefaultSize); {
	case route(f, policy, p) == config.ReserveSysctl:
		add = append(add, files.persistCount(f, g, pools, *next)...)
		files.findings = append(files.findings, sysctlRisks(f.System)...)
	case counts[p.Size] > 0:
		add = append(add, files.sysctl(onDemandLines(f, policy, pools, *next))...)
	case reserved && p.Managed:
		release = append(release, files.releaseSysctl(next)...)
	}
	return append(add, rivals...), release
}

// cmdlineCounts is the pools that go on the kernel command line. It reports those that nothing brings back.
func cmdlineCounts(f Facts, g goal, pools sizing.Pools) (counts bootloader.Counts, findings finding.List) {
	counts = bootloader.Counts{}
	for _, p := range pools {
		switch route := route(f, g.policy, p); {
		case !p.InUse || route == config.ReserveSysctl && p.Size == f.Kernel.DefaultSize:
		case route == config.ReserveNone:
			severity := finding.Warning
			if p.Deferred {
				severity = finding.Blocker
			}
			findings.Add(severity, finding.NotPersisted, "",
				"Remove boot.reserve from the policy, and apply again. Or reserve "+p.Size.Count(p.Target)+
					" at boot by other means, and reboot.",
				`boot.reserve is "none", so pghuge does not bring the %s back after a reboot`, p.Size.Count(p.Target))
		case route == config.ReserveSysctl:
			findings.Block(finding.NotPersisted, "", `Set boot.reserve to "auto" or "cmdline".`,
				"vm.nr_hugepages counts only %s pages, so sysctl cannot reserve %s ones", f.Kernel.DefaultSize, p.Size)
		case f.Boot.Loader != bootloader.Unknown:
			counts[p.Size] = p.Target
		case bootloader.Reserved(f.Kernel.Cmdline, f.Kernel.DefaultSize)[p.Size] < p.Target:
			findings = append(findings, unknownLoader(f, g, p)...)
		}
	}
	return counts, findings
}

// unknownLoader is for a pool that only kernel arguments could bring back, where pghuge cannot write any.
func unknownLoader(f Facts, g goal, p *sizing.Pool) (findings finding.List) {
	arguments := bootloader.Arguments(bootloader.Counts{p.Size: p.Target})
	findings.Warn(finding.NotPersisted, "", "Add "+arguments+" to the kernel command line, and reboot.",
		"the %s pool will not come back after a reboot: %s", p.Size, f.Boot.Why)
	for _, c := range g.clusters {
		refitted := c.getsHook(f.System) || f.Safeguards.BootService
		alreadyOn := c.Mode == pgconf.On && c.Size == c.ConfiguredSize
		getsOn := c.target && c.Size == p.Size && c.MayEdit(g.policy)
		if getsOn && !refitted && !alreadyOn {
			findings.Block(finding.NotPersisted, c.Name,
				"Add "+arguments+" to the kernel command line, reboot, and apply again. Or leave the page size and "+
					"boot.reserve at their defaults.",
				"it would not start after a reboot: no start hook would bring back its %s pages", p.Size)
		}
	}
	return findings
}

// bootArgs plans the change that leaves the kernel command line with these counts of ours, and records it in next.
func (e *fileEditor) bootArgs(f Facts, g goal, counts bootloader.Counts, next *state.State) []actions.Step {
	change, origin, err := f.Boot.Plan(counts, f.State.BootOrigin)
	if err != nil && len(counts) == 0 && g.request.Options.Policy.Reserve == config.ReserveNone {
		// The operator has taken the command line over, so no run stays blocked by what we once wrote there.
		e.findings.Warn(finding.BootLoader, "", "Remove them yourself: pghuge forgets them.", "%v", err)
		next.BootArgs = nil
		next.BootOrigin = bootloader.Origin{}
		return nil
	}
	if err != nil {
		e.findings.Block(finding.BootLoader, "",
			`Correct that, or set boot.reserve to "none" and edit the kernel command line yourself.`, "%v", err)
		return nil
	}
	e.findings = append(e.findings, f.Boot.CmdlineFileRisks(change, f.State.BootOrigin)...)
	next.BootArgs = counts
	next.BootOrigin = origin
	if change == nil {
		return nil
	}
	for _, pageSize := range slices.Sorted(maps.Keys(counts)) {
		if f.State.BootArgs[pageSize] < counts[pageSize] {
			e.findings.Warn(finding.CmdlineRisk, "",
				"Roll back before you give the host less memory; docs/booting.md has the way back in.",
				"the kernel takes %s for %s pages before any program runs, so a host with too little RAM for that may not boot",
				pageSize.Times(counts[pageSize]), pageSize)
		}
	}
	return []actions.Step{&actions.BootArgs{Change: *change}}
}
