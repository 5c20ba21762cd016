package policies

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

const lessMemory = "Lower shared_buffers, add memory, or "

// demand is what a plan asks of memory, all in bytes.
type demand struct {
	// peak is the growth of the pools while the old servers still run, and net the growth in the end.
	peak, net size.Bytes
	// atBoot is the growth that waits for a reboot, and inPools the size of all pools after that.
	atBoot, inPools size.Bytes
	// small is the servers that are to leave small pages, now or later, and staying those that do so later.
	small, staying smallPages
	// taken and charged are the worst moment of a run that stops each server before it grows the pool for it:
	// the growth so far, less the pages and the commit charge that have gone with the servers.
	taken, charged size.Bytes
}

// smallPages is the shared memory of servers on small pages: what they have touched, and what they have mapped.
type smallPages struct{ resident, length size.Bytes }

func onSmallPages(clusters []*cluster, among func(*cluster) bool) (sum smallPages) {
	for _, c := range clusters {
		if c.Server != nil && !c.Server.Huge && c.Counted && among(c) {
			sum.resident, sum.length = sum.resident+c.Server.Segment.Resident, sum.length+c.Server.Segment.Length
		}
	}
	return sum
}

func demandOf(memory kernel.Memory, clusters []*cluster, pools pools, restarts restarts) (need demand) {
	for _, p := range pools {
		if p.Deferred {
			need.atBoot, need.inPools = need.atBoot+p.growth(p.Target), need.inPools+p.Size.Times(p.Target)
			continue
		}
		if need.inPools += p.Size.Times(p.after); p.peak != p.Pages() || p.after != p.Pages() {
			need.peak, need.net = need.peak+max(p.growth(p.peak), 0), need.net+p.growth(p.after)
		}
	}
	need.small = onSmallPages(clusters, func(*cluster) bool { return true })
	need.staying = onSmallPages(clusters, func(c *cluster) bool { return !restarts.stops(c) })

	moment := func(growth size.Bytes, stopped func(*cluster) bool) (taken, charged size.Bytes) {
		gone := onSmallPages(clusters, stopped)
		return growth - gone.resident, memory.CommitLimit - memory.CommitLimitAfter(growth) - gone.length
	}
	need.taken, need.charged = moment(need.net, restarts.stops)
	for i := range restarts {
		var growth size.Bytes
		for _, p := range pools {
			if p.resizable() {
				growth += p.growth(p.during(clusters, restarts, i, true))
			}
		}
		taken, charged := moment(growth, restarts[:i+1].stops)
		need.taken, need.charged = max(need.taken, taken), max(need.charged, charged)
	}
	return need
}

// budget is the policy's. A rollback sizes by an earlier policy, which nobody can edit, so today's may widen that.
func (g goal) budget() kernel.Budget {
	own, today := g.policy.budget(), g.request.Options.Policy.budget()
	return kernel.Budget{MaxPercent: max(own.MaxPercent, today.MaxPercent), MinFree: min(own.MinFree, today.MinFree)}
}

// fit refuses pools that the host cannot bear, and finds out whether each server must stop before they grow.
func fit(k kernel.Facts, g goal, pools pools, restarts restarts) (Budget, finding.List) {
	memory := k.Memory
	limits, need := g.budget(), demandOf(memory, g.clusters, pools, restarts)
	budget := Budget{RAM: memory.Total, InPools: need.inPools}
	budget.Available = memory.Available - need.net - need.atBoot + need.small.resident
	if need.peak <= 0 && need.atBoot <= 0 {
		return budget, nil
	}
	if g.urgent {
		budget.StopFirst = true // the pages to be had back may be in the pool that shrinks
		return budget, nil
	}

	whyStop, findings := fitRAM(memory, limits, need, budget, slices.ContainsFunc(g.clusters, restarts.stops))
	whyStopToo, commit := fitCommit(memory, limits, need)
	if findings = append(findings, commit...); findings == nil {
		findings = fitBackends(g.clusters, budget.Available)
	}
	for _, why := range []string{whyStop, whyStopToo} {
		if why != "" {
			budget.StopFirst = true
			findings.Warn(finding.MemoryOverlap, "", "",
				"%s, so the server stops before the pool grows and the outage is longer", why)
			findings = append(findings, vetStopFirst(k, pools, restarts)...)
		}
	}
	return budget, findings
}

