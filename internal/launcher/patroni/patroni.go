// Package patroni is the launcher of a member of a Patroni cluster.
package patroni

import (
	"fmt"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/shell"
	"github.com/pghuge/pghuge/internal/systemd"
)

// Launcher is Patroni, through its REST API.
type Launcher struct{}

// Detector implements launcher.Launcher.
func (Launcher) Detector(h machine.Host, processes proc.Table) discover.Detector {
	return &detector{Host: h, processes: processes, units: systemd.ReadIndex(h.Root)}
}

// Placement implements launcher.Launcher.
func (Launcher) Placement(h machine.Host, c *cluster.Cluster, pools []kernel.Pool) launcher.Placement {
	return launcher.BesideServer(h, c, pools)
}

// Runs implements launcher.Launcher.
func (Launcher) Runs(c *cluster.Cluster) bool { return c.Launcher == cluster.ByPatroni }

// Abilities implements launcher.Launcher.
func (Launcher) Abilities(c *cluster.Cluster) cluster.Abilities {
	return cluster.Abilities{
		Name: "Patroni", WritesSettings: true,
		// Only a running Patroni starts its server, and one that is paused does not.
		Start: c.Patroni.Role() != "" && !c.Patroni.Status.Paused,
		NoHook: finding.Finding{
			ID: finding.PatroniMember, Severity: finding.Info, Cluster: c.Name,
			Message: "Patroni's restarts bypass the start hook, so the pool must grow before each that needs more",
			Fix:     "Enable pghuge-refit.timer, and monitor with `pghuge check`.",
		},
	}
}

// RestartOption implements launcher.Launcher.
func (Launcher) RestartOption(c *cluster.Cluster, policy cluster.RestartPolicy) (o cluster.RestartOption) {
	status := c.Patroni.Status
	leader := policy.Leader
	switch {
	case c.Patroni.Err != nil:
		o.Declined = "its Patroni does not answer"
	case status.Paused:
		o.Declined = "its Patroni cluster is paused"
		o.Findings.Warn(finding.PatroniPaused, c.Name, "Run `patronictl resume` first.",
			"%s, so nothing is restarted", o.Declined)
	case status.Leader == "":
		o.Findings.Block(finding.PatroniNoLeader, c.Name, "Wait for a leader, or use --no-restart.",
			"its Patroni cluster has no healthy leader, and this member may be needed as one")
	case !status.Leads:
		o.Method = cluster.AsReplica
	case leader != cluster.AsLeader && leader != cluster.Switchover:
		o.Declined = "it is the Patroni leader"
		o.Fix = "Do the replicas first, then run this again with --patroni-leader switchover, or restart."
	case leader == cluster.Switchover && status.Candidates == 0:
		o.Findings.Block(finding.PatroniNoCandidate, c.Name, "Bring a replica back, or use --patroni-leader restart.",
			"no replica is streaming that could take the lead")
	case leader == cluster.Switchover && c.Patroni.Dynamic[patroni.SynchronousMode] != "" && status.Synchronous == 0:
		o.Method = leader
		o.Wait = "no replica is the synchronous standby yet, and only that may take the lead"
	default:
		o.Method = leader
	}
	return o
}

// ByHand implements launcher.Launcher.
func (Launcher) ByHand(c *cluster.Cluster) launcher.ByHand {
	return launcher.ByHand{Restart: restartSteps(c)}
}

func restartSteps(c *cluster.Cluster) string {
	if c.Patroni.Config.Path == "" {
		return "restart the member with patronictl"
	}
	restart := fmt.Sprintf("`%s -c %s restart --force %s %s`", c.AsOwner("patronictl"),
		shell.Word(c.Patroni.Config.Path), shell.Word(c.Patroni.Config.Scope), shell.Word(c.Patroni.Config.Name))
	if !c.Server.Huge || c.Mode != pgconf.Try {
		return restart
	}
	// On try the server would take its pages again, and a rollback turns them off only for a restart of its own.
	psql := fmt.Sprintf("%s -h %s -p %d -d postgres -c", c.AsOwner(shell.Word(c.Path("psql"))), shell.Word(c.Server.Socket), c.Server.Port)
	return fmt.Sprintf("for a rollback, `%s 'ALTER SYSTEM SET huge_pages = off'`; %s; `%[1]s 'ALTER SYSTEM RESET huge_pages'`, "+
		"and roll back again at the end", psql, restart)
}
