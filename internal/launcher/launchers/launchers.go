// Package launchers is the list of launchers, and finds the one of a cluster.
package launchers

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/failover"
	"github.com/pghuge/pghuge/internal/launcher"
	"github.com/pghuge/pghuge/internal/launcher/pacemaker"
	patronilauncher "github.com/pghuge/pghuge/internal/launcher/patroni"
	"github.com/pghuge/pghuge/internal/launcher/pgctl"
	"github.com/pghuge/pghuge/internal/launcher/supervisor"
	"github.com/pghuge/pghuge/internal/launcher/unit"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/shell"
)

// all is every way of running a server. Of those that run a cluster, the first is its launcher.
var all = []launcher.Launcher{
	patronilauncher.Launcher{},
	pacemaker.Launcher{},
	supervisor.Launcher{},
	unit.Launcher{},
	pgctl.Launcher{},
}

// Discover finds the clusters of a host, and what runs each. It also returns the processes that it went by.
func Discover(ctx context.Context, h machine.Host, q cluster.Query) (cluster.Found, proc.Table, error) {
	processes, err := proc.List(h.Root)
	if err != nil {
		return cluster.Found{}, nil, err
	}
	var detectors []discover.Detector
	for _, l := range all {
		detectors = append(detectors, l.Detector(h, processes))
	}
	found, err := discover.Run(ctx, h, q, processes, detectors)
	return found, processes, err
}

// Of is the launcher that runs a cluster.
func Of(c *cluster.Cluster) launcher.Launcher {
	for _, l := range all {
		if l.Runs(c) {
			return l
		}
	}
	return unknown{c.Launcher}
}

// Driver is that of the launcher which an instance names. For a name that this release does not know, each call fails.
func Driver(i cluster.Instance) launcher.Driver {
	for _, l := range all {
		if driver, drives := l.(launcher.Driver); drives && driver.Drives(i.Launcher) {
			return driver
		}
	}
	return unknown{i.Launcher}
}

// Abilities is what a cluster's launcher can do now, under the eyes of its failover managers. It does no I/O.
func Abilities(c *cluster.Cluster) cluster.Abilities {
	return failover.Abilities(c, Of(c).Abilities(c))
}

// RestartOption is what a cluster's launcher and its failover managers say to a restart. It does no I/O.
func RestartOption(c *cluster.Cluster, policy cluster.RestartPolicy) cluster.RestartOption {
	l := Of(c)
	option := l.RestartOption(c, policy)
	if c.Failover != nil {
		option = failover.RestartOption(c, policy, option, l.ByHand(c).Restart)
	}
	if c.LauncherErr != nil && option.Declined == "" {
		return cluster.RestartOption{
			Declined: fmt.Sprintf("pghuge cannot be sure what runs it: %v", c.LauncherErr),
			Fix:      "Correct that and run this again, or restart it yourself.",
		}
	}
	return option
}

// StartCommand is what root would type to start a stopped cluster. It is "" where its launcher does that by itself.
func StartCommand(c *cluster.Cluster) string {
	if !Abilities(c).StopAndStart {
		return ""
	}
	return Of(c).ByHand(c).Start
}

// EditCommand is what root would type to give the line of a setting a plain value. It is "" if that would not last,
// or if only root could make the edit and another user could redirect it.
func EditCommand(c *cluster.Cluster, s pgconf.Setting, value string) string {
	if s.Line == 0 || Abilities(c).WritesSettings && filepath.Base(s.File) != "postgresql.auto.conf" {
		return ""
	}
	edit := fmt.Sprintf("sed -i --follow-symlinks '%ds/.*/%s = %s/' %s", s.Line, s.Name, value, shell.Word(s.File))
	if c.ReadOnly[s.File] == nil {
		return c.AsOwner(edit)
	}
	if _, isRoots := errors.AsType[cluster.RootsFileError](c.ReadOnly[s.File]); isRoots {
		return edit
	}
	return ""
}
