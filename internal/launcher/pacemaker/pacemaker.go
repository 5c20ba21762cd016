// Package pacemaker is the launcher of a Pacemaker resource: one of an OCF agent, such as pgsql or PAF's pgsqlms,
// or a systemd: one.
package pacemaker

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/launcher/supervisor"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/shell"
)

const name = "pacemaker"

// Launcher leaves the restart to the operator, as any supervisor does.
type Launcher struct{ supervisor.Launcher }

// Detector implements launcher.Launcher.
func (Launcher) Detector(h machine.Host, processes proc.Table) discover.Detector {
	// The kernel shortens the name of pacemaker-remoted.
	return &detector{Host: h, running: len(processes["pacemakerd"])+len(processes["pacemaker-remot"]) > 0}
}

// Runs implements launcher.Launcher.
func (Launcher) Runs(c *cluster.Cluster) bool { return c.Supervisor == name }

// Abilities implements launcher.Launcher.
func (Launcher) Abilities(c *cluster.Cluster) cluster.Abilities {
	return cluster.Abilities{Name: name, SharedStorage: c.SharedStorage, StartHook: !c.ByHand && c.Unit != ""}
}

type detector struct {
	discover.DetectOnly
	machine.Host
	running bool
	// ask is nil until Pacemaker has been asked, and then repeats its answer.
	ask func() ([]resource, error)
}

func (d *detector) Detect(ctx context.Context, c cluster.Cluster) cluster.Cluster {
	if c.Patroni != nil {
		return c
	}
	resources, err := d.resources(ctx)
	r, found := d.resourceOf(&c, resources)
	if !found {
		c.NoteLauncherErr(err)
		return c
	}
	restart := c.PgCtlCommand("restart")
	if r.isService() {
		restart = "systemctl restart " + shell.Word(r.unit())
	}
	const mode = "`crm_attribute --name maintenance-mode --update %t`"
	c.Supervisor = name
	c.SupervisorPromotes = true
	c.Steps = fmt.Sprintf(mode+"; `crm_resource --wait`; `%s`; "+mode, true, restart, false)
	// PAF has a copy of the data on each node. With the others, a file system of its own may move to another node.
	c.SharedStorage = r.Type != "pgsqlms" && slices.ContainsFunc([]string{c.ConfigFile, c.DataDir}, func(path string) bool {
		return path != "" && !d.Files(c.Instance).SameDevice(path, "/etc/passwd")
	})
	return c
}

// resourceOf goes by Pacemaker's configuration first: a server that is stopped, or that was restarted by hand in
// maintenance mode, shows no sign of it. The signs serve where Pacemaker does not answer.
func (d *detector) resourceOf(c *cluster.Cluster, resources []resource) (resource, bool) {
	own := resource{Class: "systemd", Type: c.Unit}
	for _, r := range resources {
		// Debian's postgresql.service stands for all its clusters.
		standsForIt := r.unit() == "postgresql.service" && c.Debian != "" && c.AtBoot
		switch {
		case r.isService() && (r.unit() == c.Unit || standsForIt):
			return own, true
		case slices.ContainsFunc(r.directories(), func(dir string) bool {
			return d.IsDataDir(c.Instance, dir) || filepath.Join(dir, "postgresql.conf") == c.ConfigFile
		}):
			return r, true
		}
	}
	switch p := c.Process; {
	case p == nil:
		return resource{}, false
	case p.Service != "" && d.Root.Exists(filepath.Join("/run/systemd/system", p.Service+".d", "50-pacemaker.conf")):
		return resource{Class: "systemd", Type: p.Service}, true
	default:
		return resource{Type: p.Env.Get("OCF_RESOURCE_TYPE")}, p.Env.Get("OCF_RESOURCE_INSTANCE") != "" ||
			p.Service == "pacemaker.service" || p.Service == "pacemaker_remote.service"
	}
}

// resources lists Pacemaker's resources, on a remote node too. There are none if Pacemaker is not running.
func (d *detector) resources(ctx context.Context) ([]resource, error) {
	if d.ask == nil {
		d.ask = sync.OnceValues(func() ([]resource, error) { return d.query(ctx) })
	}
	return d.ask()
}

func (d *detector) query(ctx context.Context) ([]resource, error) {
	if command.Find(d.Root, "cibadmin") == "" {
		return nil, nil
	}
	result, err := d.Run.Run(ctx, command.Spec{Args: []string{"cibadmin", "--query", "--scope", "resources"}})
	if err != nil && d.running {
		// What it has printed is left out: a resource's parameters can hold a password.
		return nil, fmt.Errorf("a Pacemaker is running, and does not list its resources: %w", err)
	}
	return parseResources(result.Stdout), nil
}
