package settings

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// ours are the settings that pghuge changes itself.
var ours = []string{"huge_pages", "huge_page_size"}

// patroniDerives are the parameters that Patroni does not write as its configuration has them.
var patroniDerives = strings.Fields(`listen_addresses port cluster_name wal_level hot_standby wal_log_hints
	track_commit_timestamp max_replication_slots wal_keep_size wal_keep_segments`)

// nextConfig is what the next start will load. Patroni writes postgresql.conf anew for it.
func nextConfig(c *cluster.Cluster) pgconf.Config {
	m := c.Patroni
	if m.Role() == "" {
		return c.Config
	}
	role := "replica"
	switch {
	case m.Status.Leads && c.Replication.Standby:
		role = "standby_leader"
	case m.Status.Leads:
		role = "primary"
	}
	writes := m.Config.Writes(m.Dynamic, role)
	if role == "primary" { // only a replica is held to pg_control
		maps.Copy(writes, patroni.Options(m.Dynamic, nil, m.Config.Citus))
	}
	var lines []pgconf.Setting
	for _, key := range slices.Sorted(maps.Keys(writes)) {
		name := strings.ToLower(key)
		winner, _ := c.Config.Lookup(name)
		beaten := filepath.Base(winner.File) == "postgresql.auto.conf"
		if !beaten && !strings.Contains(name, "/") && !slices.Contains(patroniDerives, name) {
			lines = append(lines, pgconf.Setting{Name: name, Value: writes[key], File: m.Config.Path})
		}
	}
	return c.Config.With(lines)
}

// isCompared is false for a setting that pghuge or the launcher chooses anew at a start.
func (s *comparison) isCompared(name string) bool {
	_, set := s.next.Lookup(name)
	switch {
	case slices.Contains(ours, name), name == "config_file", name == "pghuge.last_resort":
		return false
	case s.Debian != "" && slices.Contains(cluster.AddedByDebian, name):
		return set || s.running[name].source == fromFile
	case s.Patroni != nil && name == "synchronous_standby_names":
		return s.Patroni.Dynamic[patroni.SynchronousMode] == ""
	case s.Patroni != nil:
		return !slices.Contains([]string{"primary_conninfo", "primary_slot_name", "synchronized_standby_slots"}, name)
	}
	return true
}

// nextValue is the value that the next start gives a setting, as it is spelled.
func (s *comparison) nextValue(row setting) string {
	hba, ident := s.AuthFilePaths()
	line, set := s.next.Lookup(row.name)
	switch {
	case set:
		return line.Value
	case row.name == "hba_file":
		return hba
	case row.name == "ident_file":
		return ident
	case row.name == "port":
		return cmp.Or(s.environment("PGPORT"), row.fallback)
	case row.source == fromFile || row.source == fromOptions || row.masked():
		return row.fallback
	}
	return row.value // a default, or what the server derives
}

func (s *comparison) environment(name string) (value string) {
	for _, entry := range s.Env {
		if after, found := strings.CutPrefix(entry, name+"="); found {
			value = after
		}
	}
	return value
}
