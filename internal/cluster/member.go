package cluster

import (
	"path/filepath"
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

// overlay replaces huge_pages and huge_page_size in postgresql.conf, which Patroni rewrites, with what Patroni will write there.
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

// SameValue compares two spellings of huge_pages or huge_page_size. YAML turns a bare on into True.
func SameValue(a, b string) bool {
	both := pgconf.Config{Settings: []pgconf.Setting{{Name: "a", Value: a}, {Name: "b", Value: b}}}
	return both.Enum("a", "") == both.Enum("b", "")
}
