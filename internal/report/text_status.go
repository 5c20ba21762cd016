package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/exposure"
	"github.com/pghuge/pghuge/policies/sizing"
)

// Status prints the host and the evidence for its verdicts. work says that an apply has something to do.
func (p *Printer) Status(result Result, work bool) {
	d := result.Host
	r := result.document()
	has := func(id finding.ID) bool {
		return slices.ContainsFunc(d.Findings, func(f finding.Finding) bool { return f.ID == id })
	}
	down := has(finding.ClusterDown) || has(finding.LeftStopped)
	needsRestart := has(finding.RestartNeeded)
	next := "Nothing to do."
	if slices.ContainsFunc(d.Clusters, func(c policies.ClusterPlan) bool { return c.Closed }) {
		next = "Next: `sudo pghuge status` sees the rest."
	} else if down {
		next = "A server is down. The line under its finding above says how to start it."
	} else if work {
		next = "Next: `sudo pghuge plan` shows what would change."
	} else if needsRestart {
		next = "Next: `sudo pghuge restart --dry-run` shows the restart that is needed."
	} else if len(finding.List(d.Findings).Of(finding.Info)) < len(d.Findings) {
		next = "An apply would change nothing. See the findings above."
	}
	var rows []row
	for _, c := range d.Clusters {
		rows = append(rows, clusterRows(d, c)...)
		if c.Selected {
			rows = append(rows, uncomparedRows(c.Changes)...)
			rows = append(rows, evidenceRows(result.cluster(c))...)
		}
	}
	for _, c := range d.Containers {
		rows = append(rows, containerRows(c)...)
	}
	for _, pool := range d.Pools {
		rows = append(rows, poolRows(pool)...)
	}
	rows = append(rows, hostRows(r.Host)...)
	label := "not seen"
	for _, what := range r.Unseen {
		rows = append(rows, row{label, what})
		label = ""
	}
	p.rows(rows)
	p.Findings(d.Findings)
	p.styled(bold, "\n%s", next)
}

// risks says what each verdict means for a cluster's users.
var risks = map[exposure.Verdict]string{
	"protected": "nothing: the regression does not appear on huge pages",
	"exposed": "throughput under load, most of all while the cache fills after a start: backends spin on a lock, " +
		"which cost half in the one published case",
	"exposed_after_upgrade": "nothing today; on Linux 7.0 or later, throughput under load, " +
		"of which the one published case lost half",
	"low_risk": "only memory, for each connection's page tables; the regression is unlikely here",
	"unknown":  "pghuge cannot tell, for the reason in the verdict",
}

// shown spells a value that may not have been readable.
func shown[T any](value *T) string {
	if value == nil {
		return "unknown"
	}
	return fmt.Sprint(*value)
}

func evidenceRows(c jsonCluster) (rows []row) {
	if a := c.Activity; a != nil {
		rows = append(rows, row{"", fmt.Sprintf("%s now (max_connections %s), page tables %s",
			plural.Of(a.Connections, "connection"), shown(c.MaxConnections), shown(a.PageTables))})
		if sample := a.Sample; sample != nil {
			text := fmt.Sprintf("%.0f minor faults a second over %.1fs", float64(sample.MinorFaults)/sample.Seconds,
				sample.Seconds)
			if sample.SpinShare != nil {
				text += fmt.Sprintf(", %.1f%% of its CPU in s_lock", 100**sample.SpinShare)
			}
			rows = append(rows, row{"", text})
		}
	}
	return append(rows, row{"", fmt.Sprintf("verdict: %s (%s)", strings.ReplaceAll(string(c.Verdict), "_", " "),
		c.VerdictReason)}, row{"", "at risk: " + c.VerdictRisk})
}

func poolRows(pool sizing.PoolPlan) []row {
	label := pool.Size.String() + " pool"
	if pool.Total == 0 {
		return []row{{label, "empty"}}
	}
	rows := []row{{label, fmt.Sprintf("%d pages (%s): %d in use, %d idle", pool.Total, pool.Size.Times(pool.Total),
		pool.Held(), pool.Available())}}
	if pool.OnDemand > 0 {
		rows = append(rows, row{"", fmt.Sprintf("the kernel may add up to %d on demand, and %d of the above are such pages",
			pool.OnDemand, pool.Surplus)})
	}
	for _, node := range slices.Sorted(maps.Keys(pool.Nodes)) {
		if counts := pool.Nodes[node]; len(pool.Nodes) > 1 {
			rows = append(rows, row{"", fmt.Sprintf("node %d: %d pages now, %d untouched", node, counts.Total,
				counts.Free)})
		}
	}
	return rows
}

func hostRows(h *jsonHost) []row {
	preemption := "preemption " + shown(h.Preemption)
	if h.PreemptionSource != nil {
		preemption += map[kernel.PreemptSource]string{
			kernel.FromDebugfs: ", from /sys/kernel/debug/sched/preempt",
			kernel.FromLog:     ", from the kernel's log",
			kernel.FromCmdline: ", from the kernel's command line, which it may have rejected",
			kernel.FromConfig:  ", from the kernel's build configuration",
		}[*h.PreemptionSource]
	}
	return []row{
		{"kernel", fmt.Sprintf("Linux %s, CPUs: %s, all page tables %s", shown(h.Kernel), shown(h.CPUs),
			shown(h.PageTables))},
		{"", preemption},
		{"", fmt.Sprintf("transparent huge pages: enabled %s, shmem_enabled %s, defrag %s", shown(h.THPEnabled),
			shown(h.THPShmem), shown(h.THPDefrag))},
	}
}
