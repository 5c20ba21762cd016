// Package pgctl is the launcher of a server that pghuge starts itself, with pg_ctl or Debian's pg_ctlcluster.
package pgctl

import (
	"cmp"
	"context"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/proc"
)

// Launcher runs whatever nothing else does.
type Launcher struct{}

type detector struct{ discover.DetectOnly }

func (detector) Detect(_ context.Context, c cluster.Cluster) cluster.Cluster {
	if c.Launcher == "" && c.Debian != "" {
		c.Launcher = cluster.ByCtlCluster
	}
	c.Launcher = cmp.Or(c.Launcher, cluster.ByPgCtl)
	return c
}

// Detector implements launcher.Launcher.
func (Launcher) Detector(_ machine.Host, _ proc.Table) discover.Detector {
	return detector{}
}

// Placement implements launcher.Launcher.
func (Launcher) Placement(h machine.Host, _ *cluster.Cluster, pools []kernel.Pool) launcher.Placement {
	return launcher.InOwnScope(h, pools)
}

// Runs implements launcher.Launcher.
func (l Launcher) Runs(c *cluster.Cluster) bool { return l.Drives(c.Launcher) }

// Abilities implements launcher.Launcher.
func (Launcher) Abilities(*cluster.Cluster) cluster.Abilities {
	return cluster.Abilities{StopAndStart: true, Start: true}
}

// RestartOption implements launcher.Launcher.
func (Launcher) RestartOption(c *cluster.Cluster, _ cluster.RestartPolicy) (o cluster.RestartOption) {
	if c.ByHand {
		o.Findings.Warn(finding.StartedByHand, c.Name,
			"Give it a unit, so that it gets the start hook and starts at boot.",
			"it was started by hand, outside systemd; it will be started again with the same options, in a scope of its own")
	}
	if c.Launcher == cluster.ByPgCtl && c.LogFile == "" {
		o.Findings.Note(finding.StartedByHand, c.Name, "",
			"its output goes to a terminal or a pipe; after the restart it goes to %s", fallbackLog)
	}
	return o
}

// Patiently are options for a stop. pg_ctl gives up after a minute, and would leave a server that stops slowly stopped.
const Patiently = " -m fast -t 86400"

// ByHand implements launcher.Launcher.
func (Launcher) ByHand(c *cluster.Cluster) launcher.ByHand {
	if c.Debian != "" {
		return launcher.ByHand{Start: c.DebianCommand("start"), Restart: "`" + c.DebianCommand("restart") + "`"}
	}
	// Only a restart keeps the options of the last start, and it fails for a cluster that has never run.
	verb := "start"
	if len(c.Options) > 0 {
		verb = "restart"
	}
	return launcher.ByHand{Start: c.PgCtlCommand(verb), Restart: "`" + c.PgCtlCommand("restart") + Patiently + "`"}
}
