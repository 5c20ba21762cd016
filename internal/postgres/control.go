package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/systemd"
)

// ErrStillBusy marks a server that was working, not failing, when the time ran out.
var ErrStillBusy = errors.New("it was left to finish")

// Control stops and starts one cluster. Each wait lasts at most Timeout, and ends no process.
type Control struct {
	Host
	Instance Instance
	Timeout  time.Duration
	// Waiting is told what a wait is for.
	Waiting func(what string)
}

// Checkpoint writes out dirty buffers while the server still serves, so that its
// shutdown has little left to do. The second pass takes what the first let accumulate.
func (c Control) Checkpoint(ctx context.Context) error {
	server := c.Server(c.Instance)
	if server == nil {
		return nil
	}
	c.Waiting("checkpointing")
	_, err := c.SQL(ctx, c.Instance, server, c.Timeout, "CHECKPOINT", "CHECKPOINT")
	return err
}

// Stop shuts the server down in fast mode. It first lets a start that is under way finish.
func (c Control) Stop(ctx context.Context) error {
	server, err := c.settle(ctx)
	if err != nil {
		return err
	}
	if c.Instance.Launcher == BySystemd && (server == nil || c.unitRuns(ctx, server)) {
		// With no server, this still ends a unit that is waiting to restart one.
		if err := c.Systemd.Queue(ctx, systemd.Stop, c.Instance.Unit); err != nil {
			return err
		}
	} else if server != nil {
		result, err := c.Run.Run(ctx, command.Spec{
			Args: []string{c.Instance.program("pg_ctl"), "stop", "-m", "fast", "-W"},
			User: &c.Instance.Owner, Env: []string{"PGDATA=" + c.Instance.DataDir, "LC_ALL=C"},
		})
		if err != nil && !c.stirs(true) {
			return result.Explain(err)
		}
	}
	// The lock file goes just before the process does, and only that frees the pages.
	return c.wait(ctx, func() string {
		if server != nil {
			if _, alive := c.postmaster(server.PID); alive {
				return "shutting down"
			}
		}
		job, _ := c.job(ctx)
		return job
	})
}

// Start starts the server unless it runs, and returns it once it is ready.
func (c Control) Start(ctx context.Context) (*Server, error) {
	server, err := c.settle(ctx)
	if server == nil && err == nil && c.Instance.Launcher == ByPatroni {
		api, err := c.api()
		if err != nil {
			return nil, err
		}
		return c.awaitMember(ctx, api, nil)
	}
	if server == nil && err == nil {
		server, err = c.launch(ctx, systemd.Start)
	}
	for _, unit := range c.Instance.Dependents {
		if err == nil {
			err = c.Systemd.Queue(ctx, systemd.Start, unit)
		}
	}
	return server, err
}

// Restart is Stop and Start. Under systemd it is one job, which brings dependent units back too.
func (c Control) Restart(ctx context.Context) (*Server, error) {
	server, err := c.settle(ctx)
	if err != nil {
		return nil, err
	}
	if server != nil && c.Instance.Launcher == BySystemd && c.unitRuns(ctx, server) {
		return c.launch(ctx, systemd.Restart)
	}
	if err := c.Stop(ctx); err != nil {
		return nil, err
	}
	return c.launch(ctx, systemd.Start)
}

// Outwait lets a stop or a start that a dead run set off come to its end, even one sent with its last breath.
func (c Control) Outwait(ctx context.Context) error {
	c.stirs(c.Server(c.Instance) != nil)
	var unsettled error
	err := c.wait(ctx, func() string {
		var server *Server
		if server, unsettled = c.settle(ctx); server != nil || unsettled != nil {
			return ""
		}
		// In its first and its last moments a postmaster has no lock file.
		if processes, _ := c.postmasters(); slices.ContainsFunc(processes, c.Instance.runsAs) {
			return "starting up or shutting down"
		}
		return ""
	})
	return cmp.Or(err, unsettled)
}

// stirs reports whether, within a moment, the server is anything but ready if it was up, or anything but absent if not.
// It takes a postmaster that long to show that it has been started or told to stop.
func (c Control) stirs(wasUp bool) bool {
	for range 25 {
		if server := c.Server(c.Instance); (server != nil) != wasUp || wasUp && !server.Ready() {
			return true
		}
		time.Sleep(20 * time.Millisecond)
	}
	return false
}

func (c Control) unitRuns(ctx context.Context, server *Server) bool {
	state, err := c.Systemd.State(ctx, c.Instance.Unit)
	return err != nil || state.MainPID == server.PID || state.MainPID == 0 && state.Active == "active"
}

// job says that the unit has a job, or returns "", and whether the unit has a main process.
func (c Control) job(ctx context.Context) (what string, mainProcess bool) {
	if c.Instance.Launcher != BySystemd {
		return "", false
	}
	state, err := c.Systemd.State(ctx, c.Instance.Unit)
	if err != nil || state.Busy || state.Active == "deactivating" {
		what = "waiting for its systemd job"
	}
	return what, state.MainPID != 0
}

// settle waits until the server is ready or absent.
func (c Control) settle(ctx context.Context) (server *Server, err error) {
	if c.Instance.Launcher == BySystemd && c.Systemd == nil {
		return nil, fmt.Errorf("%s runs it, and systemd is not running", c.Instance.Unit)
	}
	err = c.wait(ctx, func() string {
		job, mainProcess := c.job(ctx)
		switch server = c.Server(c.Instance); {
		case server == nil && mainProcess: // a unit of Type=simple is done before its server has a lock file
		case server == nil || server.Ready():
			return job
		case server.Phase == Stopping:
			return "shutting down"
		}
		return "starting up or replaying WAL"
	})
	return server, err
}

// wait polls until busy returns "".
func (c Control) wait(ctx context.Context, busy func() string) error {
	began := time.Now()
	for {
		what := busy()
		if what == "" {
			return nil
		}
		waited := time.Since(began)
		if waited > c.Timeout {
			return fmt.Errorf("it is still %s after %s, and %w", what, c.Timeout, ErrStillBusy)
		}
		c.Waiting(what)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(2*time.Millisecond+waited/50, 500*time.Millisecond)):
		}
	}
}
