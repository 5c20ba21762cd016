// Package estimate works out a server's memory from its settings alone. It reads nothing and runs nothing.
package estimate

import (
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// Need bounds the segment from above without asking a binary. Its terms are
// fitted to the measured sizes of versions 12 to 19 in testdata/pages-2mb.tsv.
// It knows no preloaded library but pg_stat_statements.
func Need(config pgconf.Config) cluster.Need {
	get := amounts(config).get
	count := amounts(config).count
	const block = 8 * size.KB
	buffers := get("shared_buffers", block, 128*size.MB)
	processes := count("max_connections", 100) + count("max_prepared_transactions", 0) +
		count("max_worker_processes", 8) + count("max_wal_senders", 10) + 80
	// The default of the locks is the highest of any version.
	perProcess := 64*size.KB + 430*count("max_locks_per_transaction", 128) + count("track_activity_query_size", size.KB)

	total := buffers + buffers/40 + // descriptors and the lookup table
		min(buffers/100, 48*size.MB) + // the transaction caches, which grow with the buffers
		get("wal_buffers", block, min(buffers/32, 16*size.MB)) +
		get("min_dynamic_shared_memory", size.MB, 0) +
		processes*perProcess + 16*size.MB
	if strings.Contains(config.Value("shared_preload_libraries", ""), "pg_stat_statements") {
		total += 600 * count("pg_stat_statements.max", 5000)
	}
	return cluster.Need{Bytes: total, Buffers: buffers}
}

// WorkMemory is what a server's processes may take beside its segment, if each does one sort or vacuum.
type WorkMemory struct {
	Connections, Workers     int64
	PerConnection, PerWorker size.Bytes
}

// WorkMemoryOf reads the WorkMemory from the settings.
func WorkMemoryOf(config pgconf.Config) WorkMemory {
	a := amounts(config)
	return WorkMemory{
		Connections: int64(a.count("max_connections", 100)), PerConnection: a.get("work_mem", size.KB, 4*size.MB),
		Workers:   int64(a.count("autovacuum_max_workers", 3)),
		PerWorker: a.get("autovacuum_work_mem", size.KB, a.get("maintenance_work_mem", size.KB, 64*size.MB)),
	}
}

// Total is that of all connections and workers.
func (w WorkMemory) Total() size.Bytes {
	const most = 1 << 18 // the server's own limit, which keeps the products from overflowing
	return size.Bytes(min(w.Connections, most))*w.PerConnection + size.Bytes(min(w.Workers, most))*w.PerWorker
}

// amounts reads the settings that are numbers. One that is unset, or not above zero, gives the fallback.
type amounts pgconf.Config

func (a amounts) get(name string, unit, fallback size.Bytes) size.Bytes {
	if n, err := pgconf.ParseMemory(pgconf.Config(a).Value(name, ""), int64(unit)); err == nil && n > 0 {
		return size.Bytes(n) * unit
	}
	return fallback
}

func (a amounts) count(name string, fallback size.Bytes) size.Bytes {
	return min(a.get(name, 1, fallback), 1<<24)
}
