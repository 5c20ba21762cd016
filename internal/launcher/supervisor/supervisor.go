// Package supervisor is the launcher of a server that another program starts again, or fails over, when someone stops it:
// runit, s6, daemontools, supervisord, Stolon or pg_auto_failover.
package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/shell"
)

// Launcher has no driver: the restart is left to the operator.
type Launcher struct{}

// Detector implements launcher.Launcher.
func (Launcher) Detector(h machine.Host, _ proc.Table) discover.Detector {
	return &detector{Host: h}
}

// Placement implements launcher.Launcher.
func (Launcher) Placement(h machine.Host, c *cluster.Cluster, pools []kernel.Pool) launcher.Placement {
	return launcher.BesideServer(h, c, pools)
}

// Runs implements launcher.Launcher.
func (Launcher) Runs(c *cluster.Cluster) bool { return c.Supervisor != "" }

// Abilities implements launcher.Launcher.
func (Launcher) Abilities(c *cluster.Cluster) cluster.Abilities {
	return cluster.Abilities{Name: c.Supervisor}
}

// RestartOption implements launcher.Launcher.
func (Launcher) RestartOption(c *cluster.Cluster, _ cluster.RestartPolicy) cluster.RestartOption {
	return cluster.RestartOption{Declined: c.Supervisor + " runs it", Fix: "Restart it through " + c.Supervisor + ": " + c.Steps + "."}
}

// ByHand implements launcher.Launcher.
func (Launcher) ByHand(c *cluster.Cluster) launcher.ByHand {
	return launcher.ByHand{Restart: "restart it through " + c.Supervisor + ": " + c.Steps}
}

type detector struct {
	discover.DetectOnly
	machine.Host
}

func (d *detector) Detect(_ context.Context, c cluster.Cluster) cluster.Cluster {
	if c.Process == nil || c.Patroni != nil || c.Supervisor != "" {
		return c
	}
	// The restart commands of the first three would end the server with SIGTERM, which waits for every client.
	dir := shell.Word(cmp.Or(proc.Of(d.Root, c.Process.Parent).Cwd(), "SERVICE"))
	parent := proc.Of(d.Root, c.Process.Parent).Name()
	signal := map[string]string{
		"runsv":        "sv interrupt " + dir,
		"s6-supervise": "s6-svc -i " + dir,
		"supervise":    "svc -i " + dir,
		"supervisord":  "supervisorctl signal INT " + shell.Word(cmp.Or(c.Process.Env.Get("SUPERVISOR_PROCESS_NAME"), "NAME")),
	}[parent]
	var steps string
	switch {
	case signal != "":
		steps = "`" + d.asUserOf(c.Process.Parent, &c, signal) + "`"
	case parent == "stolon-keeper":
		steps = "restart its keeper, the standbys' first"
	case parent == "pg_autoctl":
		steps = d.autoctlSteps(&c)
	}
	if steps != "" && !discover.RunByOwnUnit(d.Host, &c) {
		c.Supervisor = parent
		c.Steps = steps
		c.SupervisorPromotes = signal == ""
	}
	return c
}

// asUserOf gives a command root's rights only if the supervisor has them. Any other is the owner's, who chooses its
// name and its directory, and the command writes to a file in there.
func (d *detector) asUserOf(supervisor int, c *cluster.Cluster, command string) string {
	if user, known := proc.Of(d.Root, supervisor).Status().User(); known && user.UID == 0 {
		return command
	}
	return c.AsOwner(command)
}

// autoctlSteps stop the server while the monitor expects it. pg_autoctl itself starts it again.
func (d *detector) autoctlSteps(c *cluster.Cluster) string {
	files := d.Files(c.Instance)
	data := shell.Word(c.DataDir)
	if strings.Contains(files.Text(filepath.Join(c.DataDir, "postgresql-auto-failover.conf")), "pgautofailover") {
		// The next server can be there before pg_ctl has seen this one go, and it would then wait in vain.
		return "`" + cluster.StopCommand(c) + " --no-wait`; it is the monitor, and nothing fails over while it is away"
	}
	autoctl := d.autoctlCommand(c)
	enable := autoctl + " enable maintenance --pgdata " + data
	order := ""
	if !files.Exists(filepath.Join(c.DataDir, "standby.signal")) {
		enable = enable + " --allow-failover"
		order = "once its standbys are done, since one of them takes over, "
	}
	return fmt.Sprintf("%s`%s`; `%s` if it still runs; `%s disable maintenance --pgdata %s`",
		order, enable, cluster.StopCommand(c), autoctl, data)
}

// autoctlCommand is the running pg_autoctl with the variables by which it finds its files. sudo passes on neither
// those nor a PATH.
func (d *detector) autoctlCommand(c *cluster.Cluster) string {
	var words []string
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"} {
		if value := c.Process.Env.Get(name); value != "" {
			words = append(words, shell.Word(name+"="+value))
		}
	}
	if words != nil {
		words = append([]string{"env"}, words...)
	}
	program, _ := proc.Of(d.Root, c.Process.Parent).Program()
	program = cmp.Or(program, "pg_autoctl")
	return c.AsOwner(strings.Join(append(words, shell.Word(program)), " "))
}
