package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/systemd"
)

// BySystemd is the cluster's own service.
const BySystemd Launcher = "systemd"

type unitLauncher struct{ pgCtlLauncher }

func (unitLauncher) claim(d *discovery, c *Cluster) {
	if c.Launcher == "" && c.Unit != "" && d.Systemd != nil {
		c.Launcher = BySystemd
	}
}

func (unitLauncher) runs(c *Cluster) bool { return c.Launcher == BySystemd }

func (unitLauncher) inspect(d *discovery, c *Cluster) {
	for _, unit := range slices.Sorted(slices.Values(c.Service.Dependents)) {
		if state, _ := d.Systemd.State(d.ctx, unit); state.Active == "active" {
			c.Dependents = append(c.Dependents, unit)
		}
	}
}

// limits includes what the unit's files impose, which no cgroup shows while the unit is stopped.
func (unitLauncher) limits(h Host, c *Cluster, pools []kernel.Pool) {
	c.Limits = kernel.Cgroups{"": c.unit.Cgroup()}.Limits(h.Root, pools)
	value, file := c.unit.Get("MemoryMax")
	if limit, err := size.Parse(value); err == nil {
		c.Limits = append(c.Limits, kernel.Limit{File: file, Max: limit, Binding: kernel.MemoryCountsHugePages(h.Root)})
	}
	c.bind(kernel.ParseNodes(c.unit.Value("AllowedMemoryNodes")))
	if c.unit.Value("NUMAPolicy") == "bind" {
		c.bind(kernel.ParseNodes(c.unit.Value("NUMAMask")))
	}
	for _, arg := range c.unit.Command(nil) {
		if nodes, ok := strings.CutPrefix(arg, "--membind="); ok { // numactl
			c.bind(kernel.ParseNodes(nodes))
		}
	}
}

func (unitLauncher) abilities(c *Cluster) Abilities {
	retrying := c.Service.Active == "activating" && (c.Server == nil || !c.Server.Ready())
	return Abilities{StopAndStart: true, Start: true, StartHook: true, Retrying: retrying}
}

func (unitLauncher) offer(c *Cluster, _ Permit) (o Offer) {
	if c.ByHand {
		o.Findings.Warn(finding.StartedByHand, c.Name, "",
			"it was started by hand, outside systemd; it will be stopped with pg_ctl and started as %s", c.Unit)
	}
	return o
}

func (unitLauncher) describe(i Instance, verb string, _ Bounce) (target, action string) {
	return i.Unit, verb + " " + i.Unit
}

func (unitLauncher) job(ctx context.Context, c Control) (what string, process bool, err error) {
	if c.Systemd == nil {
		return "", false, fmt.Errorf("%s runs it, and systemd is not running", c.Instance.Unit)
	}
	state, err := c.Systemd.State(ctx, c.Instance.Unit)
	if err != nil || state.Busy || state.Active == "deactivating" {
		what = "waiting for its systemd job"
	}
	return what, state.MainPID != 0, nil
}

// owns reports whether the unit runs this server. One that was started by hand makes the unit's jobs fail.
func (unitLauncher) owns(ctx context.Context, c Control, server *Server) bool {
	state, err := c.Systemd.State(ctx, c.Instance.Unit)
	return err != nil || state.MainPID == server.PID || state.MainPID == 0 && state.Active == "active"
}

func (l unitLauncher) stop(ctx context.Context, c Control, server *Server) error {
	if server != nil && !l.owns(ctx, c, server) {
		return l.pgCtlLauncher.stop(ctx, c, server)
	}
	// With no server, this still ends a unit that is waiting to restart one.
	return c.Systemd.Queue(ctx, systemd.Stop, c.Instance.Unit)
}

func (l unitLauncher) start(ctx context.Context, c Control) (*Server, error) {
	return l.queue(ctx, c, systemd.Start)
}

// restart is one job where it can be, which brings dependent units back too.
func (l unitLauncher) restart(ctx context.Context, c Control, server *Server) (*Server, error) {
	if server != nil && l.owns(ctx, c, server) {
		return l.queue(ctx, c, systemd.Restart)
	}
	return l.pgCtlLauncher.restart(ctx, c, server)
}

func (unitLauncher) queue(ctx context.Context, c Control, verb systemd.Verb) (*Server, error) {
	log := c.watchLog(c.files(c.Instance), c.Instance.LogFile, c.Instance.Unit)
	if state, err := c.Systemd.State(ctx, c.Instance.Unit); err == nil && state.NeedsReload {
		_ = c.Systemd.Reload(ctx) // the start is worth trying either way
	}
	if err := c.Systemd.Queue(ctx, verb, c.Instance.Unit); err != nil {
		return nil, err
	}
	return c.awaitStart(ctx, log, nil)
}
