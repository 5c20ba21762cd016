// Package efm finds EDB's Failover Manager.
package efm

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/failover"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/shell"
)

var (
	efmDataDir = regexp.MustCompile(`(?m)^\s*db\.data\.dir\s*=[ \t]*(\S+)`)
	efmRelease = regexp.MustCompile(`\befm-[^/]+`)
)

// Manager implements failover.Manager.
type Manager struct{}

// Detect finds a running agent of EDB's Failover Manager whose properties name this data directory, or none.
func (Manager) Detect(_ context.Context, s failover.Search, c *cluster.Cluster) cluster.Failover {
	if failover.HasOwnFailover(c) {
		return cluster.Failover{}
	}
	for _, pid := range s.Processes["java"] {
		agent := proc.Of(s.Root, pid)
		path, isAgent := propertiesOf(agent.Args())
		if !isAgent {
			continue
		}
		// Properties that cannot be read name no directory.
		if m := efmDataDir.FindStringSubmatch(s.Root.Text(path)); m != nil && !s.IsDataDir(c.Instance, m[1]) {
			continue
		}
		unit := cmp.Or(kernel.ReadCgroups(agent).Service(), "edb-"+cmp.Or(efmRelease.FindString(path), "efm"))
		return cluster.Failover{Name: "Failover Manager", Steps: fmt.Sprintf("See that primary.shutdown.as.failure is "+
			"false, run `systemctl stop %s`, run this again, and then `systemctl start %[1]s`.", shell.Word(unit))}
	}
	return cluster.Failover{}
}

// propertiesOf finds the file that an agent was started with. The agent runs on after that is moved or removed.
func propertiesOf(args []string) (path string, isAgent bool) {
	for _, arg := range args {
		if filepath.IsAbs(arg) && strings.HasSuffix(arg, ".properties") {
			path = arg
		}
	}
	hasMainClass := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "com.enterprisedb.efm.") })
	return path, hasMainClass || strings.HasPrefix(path, "/etc/edb/efm-")
}
