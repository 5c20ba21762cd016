package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/systemd"
)

// ErrStillBusy marks a server that was working, not failing, when the time ran out.
var ErrStillBusy = errors.New("it was left to finish")

// Control stops and starts one cluster through its launcher. Each wait lasts at most Timeout.
type Control struct {
	Host
	Instance Instance
	// How is the kind of restart that the launcher has offered.
	How     Bounce
	Timeout time.Duration
	// Waiting is told what a wait is for.
	Waiting func(what string)
	// Report is told what had to be done to end a stop.
	Report func(finding.Finding)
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
	defer c.endStalls(ctx, server)()
	return c.stop(ctx, server)
}

func (c Control) stop(ctx context.Context, server *Server) error {
	if err := c.Instance.launcher().stop(ctx, c, server); err != nil {
		return err
	}
	// The lock file goes just before the process does, and only that frees the pages.
	return c.wait(ctx, func() string {
		if server != nil {
			if _, alive := c.postmaster(server.PID); alive {
				return "shutting down"
			}
		}
		job, _, _ := c.Instance.launcher().job(ctx, c)
		return job
	})
}

// Start starts the server unless it runs, and returns it once it is ready.
func (c Control) Start(ctx context.Context) (*Server, error) {
	server, err := c.settle(ctx)
	if server == nil && err == nil {
		server, err = c.Instance.launcher().start(ctx, c)
	}
	for _, unit := range c.Instance.Dependents {
		if err == nil {
			err = c.Systemd.Queue(ctx, systemd.Start, unit)
		}
	}
	return server, err
}

// Restart returns the new server once it is ready.
func (c Control) Restart(ctx context.Context) (*Server, error) {
	server, err := c.settle(ctx)
	if err != nil {
		return nil, err
	}
	defer c.endStalls(ctx, server)()
	return c.Instance.launcher().restart(ctx, c, server)
}

// OnReady calls ready, from another goroutine, once a server other than the present one takes connections. That can be
// seconds before its launcher is done. end stops looking, waits for the call, and reports whether there was one.
func (c Control) OnReady(ready func()) (end func() bool) {
	ctx, cancel := context.WithCancel(context.Background())
	old, called := c.Server(c.Instance), make(chan bool, 1)
	c.Waiting = func(string) {}
	go func() {
		err := c.wait(ctx, func() string {
			if s := c.Server(c.Instance); s == nil || !s.Ready() || old != nil && s.PID == old.PID {
				return "away"
			}
			return ""
		})
		if err == nil {
			ready()
		}
		called <- err == nil
	}()
	return sync.OnceValue(func() bool {
		cancel()
		return <-called
	})
}

// AwaitIdle lets a stop or a start that a killed run set off come to its end, even one that was only just sent.
func (c Control) AwaitIdle(ctx context.Context) error {
	old := c.Server(c.Instance)
	defer c.endStalls(ctx, old)()
	c.changesState(old != nil)
	var unsettled error
	err := c.wait(ctx, func() string {
		var server *Server
		if server, unsettled = c.settle(ctx); server != nil || unsettled != nil {
			return ""
		}
		// In its first and its last moments a postmaster has no lock file.
		if processes, _, _ := c.postmasters(); slices.ContainsFunc(processes, c.Instance.runsAs) {
			return "starting up or shutting down"
		}
		return ""
	})
	return cmp.Or(err, unsettled)
}

// changesState reports whether, within a moment, a server that was up is no longer ready, or one that was down appears.
// It takes a postmaster that long to show that it has been started or told to stop.
func (c Control) changesState(wasUp bool) bool {
	for range 25 {
		if server := c.Server(c.Instance); (server != nil) != wasUp || wasUp && !server.Ready() {
			return true
		}
		time.Sleep(20 * time.Millisecond)
	}
	return false
}

// awaitStart waits for the server that a launcher is starting. The launcher's own verdict
// counts for little: it gives up on a long recovery, and Debian's unit ignores it.
func (c Control) awaitStart(ctx context.Context, log newLog, verdict error) (*Server, error) {
	server, err := c.settle(ctx)
	if server != nil || err != nil {
		return server, err
	}
	if text := log(ctx); text != "" {
		return nil, fmt.Errorf("the server did not start: %s", text)
	}
	if verdict != nil {
		return nil, fmt.Errorf("the server did not start: %s", Redact(verdict.Error()))
	}
	return nil, errors.New("the server did not start, and its log does not say why")
}

// settle waits until the server is ready or absent.
func (c Control) settle(ctx context.Context) (server *Server, err error) {
	var unreachable error
	err = c.wait(ctx, func() (job string) {
		var process bool
		if job, process, unreachable = c.Instance.launcher().job(ctx, c); unreachable != nil {
			return ""
		}
		switch server = c.Server(c.Instance); {
		case server == nil && process: // a unit of Type=simple is done before its server has a lock file
		case server == nil || server.Ready():
			return job
		case server.Phase == Stopping:
			return "shutting down"
		}
		return "starting up or replaying WAL"
	})
	return server, cmp.Or(err, unreachable)
}

// wait polls until busy returns "". It rests far longer than it looks, so as not to take a slow host's CPU from the server.
func (c Control) wait(ctx context.Context, busy func() string) error {
	began := time.Now()
	for {
		asked := time.Now()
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
		case <-time.After(min(max(2*time.Millisecond+waited/50, 10*time.Since(asked)), 500*time.Millisecond)):
		}
	}
}
