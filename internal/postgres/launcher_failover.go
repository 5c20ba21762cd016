package postgres

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
)

// Failover is a manager that starts no server, but promotes a standby when a primary stays away.
type Failover struct {
	Name string
	// Steps says how to restart beside it.
	Steps string
	// Repmgr is set where pghuge can pause it.
	Repmgr *Repmgr
}

// failoverLauncher is a unit or pg_ctl under the eyes of such a manager. It only decides whether they may restart.
type failoverLauncher struct{ pgCtlLauncher }

func (failoverLauncher) claim(d *discovery, c *Cluster) {
	if c.process != nil && c.Patroni == nil && c.Supervisor == "" {
		c.Failover = cmp.Or(d.findRepmgr(c), d.findEFM(c))
	}
}

func (failoverLauncher) runs(c *Cluster) bool { return c.Failover != nil }

func (failoverLauncher) inspect(d *discovery, c *Cluster) { c.Instance.launcher().inspect(d, c) }

func (failoverLauncher) limits(h Host, c *Cluster, pools []kernel.Pool) {
	c.Instance.launcher().limits(h, c, pools)
}

func (failoverLauncher) abilities(c *Cluster) Abilities { return c.Instance.launcher().abilities(c) }

func (failoverLauncher) offer(c *Cluster, permit Permit) Offer {
	if f := c.Failover; f.Repmgr == nil || !permit.PauseRepmgr {
		return Offer{Declined: f.Name + " could take a restart for a failure, and promote a standby", Fix: f.Steps}
	}
	o := c.Instance.launcher().offer(c, permit)
	o.Repmgr = c.Failover.Repmgr
	return o
}

var efmDataDir = regexp.MustCompile(`(?m)^\s*db\.data\.dir\s*=[ \t]*(\S*)`)

// findEFM finds a running agent of EDB's Failover Manager whose properties name this data directory, or none.
func (d *discovery) findEFM(c *Cluster) *Failover {
	for _, path := range d.Root.Glob("/etc/edb/efm-*/*.properties") {
		if m := efmDataDir.FindStringSubmatch(d.Root.Text(path)); m != nil && m[1] != "" && !d.isDataDir(c, m[1]) {
			continue
		}
		agents, _ := d.processes(func(name string) bool { return name == "java" })
		for _, agent := range agents {
			if args, _ := agent.CmdLine(); slices.Contains(args, path) {
				unit := cmp.Or(kernel.ReadCgroups(d.Root, fmt.Sprint(agent.PID)).Service(), "edb-"+filepath.Base(filepath.Dir(path)))
				return &Failover{Name: "Failover Manager", Steps: fmt.Sprintf("See that primary.shutdown.as.failure is "+
					"false, run `systemctl stop %s`, run this again, and then `systemctl start %[1]s`.", ShellWord(unit))}
			}
		}
	}
	return nil
}

func (d *discovery) isDataDir(c *Cluster, path string) bool {
	resolved, _ := d.files(c.Instance).Resolve(filepath.Clean(strings.TrimSpace(path)))
	return resolved == c.DataDir
}
