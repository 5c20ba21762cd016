package postgres

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
)

// supervisorLauncher is a program that starts the server again, or fails over, when someone else stops it.
type supervisorLauncher struct{ pgCtlLauncher }

func (supervisorLauncher) claim(d *discovery, c *Cluster) {
	if c.process == nil || c.Patroni != nil || c.Supervisor != "" {
		return
	}
	// The first three would end it with SIGTERM, which waits for every client.
	dir, _ := d.Root.Readlink(procPath(c.process.parent, "cwd"))
	dir = ShellWord(cmp.Or(dir, "SERVICE"))
	parent := d.processName(c.process.parent)
	steps := map[string]string{
		"runsv":         "`sv interrupt " + dir + "`",
		"s6-supervise":  "`s6-svc -i " + dir + "`",
		"supervise":     "`svc -i " + dir + "`",
		"supervisord":   "`supervisorctl signal INT " + ShellWord(cmp.Or(c.process.getenv("SUPERVISOR_PROCESS_NAME"), "NAME")) + "`",
		"stolon-keeper": "restart its keeper, the standbys' first",
	}[parent]
	if parent == "pg_autoctl" {
		steps = d.autoctlSteps(c)
	}
	if steps != "" && !d.runByOwnUnit(c) {
		c.Supervisor, c.Steps = parent, steps
	}
}

// autoctlSteps stop the server while the monitor expects it. pg_autoctl itself starts it again.
func (d *discovery) autoctlSteps(c *Cluster) string {
	files, data := d.files(c.Instance), ShellWord(c.DataDir)
	stop := fmt.Sprintf("`%s stop -D %s`", ShellWord(c.program("pg_ctl")), data)
	if strings.Contains(files.Text(filepath.Join(c.DataDir, "postgresql-auto-failover.conf")), "pgautofailover") {
		return fmt.Sprintf("as %s, %s; it is the monitor, and nothing fails over while it is away", c.Owner.Name, stop)
	}
	enable, order := "pg_autoctl enable maintenance --pgdata "+data, ""
	if !files.Exists(filepath.Join(c.DataDir, "standby.signal")) {
		enable, order = enable+" --allow-failover", "once its standbys are done, since one of them takes over, "
	}
	return fmt.Sprintf("%sas %s, `%s`; %s if it still runs; `pg_autoctl disable maintenance --pgdata %s`",
		order, c.Owner.Name, enable, stop, data)
}

func (supervisorLauncher) runs(c *Cluster) bool { return c.Supervisor != "" }

func (supervisorLauncher) limits(h Host, c *Cluster, pools []kernel.Pool) { h.serverLimits(c, pools) }

func (supervisorLauncher) abilities(c *Cluster) Abilities { return Abilities{Name: c.Supervisor} }

func (supervisorLauncher) offer(c *Cluster, _ Permit) Offer {
	return Offer{Declined: c.Supervisor + " runs it", Fix: "Restart it through " + c.Supervisor + ": " + c.Steps + "."}
}
