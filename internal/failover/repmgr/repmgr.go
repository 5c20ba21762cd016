// Package repmgr finds the repmgrd that watches a server, and pauses it.
package repmgr

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/failover"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/shell"
)

// Manager implements failover.Manager.
type Manager struct{}

// Detect goes by the library that repmgrd needs in every server. The repmgrd that promotes is on another host.
func (Manager) Detect(_ context.Context, s failover.Search, c *cluster.Cluster) cluster.Failover {
	if failover.HasOwnFailover(c) {
		return cluster.Failover{}
	}
	loaded, known := proc.Of(s.Root, c.Server.PID).Maps("repmgr.so")
	if !known {
		loaded = slices.ContainsFunc(c.Libraries(), func(library string) bool { return strings.Contains(library, "repmgr") })
	}
	if !loaded {
		return cluster.Failover{}
	}
	files := s.Files(c.Instance)
	r := cluster.Repmgr{Program: c.Path("repmgr")}
	var paths []string
	for _, pid := range s.Processes["repmgrd"] {
		for _, arg := range proc.Of(s.Root, pid).Args() {
			paths = append(paths, strings.TrimPrefix(strings.TrimPrefix(arg, "--config-file="), "-f"))
		}
	}
	for _, path := range slices.Concat(paths, files.Glob("/etc/repmgr.conf"), files.Glob("/etc/repmgr/*.conf"),
		files.Glob("/etc/repmgr/*/repmgr.conf"), files.Glob(cluster.DebianDir+"/*/*/repmgr.conf")) {
		// It has the grammar of postgresql.conf.
		// Without one that can be read, the restart is left to the operator.
		if config, _ := pgconf.Load(files, path, ""); r.Config == "" && strings.HasPrefix(path, "/") &&
			s.IsDataDir(c.Instance, config.Value("data_directory", "/")) {
			r.Config = path
		}
	}
	service := c.AsOwner(shell.Word(r.Program) + " -f " + shell.Word(cmp.Or(r.Config, "FILE")) + " service")
	byHand := fmt.Sprintf(
		"once `%s status` shows each repmgrd running, `%[1]s pause`; restart it; `%[1]s unpause`.", service)
	if r.Config == "" {
		return cluster.Failover{Name: "repmgrd", Steps: "With its repmgr.conf as FILE: " + byHand}
	}
	return cluster.Failover{Name: "repmgrd", Repmgr: &r, Steps: "Run this again with --repmgr pause. Or: " + byHand}
}
