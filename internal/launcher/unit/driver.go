package unit

import (
	"context"
	"fmt"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/launcher/pgctl"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/systemd"
)

// Drives implements launcher.Driver.
func (Launcher) Drives(name cluster.Launcher) bool { return name == cluster.BySystemd }

// Describe implements launcher.Driver.
func (Launcher) Describe(i cluster.Instance, verb string, _ cluster.RestartMethod) (target, action string) {
	return i.Unit, verb + " " + i.Unit
}

// Job implements launcher.Driver. A systemd that does not answer is waited for, since it may be reloading.
func (Launcher) Job(ctx context.Context, c control.Control) (control.Job, error) {
	if c.Systemd == nil {
		return control.Job{}, fmt.Errorf("%s runs it, and systemd is not running", c.Instance.Unit)
	}
	state, err := c.Systemd.State(ctx, c.Instance.Unit)
	if err != nil {
		return control.Job{What: fmt.Sprintf("waiting for systemd to answer (%v)", err)}, nil
	}
	job := control.Job{HasProcess: state.MainPID != 0}
	switch {
	case state.Active == "deactivating":
		job.What = "being stopped by systemd"
	case state.Busy && state.Active == "activating":
		job.What = "being started by systemd"
		job.Starts = true
	case state.Busy:
		job.What = "waiting for systemd to begin its job"
	}
	return job, nil
}

// owns reports whether the unit runs a server, which may be nil. One that was started by hand makes the unit's jobs fail.
func owns(ctx context.Context, c control.Control, server *cluster.Server) (bool, error) {
	if server == nil {
		return false, nil
	}
	state, err := c.Systemd.State(ctx, c.Instance.Unit)
	if err != nil {
		return false, fmt.Errorf("systemd does not say whether %s runs it: %w", c.Instance.Unit, err)
	}
	return state.MainPID == server.PID || state.MainPID == 0 && state.Active == "active", nil
}

// Stop implements launcher.Driver.
func (Launcher) Stop(ctx context.Context, c control.Control, server *cluster.Server) error {
	owned, err := owns(ctx, c, server)
	if err != nil {
		return err
	}
	if server != nil && !owned {
		return pgctl.Launcher{}.Stop(ctx, c, server)
	}
	// With no server, this still ends a unit that is waiting to restart one.
	return c.Systemd.Queue(ctx, systemd.Stop, c.Instance.Unit)
}

// Start implements launcher.Driver.
func (Launcher) Start(ctx context.Context, c control.Control) (*cluster.Server, error) {
	return queue(ctx, c, systemd.Start)
}

// Restart implements launcher.Driver. It is one job where it can be, which brings dependent units back too.
func (l Launcher) Restart(ctx context.Context, c control.Control, server *cluster.Server) (*cluster.Server, error) {
	owned, err := owns(ctx, c, server)
	if err != nil {
		return nil, err
	}
	if owned {
		return queue(ctx, c, systemd.Restart)
	}
	if err := c.StopAndWait(ctx, server); err != nil {
		return nil, err
	}
	return l.Start(ctx, c)
}

func queue(ctx context.Context, c control.Control, verb systemd.Verb) (*cluster.Server, error) {
	log := c.WatchLog(c.Files(c.Instance), c.Instance.LogFile, c.Instance.Unit)
	if state, err := c.Systemd.State(ctx, c.Instance.Unit); err == nil && state.NeedsReload {
		_ = c.Systemd.Reload(ctx) // the start is worth trying either way
	}
	if err := c.Systemd.Queue(ctx, verb, c.Instance.Unit); err != nil {
		return nil, err
	}
	return c.AwaitStart(ctx, log, nil)
}
