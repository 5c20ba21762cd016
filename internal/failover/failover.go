// Package failover defines a program that starts no server, but promotes a standby when a primary stays away.
// Each is a package below this one, and a line in managers.
package failover

import (
	"context"
	"fmt"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/proc"
)

// Manager is one kind of failover manager.
type Manager interface {
	// Detect is asked about a running cluster. It returns zero if the manager does not watch that server.
	Detect(ctx context.Context, s Search, c *cluster.Cluster) cluster.Failover
}

// Search is where to look.
type Search struct {
	machine.Host
	Processes proc.Table
	// BeforeRestart says that a restart is being planned, and that the cluster's activity has been read.
	// Only then may a manager log in.
	BeforeRestart bool
}

// HasOwnFailover reports whether the cluster's launcher decides on failovers itself, or is anyway left to the operator.
func HasOwnFailover(c *cluster.Cluster) bool { return c.Patroni != nil || c.Supervisor != "" }

// Abilities narrows those of a cluster's launcher. It does no I/O.
func Abilities(c *cluster.Cluster, own cluster.Abilities) cluster.Abilities {
	if c.Failover != nil && c.Failover.Pgpool != nil && own.StopAndStart {
		own.Name = "Pgpool-II"
		own.StopAndStart = false
	}
	return own
}

// RestartOption narrows that of the launcher of a cluster which has a Failover. It does no I/O.
// byHand is the steps with which root restarts the server through that launcher.
func RestartOption(c *cluster.Cluster, policy cluster.RestartPolicy, own cluster.RestartOption, byHand string) cluster.RestartOption {
	f := c.Failover
	if f.Pgpool != nil {
		return besidePgpool(c, byHand)
	}
	if f.Repmgr == nil || !policy.PauseRepmgr {
		return cluster.RestartOption{Declined: f.Name + " could take a restart for a failure, and promote a standby", Fix: f.Steps}
	}
	own.Repmgr = f.Repmgr
	return own
}

// besidePgpool leaves the restart to the operator, whatever the launcher. The steps do not go through pghuge,
// since the signs of a Pgpool on another host stay when that is stopped.
func besidePgpool(c *cluster.Cluster, byHand string) cluster.RestartOption {
	risk := c.Failover.Pgpool
	fix := risk.Steps(byHand)
	if other := c.Failover; other.Name != "" {
		fix += fmt.Sprintf(" %s watches it too. Do the above where its steps say to restart, or to run this again: %s",
			other.Name, other.Steps)
	} else if !risk.Elsewhere && c.Supervisor == "" {
		fix += " While Pgpool is stopped, you can also run this again, and leave the restart to pghuge."
	}
	return cluster.RestartOption{Declined: risk.Why(), Fix: fix}
}
