package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/policies"
)

func (p *printer) status(d policies.Decision, r *report, next string) {
	var rows []row
	for _, c := range d.Clusters {
		rows = append(rows, clusterRows(d, c)...)
		if entry := r.cluster(c.DataDir); entry != nil {
			rows = append(rows, evidenceRows(entry)...)
		}
	}
	for _, pool := range d.Pools {
		rows = append(rows, poolRows(pool)...)
	}
	rows = append(rows, hostRows(r.Host)...)
	label := "not seen"
	for _, what := range r.Unseen {
		rows, label = append(rows, row{label, what}), ""
	}
	p.rows(rows)
	p.findings(d.Findings)
	p.styled(bold, "\n%s", next)
}

// shown spells a value that may not have been readable.
func shown[T any](value *T) string {
	if value == nil {
		return "unknown"
	}
	return fmt.Sprint(*value)
}

func evidenceRows(c *reportCluster) (rows []row) {
	if a := c.Activity; a != nil {
		rows = append(rows, row{"", fmt.Sprintf("%s now (max_connections %s), page tables %s",
			plural(a.Connections, "connection"), shown(c.MaxConnections), shown(a.PageTables))})
		if sample := a.Sample; sample != nil {
			text := fmt.Sprintf("%.0f minor faults a second over %.1fs", float64(sample.MinorFaults)/sample.Seconds, sample.Seconds)
			if sample.SpinShare != nil {
				text += fmt.Sprintf(", %.1f%% of its CPU in s_lock", 100**sample.SpinShare)
			}
			rows = append(rows, row{"", text})
		}
	}
	return append(rows, row{"", fmt.Sprintf("verdict: %s (%s)", strings.ReplaceAll(string(c.Verdict), "_", " "), c.VerdictReason)})
}

func poolRows(pool policies.PoolPlan) []row {
	label := pool.Size.String() + " pool"
	if pool.Total == 0 {
		return []row{{label, "empty"}}
	}
	rows := []row{{label, fmt.Sprintf("%d pages (%s): %d in use, %d idle", pool.Total, pool.Size.Times(pool.Total), pool.Held(), pool.Available())}}
	for _, node := range slices.Sorted(maps.Keys(pool.Nodes)) {
		if counts := pool.Nodes[node]; len(pool.Nodes) > 1 {
			rows = append(rows, row{"", fmt.Sprintf("node %d: %d pages now, %d untouched", node, counts.Total, counts.Free)})
		}
	}
	return rows
}

func hostRows(h *reportHost) []row {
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
		{"kernel", fmt.Sprintf("Linux %s, CPUs: %s, all page tables %s", shown(h.Kernel), shown(h.CPUs), shown(h.PageTables))},
		{"", preemption},
		{"", fmt.Sprintf("transparent huge pages: enabled %s, shmem_enabled %s, defrag %s", shown(h.THPEnabled), shown(h.THPShmem), shown(h.THPDefrag))},
	}
}
