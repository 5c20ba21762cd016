package postgres

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// ReadConfig loads the settings of the cluster's next start.
func (h Host) ReadConfig(c *Cluster) {
	files := h.files(c.Instance)
	autoConf := filepath.Join(c.DataDir, "postgresql.auto.conf")
	config, err := pgconf.Load(files, c.ConfigFile, autoConf)
	c.Configure(config.With(pgconf.ParseCommandLine(c.Options).Settings), err)
	paths := slices.Collect(maps.Keys(c.Config.Files))
	if c.Patroni != nil {
		c.Patroni.Written = written(config)
		for _, file := range c.Patroni.Config.Files {
			paths = append(paths, file.Path)
		}
	}
	c.ReadOnly = map[string]error{}
	for _, path := range paths {
		if err := files.CanReplace(path); err != nil {
			c.ReadOnly[path] = err
		}
	}
}

// Configure sets Config and what follows from it.
func (c *Cluster) Configure(config pgconf.Config, err error) {
	config = c.Patroni.overlay(config)
	c.Config, c.ConfigErr, c.Mode, c.PageSize = config, err, pgconf.Try, 0
	invalid := func(s pgconf.Setting, err error) { c.ConfigErr = fmt.Errorf("%s in %s: %w", s.Name, c.Where(s), err) }
	if s, ok := config.Lookup("huge_pages"); ok {
		if mode, err := pgconf.ParseMode(s.Value); err != nil {
			invalid(s, err)
		} else {
			c.Mode = mode
		}
	}
	if s, ok := config.Lookup("huge_page_size"); ok {
		if kB, err := pgconf.ParseMemory(s.Value, 1024); err != nil {
			invalid(s, err)
		} else {
			c.PageSize = size.PageSize(max(kB, 0) << 10)
		}
	}
}

// Where names the place that makes a setting.
func (c *Cluster) Where(s pgconf.Setting) string {
	if s.File == "" {
		return c.OptionsFrom
	}
	if s.Line == 0 {
		return s.File
	}
	return fmt.Sprintf("%s:%d", s.File, s.Line)
}

// Inspect measures what the next start needs, and finds the limits that it will run under.
func (h Host) Inspect(ctx context.Context, c *Cluster, pools []kernel.Pool) {
	c.Need = h.measure(ctx, c)

	var groups kernel.Cgroups
	switch {
	case c.Launcher == BySystemd:
		groups = kernel.Cgroups{"": c.unit.Cgroup()}
	case c.Launcher == ByPatroni && c.Server != nil:
		groups = kernel.ReadCgroups(h.Root, strconv.Itoa(c.Server.PID))
	case h.Systemd != nil:
		groups = kernel.Cgroups{"": "/system.slice"} // where its scope will be
	default:
		groups = kernel.ReadCgroups(h.Root, "self")
	}
	c.Limits = groups.Limits(h.Root, pools)
	if c.Launcher == BySystemd {
		h.unitLimits(c)
	}
	for _, limit := range c.Limits {
		c.bind(limit.Nodes)
	}
}

// unitLimits adds what the unit's files impose, which no cgroup shows while the unit is stopped.
func (h Host) unitLimits(c *Cluster) {
	value, file := c.unit.Get("MemoryMax")
	if limit, err := size.Parse(value); err == nil {
		c.Limits = append(c.Limits, kernel.Limit{File: file, Max: limit, Binding: kernel.MemoryCountsHugePages(h.Root)})
	}
	c.bind(kernel.ParseNodes(c.unit.Value("AllowedMemoryNodes")))
	if c.unit.Value("NUMAPolicy") == "bind" {
		c.bind(kernel.ParseNodes(c.unit.Value("NUMAMask")))
	}
	for _, arg := range c.unit.Command(nil) {
		if nodes, ok := strings.CutPrefix(arg, "--membind="); ok { // numactl
			c.bind(kernel.ParseNodes(nodes))
		}
	}
}

// bind narrows the nodes that the cluster may take memory from.
func (c *Cluster) bind(nodes []kernel.Node) {
	if c.Nodes == nil {
		c.Nodes = nodes
	} else if nodes != nil {
		c.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(n kernel.Node) bool { return !slices.Contains(nodes, n) })
	}
}