func fitRAM(
	m kernel.Memory, limits kernel.Budget, need demand, after Budget, mayStop bool,
) (whyStop string, fs finding.List) {
	if !limits.AllowsShare(after.InPools, m.Total) {
		fs.Block(finding.MemoryShare, "", lessMemory+"raise pool.max_memory_percent.",
			"the pools would take %s, %d%% of %s RAM, and the limit is %d%%",
			after.InPools, after.InPools*100/m.Total, m.Total, limits.MaxPercent)
	}
	// A server that stays on small pages has yet to touch the rest of them.
	available := m.Available - (need.staying.length - need.staying.resident)
	switch {
	case !limits.AllowsTaking(0, after.Available):
		fs.Block(finding.MemoryFloor, "", lessMemory+"lower pool.min_free_memory.",
			"the pools would leave %s available, and %s must stay", max(after.Available, 0), limits.MinFree)
	case need.peak <= 0 || limits.AllowsTaking(need.peak, available):
	case mayStop && limits.AllowsTaking(need.taken, available):
		whyStop = fmt.Sprintf("the pool needs %s and only %s is available beside the running server", need.peak,
			available)
	default:
		fs.Block(finding.MemoryOverlap, "",
			"Let pghuge restart the server, or reserve the pages at the next boot with --at-boot.",
			"the pool needs %s and only %s is available while the server keeps its small pages; %s must stay",
			need.peak, max(available, 0), limits.MinFree)
	}
	return whyStop, fs
}

func fitCommit(m kernel.Memory, limits kernel.Budget, need demand) (whyStop string, fs finding.List) {
	committed, growth := m.Committed-need.small.length+need.staying.length, need.net
	fits := limits.AllowsCommit(m, m.Committed+need.charged, 0)
	if need.peak <= 0 {
		committed, growth = m.Committed-need.staying.length, need.atBoot
		fits = limits.AllowsCommit(m, committed, growth)
	}
	switch {
	case m.CommitRatio == 0 || need.peak > 0 && limits.AllowsCommit(m, m.Committed, need.peak):
	case !fits:
		fs.Block(finding.StrictOvercommit, "",
			"Raise vm.overcommit_ratio, add swap, lower shared_buffers, or let pghuge restart the server.",
			"with vm.overcommit_memory = 2 the pool would lower the commit limit to %s, with %s committed, and %s must stay",
			m.CommitLimitAfter(growth), committed, limits.MinFree)
	case need.peak > 0:
		whyStop = fmt.Sprintf("with vm.overcommit_memory = 2 the pool lowers the commit limit to %s, "+
			"and %s is committed while the server runs", m.CommitLimitAfter(need.peak), m.Committed)
	}
	return whyStop, fs
}

// vetStopFirst refuses to stop a server for pages that may then not come.
func vetStopFirst(k kernel.Facts, pools pools, restarts restarts) (findings finding.List) {
	for _, p := range pools {
		if p.after > p.Pages() && p.Size > k.DefaultSize {
			findings.Block(finding.MemoryOverlap, "",
				"Use `pghuge apply --at-boot --page-size "+p.Size.String()+"`, and reboot.",
				"the %s pool fits only once the server has stopped, and the kernel may have no such pages to give then",
				p.Size)
		}
	}
	for _, c := range restarts {
		if c.stop && !c.Abilities().StopAndStart {
			findings.Block(finding.MemoryOverlap, c.Name, "Free memory, or use --at-boot and reboot the hosts in turn.",
				"%s cannot hold its server stopped while the pool grows", c.Abilities().Name)
		}
		if c.stop && c.Mode == pgconf.On && c.Server != nil && !c.Server.Huge {
			findings.Block(finding.MemoryOverlap, c.Name, "Set huge_pages = try until pghuge sets it.",
				"huge_pages is on already, so it could not start again if the pool fell short after it has stopped")
		}
	}
	return findings
}

// fitCgroups refuses a cgroup limit below the need of the clusters under it, if one of those is at stake.
func fitCgroups(clusters []*cluster, atStake func(*cluster) bool) (findings finding.List) {
	type load struct {
		limit      kernel.Limit
		need, held size.Bytes
		target     *cluster
	}
	loads := map[string]*load{}
	for _, c := range clusters {
		for _, limit := range c.Limits {
			if !c.Counted || limit.Nodes != nil || limit.PageSize != 0 && limit.PageSize != c.Size {
				continue
			}
			if loads[limit.File] == nil {
				loads[limit.File] = &load{limit: limit}
			}
			l := loads[limit.File]
			l.need, l.held = l.need+c.Size.Times(c.Pages+c.Margin()), l.held+c.Size.Times(c.Server.Holds(c.Size))
			if atStake(c) {
				l.target = c
			}
		}
	}
	for _, file := range slices.Sorted(maps.Keys(loads)) {
		l := loads[file]
		switch room := l.limit.Max - max(l.limit.Used-l.held, 0); {
		case l.target == nil || l.need <= room:
		case l.limit.Binding:
			findings.Block(finding.CgroupLimit, l.target.Name, "Raise that limit.",
				"%s leaves %s for huge pages, and %s is needed", file, room, l.need)
		default:
			findings.Warn(finding.CgroupLimit, l.target.Name,
				"Raise that limit before an upgrade to systemd 259, which makes it count huge pages.",
				"%s allows %s, less than the %s of huge pages needed; for now it does not count them", file, room, l.need)
		}
	}
	return findings
}
