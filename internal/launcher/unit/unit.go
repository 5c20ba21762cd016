// Package unit is the launcher of a server that has a systemd service of its own.
package unit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher"
	"github.com/pghuge/pghuge/internal/launcher/pgctl"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/shell"
	"github.com/pghuge/pghuge/internal/size"
)

// Launcher is the cluster's own service.
type Launcher struct{}

type detector struct {
	discover.DetectOnly
	machine.Host
}

func (d detector) Detect(_ context.Context, c cluster.Cluster) cluster.Cluster {
	if c.Launcher == "" && c.Unit != "" && d.Systemd != nil {
		c.Launcher = cluster.BySystemd
	}
	return c
}

// Inspect finds the active units that would stop along with the cluster's.
func (d detector) Inspect(ctx context.Context, c cluster.Cluster) cluster.Cluster {
	if c.Launcher != cluster.BySystemd || c.Supervisor != "" {
		return c
	}
	for _, name := range slices.Sorted(slices.Values(c.Service.Dependents)) {
		if state, err := d.Systemd.State(ctx, name); err != nil {
			c.NoteLauncherErr(fmt.Errorf("systemd does not answer for %s, which stops along with it: %w", name, err))
		} else if state.Active == "active" {
			c.Dependents = append(c.Dependents, name)
		}
	}
	return c
}

// Detector implements launcher.Launcher.
func (Launcher) Detector(h machine.Host, _ proc.Table) discover.Detector {
	return detector{Host: h}
}

// Placement implements launcher.Launcher.
func (Launcher) Placement(h machine.Host, c *cluster.Cluster, pools []kernel.Pool) launcher.Placement {
	files := c.UnitFile
	p := launcher.InCgroups(h, kernel.Cgroups{"": files.Cgroup()}, pools)
	// No cgroup shows what the unit's files impose while the unit is stopped.
	value, file := files.Get("MemoryMax")
	if limit, err := size.Parse(value); err == nil {
		p.Limits = append(p.Limits, kernel.Limit{File: file, Max: limit, Binding: kernel.MemoryCountsHugePages(h.Root)})
	}
	p.Bind(kernel.ParseNodes(files.Value("AllowedMemoryNodes")))
	if files.Value("NUMAPolicy") == "bind" {
		p.Bind(kernel.ParseNodes(files.Value("NUMAMask")))
	}
	for _, arg := range files.Command(nil) {
		if nodes, ok := strings.CutPrefix(arg, "--membind="); ok { // numactl
			p.Bind(kernel.ParseNodes(nodes))
		}
	}
	return p
}

// Runs implements launcher.Launcher.
func (Launcher) Runs(c *cluster.Cluster) bool { return c.Launcher == cluster.BySystemd }

// Abilities implements launcher.Launcher.
func (Launcher) Abilities(c *cluster.Cluster) cluster.Abilities {
	retrying := c.Service.Active == "activating" && (c.Server == nil || !c.Server.Ready())
	return cluster.Abilities{StopAndStart: true, Start: true, StartHook: true, Retrying: retrying}
}

// RestartOption implements launcher.Launcher.
func (Launcher) RestartOption(c *cluster.Cluster, _ cluster.RestartPolicy) (o cluster.RestartOption) {
	if c.ByHand {
		o.Findings.Warn(finding.StartedByHand, c.Name, "",
			"it was started by hand, outside systemd; it will be stopped with pg_ctl and started as %s", c.Unit)
	}
	return o
}

// ByHand implements launcher.Launcher.
func (Launcher) ByHand(c *cluster.Cluster) launcher.ByHand {
	restart := "systemctl restart " + shell.Word(c.Unit)
	steps := launcher.ByHand{Start: restart, Restart: "`" + restart + "`"}
	if c.ByHand {
		steps.Restart = "`" + c.PgCtlCommand("stop") + pgctl.Patiently + "`; " + steps.Restart
	}
	return steps
}
