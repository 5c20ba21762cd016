package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// Member is a cluster's Patroni side.
type Member struct {
	// Config is empty if it could not be found or read, and Err then says why.
	Config patroni.Config
	// Runs is whether Patroni itself is running.
	Runs bool
	// Status is valid unless Err is set.
	Status patroni.Status
	Err    error
	// Dynamic is the DCS's parameters, or the last copy of them.
	Dynamic map[string]string
	// RootsFiles has the files that only root can write and that root's own units name, which root may therefore edit.
	RootsFiles map[string]bool
	// Written is huge_pages and huge_page_size as Patroni last wrote them into postgresql.conf.
	Written map[string]string

	api *patroni.API
}

// askPatroni reads the member's status and what the DCS has pending, and makes those the options of the next start.
func (d *discovery) askPatroni(c *Cluster) {
	m := c.Patroni
	if m.Err == nil && !m.Runs && canActAs(c.Owner) {
		m.Err = errors.New("its Patroni is not running")
	}
	if m.Err == nil {
		m.Status, m.Err = m.api.Status(d.ctx)
	}
	var err error
	if m.Err == nil {
		m.Dynamic, err = m.api.Dynamic(d.ctx)
	}
	files := d.files(c.Instance)
	if m.Err != nil || err != nil {
		saved, _ := files.ReadFile(filepath.Join(c.DataDir, "patroni.dynamic.json"))
		if m.Dynamic, err = patroni.ParseDynamic(saved); err != nil {
			return // the running server's options and the files are all that there is
		}
	}

	// A leader can come back as a replica, which goes no lower than pg_control.
	control, _ := d.Run.Run(d.ctx, c.command("pg_controldata", c.DataDir))
	// postgresql.auto.conf beats what Patroni writes, and an option would beat that.
	auto, _ := pgconf.Load(files, filepath.Join(c.DataDir, "postgresql.auto.conf"), "")
	settings := func(role string) (all []string) {
		options := patroni.Options(m.Dynamic, control.Stdout, m.Config.Citus)
		for name, value := range m.Config.Writes(m.Dynamic, role) {
			if _, overridden := auto.Lookup(name); !overridden && sizesSegment.MatchString(name) {
				options[name] = value
			}
		}
		for _, name := range slices.Sorted(maps.Keys(options)) {
			all = append(all, name+"="+options[name])
		}
		return all
	}
	c.Options, c.OptionsFrom = nil, "Patroni's configuration"
	common := settings("")
	for _, setting := range common {
		c.Options = append(c.Options, "-c", setting)
	}
	for _, role := range patroni.Roles {
		if own := settings(role); !slices.Equal(own, common) {
			c.Variants = append(c.Variants, own)
		}
	}
}

// sizesSegment picks the parameters that are measured even before Patroni has written them. The rest may hold secrets.
var sizesSegment = regexp.MustCompile(`^((shared|wal)_buffers|shared_preload_libraries|track_activity_query_size|` +
	`track_commit_timestamp|autovacuum_max_workers|max_pred_locks_per_transaction|` +
	`max_logical_replication_workers|pg_stat_statements\.max|autovacuum_worker_slots|min_dynamic_shared_memory|io_method|` +
	`io_max_concurrency|(commit_timestamp|multixact_(member|offset)|notify|serializable|(sub)?transaction)_buffers)$`)

// overlay replaces our two settings in postgresql.conf, which Patroni rewrites, with what it will write there.
func (m *Member) overlay(config pgconf.Config) pgconf.Config {
	if m == nil || m.Config.Path == "" {
		return config
	}
	merged := patroni.Merge(m.Dynamic, m.Config.Parameters)
	config.Settings = slices.Clone(config.Settings)
	for _, name := range []string{"huge_pages", "huge_page_size"} {
		config.Settings = slices.DeleteFunc(config.Settings, func(s pgconf.Setting) bool {
			return s.Name == name && (s.File == config.Main || s.File == m.Config.Path)
		})
		winner, _ := config.Lookup(name)
		if value, isSet := merged[name]; isSet && filepath.Base(winner.File) != "postgresql.auto.conf" {
			config.Settings = append(config.Settings, pgconf.Setting{Name: name, Value: value, File: m.Config.Path})
		}
	}
	return config
}

// written reads our two settings as they stand in the main file.
func written(config pgconf.Config) map[string]string {
	values := map[string]string{}
	for _, s := range config.Settings {
		if s.File == config.Main && (s.Name == "huge_pages" || s.Name == "huge_page_size") {
			values[s.Name] = s.Value
		}
	}
	return values
}

// Reload has Patroni take up its edited configuration, and waits until it has written
// value for name into postgresql.conf, or no line if value is "". Only then will a start use it.
func (c Control) Reload(ctx context.Context, name, value string) error {
	stale := func() string {
		config, err := pgconf.Load(c.files(c.Instance), c.Instance.ConfigFile, "")
		if err != nil || !SameValue(written(config)[name], value) {
			return "waiting for Patroni to take up its configuration"
		}
		return ""
	}
	if stale() == "" {
		return nil
	}
	api, err := c.patroniAPI()
	if err == nil {
		// What Patroni reads while its server is starting, it does not write.
		err = c.wait(ctx, func() string {
			if status, _ := api.Status(ctx); status.Starting && c.Server(c.Instance) != nil {
				return "starting up or replaying WAL"
			}
			return ""
		})
	}
	if err == nil {
		err = api.Reload(ctx)
	}
	if err == nil {
		err = c.wait(ctx, stale)
	}
	if errors.Is(err, ErrStillBusy) {
		return fmt.Errorf("within %s Patroni has not written %s into %s: see its log", c.Timeout, name,
			c.Instance.ConfigFile)
	}
	return err
}

// Role is "leader" or "replica" for a member that has answered, and otherwise "".
func (m *Member) Role() string {
	switch {
	case m == nil || m.Err != nil:
		return ""
	case m.Status.Leads:
		return "leader"
	}
	return "replica"
}

// SameValue compares two spellings of huge_pages or huge_page_size. YAML turns a bare on into True.
func SameValue(a, b string) bool {
	both := pgconf.Config{Settings: []pgconf.Setting{{Name: "a", Value: a}, {Name: "b", Value: b}}}
	return both.Enum("a", "") == both.Enum("b", "")
}
