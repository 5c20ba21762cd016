package policies

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// fitBackends warns where the pools leave less than the clusters' processes may take for their own work.
// They could borrow the untouched part of a segment on small pages, and can borrow nothing from a pool.
func fitBackends(clusters []*cluster, available size.Bytes) (findings finding.List) {
	var total size.Bytes
	var terms []string
	for _, c := range clusters {
		if c.Counted && c.ConfigErr == nil {
			w := postgres.WorkMemoryOf(c.Config)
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
