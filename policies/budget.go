package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

const lessMemory = "Lower shared_buffers, add memory, or "

// demand is what a plan asks of memory, all in bytes.
type demand struct {
	// peak is the growth of the pools while the old servers still run, and net the growth in the end.
	peak, net size.Bytes
	// atBoot is the growth that waits for a reboot.
	atBoot size.Bytes
	// freed is the small pages that go with the restarts, and uncharged the commit charge that does.
	freed, uncharged size.Bytes
	// owedFreed and owedUncharged are the same for the servers that move later.
	owedFreed, owedUncharged size.Bytes
	// untouched is what servers that stay on small pages for now have yet to fault in.
	untouched size.Bytes
}

func (d *decider) demand() (need demand) {
	for _, p := range d.pools {
		if p.Deferred {
			need.atBoot += d.growth(p, p.Target)
		} else if p.peak != p.now || p.after != p.now {
			need.peak += max(d.growth(p, p.peak), 0)
			need.net += d.growth(p, p.after)
		}
	}
	for _, m := range d.members {
		if m.Server == nil || m.Server.Huge || !m.Counted {
			continue
		}
		segment := m.Server.Segment
		if m.restart {
			need.freed, need.uncharged = need.freed+segment.Resident, need.uncharged+segment.Length
		} else {
			need.owedFreed, need.owedUncharged = need.owedFreed+segment.Resident, need.owedUncharged+segment.Length
			need.untouched += segment.Length - segment.Resident
		}
	}
	return need
}

// checkBudget refuses a pool that the host cannot bear, and finds out whether servers must stop before it grows.
func (d *decider) checkBudget() {
	memory, need, floor := d.Kernel.Memory, d.demand(), d.policy.MinFreeMemory
	budget := &d.out.Budget
	budget.RAM = memory.Total
	for _, p := range d.pools {
		if p.Deferred {
			budget.InPools += p.Size.Times(p.Target)
		} else {
			budget.InPools += p.Size.Times(p.after)
		}
	}
	budget.Available = memory.Available - need.net - need.atBoot + need.freed + need.owedFreed
	if need.peak <= 0 && need.atBoot <= 0 {
		return
	}

	if budget.InPools*100 > memory.Total*size.Bytes(d.policy.MaxMemoryPercent) {
		d.note(Blocker, memoryShare, nil, lessMemory+"raise pool.max_memory_percent.", "the pools would take %s, %d%% of %s RAM, and the limit is %d%%",
			budget.InPools, budget.InPools*100/memory.Total, memory.Total, d.policy.MaxMemoryPercent)
	}
	available := memory.Available - need.untouched
	switch {
	case budget.Available < floor:
		d.note(Blocker, memoryFloor, nil, lessMemory+"lower pool.min_free_memory.",
			"the pools would leave %s available, and %s must stay", max(budget.Available, 0), floor)
	case need.peak <= 0 || available-need.peak >= floor:
	case available-need.net+need.freed >= floor && d.restarts():
		d.stopFirst("the pool needs %s and only %s is available beside the running server", need.peak, available)
	default:
		d.note(Blocker, memoryOverlap, nil, "Let pghuge restart the server, or reserve the pages at the next boot with --at-boot.",
			"the pool needs %s and only %s is available while the server keeps its small pages; %s must stay", need.peak, max(available, 0), floor)
	}
	d.checkCommit(need)
}

// checkCommit guards strict overcommit: a growing pool lowers the limit at once, and past it no process on the host can fork.
func (d *decider) checkCommit(need demand) {
	memory, floor := d.Kernel.Memory, d.policy.MinFreeMemory
	limitAfter := func(growth size.Bytes) size.Bytes {
		return memory.CommitLimit - growth*size.Bytes(memory.CommitRatio)/100
	}
	committed, limit := memory.Committed-need.uncharged, limitAfter(need.net)
	if need.peak <= 0 {
		committed, limit = memory.Committed-need.owedUncharged, limitAfter(need.atBoot)
	}
	switch {
	case !memory.Strict || memory.CommitRatio == 0:
	case need.peak > 0 && memory.Committed+floor <= limitAfter(need.peak):
	case committed+floor > limit:
		d.note(Blocker, strictOvercommit, nil, "Raise vm.overcommit_ratio, add swap, lower shared_buffers, or let pghuge restart the server.",
			"with vm.overcommit_memory = 2 the pool would lower the commit limit to %s, with %s committed, and %s must stay", limit, committed, floor)
	case need.peak > 0:
		d.stopFirst("with vm.overcommit_memory = 2 the pool lowers the commit limit to %s, and %s is committed while the server runs",
			limitAfter(need.peak), memory.Committed)
	}
}

func (d *decider) restarts() bool {
	return slices.ContainsFunc(d.members, func(m *member) bool { return m.restart })
}

func (d *decider) stopFirst(format string, args ...any) {
	d.out.Budget.StopFirst = true
	d.note(Warning, memoryOverlap, nil, "", format+", so the server stops before the pool grows and the outage is longer", args...)
	for _, m := range d.members {
		if m.restart && m.Patroni != nil {
			d.note(Blocker, memoryOverlap, m, "Free memory, or use --at-boot and reboot the members in turn.",
				"Patroni cannot hold its server stopped while the pool grows")
		}
		if m.restart && m.Mode == pgconf.On && m.Server != nil && !m.Server.Huge {
			d.note(Blocker, memoryOverlap, m, "Set huge_pages = try until pghuge sets it.",
				"huge_pages is on already, so it could not start again if the pool fell short after it has stopped")
		}
	}
}

// checkLimits refuses a cgroup limit below the need of the clusters under it, if one of those is at stake.
func (d *decider) checkLimits(atStake func(*member) bool) {
	type load struct {
		limit      kernel.Limit
		need, held size.Bytes
		target     *member
	}
	loads := map[string]*load{}
	for _, m := range d.members {
		for _, limit := range m.Limits {
			if !m.Counted || limit.Nodes != nil || limit.PageSize != 0 && limit.PageSize != m.Size {
				continue
			}
			if loads[limit.File] == nil {
				loads[limit.File] = &load{limit: limit}
			}
			l := loads[limit.File]
			l.need, l.held = l.need+m.Size.Times(m.Pages), l.held+m.Size.Times(m.Server.Holds(m.Size))
			if atStake(m) {
				l.target = m
			}
		}
	}
	for _, file := range slices.Sorted(maps.Keys(loads)) {
		l := loads[file]
		room := l.limit.Max - max(l.limit.Used-l.held, 0)
		switch {
		case l.target == nil || l.need <= room:
		case l.limit.Binding:
			d.note(Blocker, cgroupLimit, l.target, "Raise that limit.", "%s leaves %s for huge pages, and %s is needed", file, room, l.need)
		default:
			d.note(Warning, cgroupLimit, l.target, "Raise that limit before an upgrade to systemd 259, which makes it count huge pages.",
				"%s allows %s, less than the %s of huge pages needed; for now it does not count them", file, room, l.need)
		}
	}
}
