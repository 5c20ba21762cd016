package sizing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/estimate"
	"github.com/pghuge/pghuge/internal/size"
)

// Budget is the host's memory once the steps have run.
type Budget struct {
	RAM, InPools, Available size.Bytes
	// Growth is that of the pools, and Committed the commit charge once the servers are on them.
	Growth, Committed size.Bytes
	// StopFirst says that the pool and the running servers do not fit together.
	StopFirst bool
}

// Margins says how far the policy's limits on memory bind a run.
type Margins int

const (
	// Enforced refuses pools that pass them.
	Enforced Margins = iota
	// Waived lets the pools pass them, as far as the memory that is there.
	Waived
	// Unchecked refuses nothing. It is for pools that return to the counts that they had a moment ago.
	Unchecked
)

// LessMemory begins the fix for pools that are too large.
const LessMemory = "Lower shared_buffers, add memory, or "

// LacksRAM reports whether a finding says that the pools are too large for the host.
func LacksRAM(f finding.Finding) bool { return LooserLimit(f.ID) != "" }

// LooserLimit ends the fix of such a finding with the change of the policy that would lift it.
func LooserLimit(id finding.ID) string {
	switch id {
	case finding.MemoryShare:
		return "raise pool.max_memory_percent."
	case finding.MemoryFloor:
		return "lower pool.min_free_memory."
	}
	return ""
}

// Fit refuses pools that the host cannot bear, and finds out whether each server must stop before they grow.
func (h Host) Fit(pools Pools, limits kernel.Budget, margins Margins) (Budget, finding.List) {
	memory := h.Kernel.Memory
	need := h.demand(pools)
	budget := Budget{RAM: memory.Total, InPools: need.inPools, Growth: need.net + need.atBoot}
	budget.Committed = memory.Committed - need.small.length
	budget.Available = memory.Available - need.net - need.atBoot + need.small.resident
	if need.peak <= 0 && need.atBoot <= 0 {
		return budget, nil
	}
	switch margins {
	case Unchecked:
		budget.StopFirst = true // the pages to be had back may be in the pool that shrinks
		return budget, nil
	case Waived:
		limits = limits.Waived(need.peak + need.atBoot)
		need.staying.resident = need.staying.length // what other servers may yet touch is there today
	}

	whyStop, findings := fitRAM(memory, limits, need, budget, slices.ContainsFunc(h.Clusters, h.Restarts.stop))
	whyStopToo, commit := fitCommit(memory, limits, need)
	findings = append(findings, commit...)
	if findings == nil {
		findings = h.fitBackends(budget.Available)
	}
	for _, why := range []string{whyStop, whyStopToo} {
		if why != "" {
			budget.StopFirst = true
			findings.Warn(finding.MemoryOverlap, "", "",
				"%s, so the server stops before the pool grows and the outage is longer", why)
			findings = append(findings, h.vetStopFirst(pools)...)
		}
	}
	return budget, findings
}

// WithinMargins reports whether the host is within the limits once the pools have their counts, and every server that is
// to move onto them has. Fit does not ask that of a run that grows no pool.
func (h Host) WithinMargins(pools Pools, limits kernel.Budget) bool {
	memory := h.Kernel.Memory
	h.Restarts = nil
	need := h.demand(pools)
	moving := h.onSmallPages(func(c Cluster) bool { return c.Enters })
	growth := need.net + need.atBoot
	return limits.AllowsShare(need.inPools, memory.Total) &&
		limits.AllowsTaking(growth, memory.Available+moving.resident) &&
		limits.AllowsCommit(memory, memory.Committed-moving.length, growth)
}

func fitRAM(
	m kernel.Memory, limits kernel.Budget, need demand, after Budget, mayStop bool,
) (whyStop string, fs finding.List) {
	if !limits.AllowsShare(after.InPools, m.Total) {
		fs.Block(finding.MemoryShare, "", LessMemory+LooserLimit(finding.MemoryShare),
			"the pools would take %s, %d%% of %s RAM, and the limit is %d%%",
			after.InPools, after.InPools*100/m.Total, m.Total, limits.MaxPercent)
	}
	// A server that stays on small pages has yet to touch the rest of them.
	available := m.Available - (need.staying.length - need.staying.resident)
	switch {
	case !limits.AllowsTaking(0, after.Available):
		fs.Block(finding.MemoryFloor, "", LessMemory+LooserLimit(finding.MemoryFloor),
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
	committed := m.Committed - need.small.length + need.staying.length
	growth := need.net
	fits := limits.AllowsCommit(m, m.Committed+need.charged, 0)
	if need.peak <= 0 {
		committed = m.Committed - need.staying.length
		growth = need.atBoot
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
func (h Host) vetStopFirst(pools Pools) (findings finding.List) {
	for _, p := range pools {
		if p.After > p.Pages() && p.Size > h.Kernel.DefaultSize {
			findings.Block(finding.MemoryOverlap, "",
				"Use `pghuge apply --at-boot --page-size "+p.Size.String()+"`, and reboot.",
				"the %s pool fits only once the server has stopped, and the kernel may have no such pages to give then",
				p.Size)
		}
	}
	for _, r := range h.Restarts {
		if !r.Stops {
			continue
		}
		if !launchers.Abilities(r.Cluster).StopAndStart {
			findings.Block(finding.MemoryOverlap, r.Name, "Free memory, or use --at-boot and reboot the hosts in turn.",
				"%s cannot hold its server stopped while the pool grows", launchers.Abilities(r.Cluster).Name)
		}
		if r.Mode == pgconf.On && r.Server != nil && !r.Server.Huge {
			findings.Block(finding.MemoryOverlap, r.Name, "Set huge_pages = try until pghuge sets it.",
				"huge_pages is on already, so it could not start again if the pool fell short after it has stopped")
		}
	}
	return findings
}

// fitBackends warns where the pools leave less than the clusters' processes may take for their own work.
// They could borrow the untouched part of a segment on small pages, and can borrow nothing from a pool.
func (h Host) fitBackends(available size.Bytes) (findings finding.List) {
	var total size.Bytes
	var terms []string
	for _, c := range h.Clusters {
		if c.Counted && c.ConfigErr == nil {
			w := estimate.WorkMemoryOf(c.Config)
			total += w.Total()
			terms = append(terms, fmt.Sprintf("%s: max_connections %d × work_mem %s, and %d autovacuum workers × %s",
				c.Name, w.Connections, w.PerConnection, w.Workers, w.PerWorker))
		}
	}
	if total > available {
		findings.Warn(finding.BackendMemory, "", "Lower max_connections, work_mem or shared_buffers, or add memory.",
			"the pools leave %s available, and the backends may take %s (%s)",
			max(available, 0), total, strings.Join(terms, "; "))
	}
	return findings
}
