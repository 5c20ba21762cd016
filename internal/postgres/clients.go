package postgres

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const pgBouncerName = "pgbouncer"

// PgBouncers lists the processes that are called so.
func (h Host) PgBouncers() (pids []int) {
	found, _ := h.processes(func(name string) bool { return name == pgBouncerName })
	for _, p := range found {
		pids = append(pids, p.PID)
	}
	return pids
}

// Databases names the server's databases, or as many as a pooler may be asked about. Without a login it is empty.
func (c Control) Databases(ctx context.Context) (names []string) {
	cluster := &Cluster{Instance: c.Instance, Server: c.Server(c.Instance)}
	if cluster.Server == nil {
		return nil
	}
	rows, _ := c.query(ctx, cluster, "select 'database', datname from pg_database where not datistemplate limit 1000")
	for _, row := range rows["database"] {
		names = append(names, row[0])
	}
	return names
}

// Environment tells an operator's command about a running server.
func (h Host) Environment(i Instance, s *Server) []string {
	role := "primary"
	if h.replication(i, s).Standby {
		role = "standby"
	}
	return []string{
		"PGHUGE_CLUSTER=" + i.Name, "PGHUGE_DATA_DIR=" + i.DataDir, "PGHUGE_BINDIR=" + i.BinDir,
		fmt.Sprint("PGHUGE_VERSION=", i.Version), "PGHUGE_OWNER=" + i.Owner.Name, "PGHUGE_UNIT=" + i.Unit,
		"PGHUGE_HOST=" + s.Socket, fmt.Sprint("PGHUGE_PORT=", s.Port), "PGHUGE_ROLE=" + role,
	}
}

// UseAutoprewarm is the way to a warm cache that needs nothing of pghuge.
const UseAutoprewarm = "Add pg_prewarm to shared_preload_libraries, and the server re-warms itself."

// Cache is what it takes to re-warm a server's cache.
type Cache struct {
	// Superuser says that the login is one's, and Contrib that pg_buffercache and pg_prewarm are on the host.
	Superuser, Contrib bool
	// Autoprewarm says that the running server saves its cache's list, and the next one reads it back.
	Autoprewarm bool
}

const cacheQuery = `
union all select 'cache', current_setting('is_superuser'), count(*)::text, '', ''
  from pg_available_extensions() where name in ('pg_buffercache', 'pg_prewarm')`

func (h Host) cache(c *Cluster, rows rows) (cache Cache) {
	for _, row := range rows["cache"] {
		cache.Superuser, cache.Contrib = row[0] == "on", row[1] == "2"
	}
	preloaded := slices.ContainsFunc(c.libraries(),
		func(library string) bool { return strings.TrimSuffix(filepath.Base(library), ".so") == "pg_prewarm" })
	cache.Autoprewarm = preloaded && c.Config.Bool("pg_prewarm.autoprewarm", true) &&
		slices.ContainsFunc(h.children(c.Server.PID), func(p child) bool { return p.is("autoprewarm") })
	return cache
}
