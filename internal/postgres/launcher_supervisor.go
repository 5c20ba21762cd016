package postgres

import (
	"slices"

	"github.com/pghuge/pghuge/internal/kernel"
)

// supervisorLauncher is a program that starts the server again, or fails over, when someone else stops it.
type supervisorLauncher struct{ pgCtlLauncher }

var supervisors = []string{"runsv", "supervisord", "s6-supervise", "supervise", "pg_autoctl", "stolon-keeper"}

func (supervisorLauncher) claim(d *discovery, c *Cluster) {
	if c.process == nil || d.runByOwnUnit(c) || c.Patroni != nil {
		return
	}
	if parent := d.processName(c.process.parent); slices.Contains(supervisors, parent) {
		c.Supervisor = parent
	} else if c.process.service == "pacemaker.service" {
		c.Supervisor = "pacemaker"
	}
}

func (supervisorLauncher) runs(c *Cluster) bool { return c.Supervisor != "" }

func (supervisorLauncher) limits(h Host, c *Cluster, pools []kernel.Pool) { h.serverLimits(c, pools) }

func (supervisorLauncher) abilities(c *Cluster) Abilities { return Abilities{Name: c.Supervisor} }

func (supervisorLauncher) offer(c *Cluster, _ Bounce) Offer {
	return Offer{Declined: c.Supervisor + " runs it", Fix: "Restart it through " + c.Supervisor + "."}
}
