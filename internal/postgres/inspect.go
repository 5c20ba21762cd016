package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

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

// Cluster is an instance with its server and its settings as they are now, found without a search.
func (h Host) Cluster(i Instance) *Cluster {
	c := &Cluster{Instance: i, Server: h.Server(i)}
	c.Replication = h.replication(i, c.Server)
	h.ReadConfig(c)
	return c
}

// Configure sets Config and what follows from it.
func (c *Cluster) Configure(config pgconf.Config, err error) {
	config = c.Patroni.overlay(config)
	c.Config, c.ConfigErr, c.Mode, c.PageSize = config, err, pgconf.Try, 0
	c.TooLarge = errors.Is(err, pgconf.ErrLimit)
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

// OtherMemoryType finds a shared_memory_type that cannot be on huge pages.
func (c *Cluster) OtherMemoryType() (pgconf.Setting, bool) {
	s, _ := c.Config.Lookup("shared_memory_type")
	return s, c.Config.Enum("shared_memory_type", "mmap") != "mmap"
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

// Inspect measures what the next start needs unless that is known, and finds the limits that it will run under.
func (h Host) Inspect(ctx context.Context, c *Cluster, pools []kernel.Pool) {
	if c.Need.Bytes == 0 {
		c.Need = h.measure(ctx, c)
	}

	c.RingSets = h.ringSets(c)
	c.launcher().limits(h, c, pools)
	for _, limit := range c.Limits {
		c.bind(limit.Nodes)
	}
}

// serverLimits is for a launcher that starts the next server where the running one is.
func (h Host) serverLimits(c *Cluster, pools []kernel.Pool) {
	if c.Server == nil {
		pgCtlLauncher{}.limits(h, c, pools)
	} else {
		c.Limits = kernel.ReadCgroups(h.Root, strconv.Itoa(c.Server.PID)).Limits(h.Root, pools)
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
