// Package control stops and starts one server through its launcher's driver, and waits for what follows.
package control

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/lastresort"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/systemd"
)

// ErrStillBusy marks a server that was working, not failing, when the time ran out.
var ErrStillBusy = errors.New("it was left to finish")

// Driver stops and starts a server through one launcher.
type Driver interface {
	Job(ctx context.Context, c Control) (Job, error)
	// Stop only asks for a fast shutdown of the server, which may be nil. Start and Restart wait until it is ready.
	Stop(ctx context.Context, c Control, server *cluster.Server) error
	Start(ctx context.Context, c Control) (*cluster.Server, error)
	Restart(ctx context.Context, c Control, server *cluster.Server) (*cluster.Server, error)
}

// Switcher is a Driver that can hand the lead to another server.
type Switcher interface {
	// WatchLeader is called before old is stopped. Its result reports whether a later leader takes writes.
	WatchLeader(c Control, old *cluster.Server) (takesWrites func(context.Context) bool)
}

// Job is what a launcher is busy with. The zero value is nothing.
type Job struct {
	// What completes "it is still".
	What string
	// Starts says that the launcher has not called the start done yet.
	Starts bool
	// HasProcess says that the launcher has a process that is, or is to become, the server.
	HasProcess bool
}

// Control stops and starts one cluster through its launcher. Each wait lasts at most Timeout.
type Control struct {
	machine.Host
	Instance cluster.Instance
	Driver   Driver
	// Method is the kind of restart that the launcher has offered.
	Method  cluster.RestartMethod
	Timeout time.Duration
	// Waiting is told what a wait is for.
	Waiting func(what string)
	// Report is told what had to be done to end a stop.
	Report func(finding.Finding)
}

// Checkpoint writes out dirty buffers while the server still serves, so that its
// shutdown has little left to do. The second pass takes what the first let accumulate.
func (c Control) Checkpoint(ctx context.Context) error {
	server := postmaster.Find(c.Host, c.Instance)
	if server == nil || !server.Ready() {
		return nil
	}
	c.Waiting("checkpointing")
	results, err := c.Login(ctx, c.Instance, server).Run(ctx, c.Timeout, "CHECKPOINT", "CHECKPOINT")
	if err != nil {
		return err
	}
	return cmp.Or(results[0].Err, results[1].Err)
}

// Stop shuts the server down in fast mode. It first lets a start that is under way finish.
func (c Control) Stop(ctx context.Context) error {
	server, err := c.Settle(ctx)
	if err != nil {
		return err
	}
	defer c.endStalls(ctx, server)()
	return c.StopAndWait(ctx, server)
}

// StopAndWait has the driver stop the server, which may be nil, and waits until that has gone.
func (c Control) StopAndWait(ctx context.Context, server *cluster.Server) error {
	if err := c.Driver.Stop(ctx, c, server); err != nil {
		return err
	}
	began := time.Now()
	// The lock file goes just before the process does, and only that frees the pages.
	var unreachable error
	err := c.Wait(ctx, func() string {
		if server != nil {
			if _, alive := postmaster.Read(c.Host, server.PID); alive {
				return c.describeSlowShutdown(server.PID, began)
			}
		}
		job, err := c.Driver.Job(ctx, c)
		unreachable = err
		return job.What
	})
	return cmp.Or(err, unreachable)
}

// Start starts the server unless it runs, and returns it once it is ready.
func (c Control) Start(ctx context.Context) (*cluster.Server, error) {
	server, err := c.Settle(ctx)
	if server == nil && err == nil {
		lastresort.DropEarlierValues(c.Host, c.Instance)
		server, err = c.Driver.Start(ctx, c)
	}
	for _, unit := range c.Instance.Dependents {
		if err == nil {
			err = c.Systemd.Queue(ctx, systemd.Start, unit)
		}
	}
	return server, err
}

// Restart returns the new server once it is ready.
func (c Control) Restart(ctx context.Context) (*cluster.Server, error) {
	server, err := c.Settle(ctx)
	if err != nil {
		return nil, err
	}
	defer c.endStalls(ctx, server)()
	started, err := c.Driver.Restart(ctx, c, server)
	if err == nil {
		lastresort.DropEarlierValues(c.Host, c.Instance)
	}
	return started, err
}
