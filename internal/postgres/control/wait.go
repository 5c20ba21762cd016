package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/archiving"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/redact"
)

// ServesAlready is the state of a server whose launcher goes on for a while, as pg_ctlcluster does.
const ServesAlready = "up and serving, while its launcher finishes"

// OnReady calls ready, from another goroutine, once a server other than the present one takes connections. That can be
// seconds before its launcher is done. end stops looking, waits for the call, and reports whether there was one.
func (c Control) OnReady(ready func()) (end func() bool) {
	ctx, cancel := context.WithCancel(context.Background())
	old := postmaster.Find(c.Host, c.Instance)
	called := make(chan bool, 1)
	c.Waiting = func(string) {}
	go func() {
		err := c.Wait(ctx, func() string {
			if s := postmaster.Find(c.Host, c.Instance); !s.Succeeds(old) || !s.Ready() {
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
	old := postmaster.Find(c.Host, c.Instance)
	defer c.endStalls(ctx, old)()
	c.ChangesState(old != nil)
	var failure error
	err := c.Wait(ctx, func() string {
		var server *cluster.Server
		server, failure = c.Settle(ctx)
		if server != nil || failure != nil {
			return ""
		}
		// In its first and its last moments a postmaster has no lock file.
		var all proc.Table
		all, failure = proc.List(c.Root)
		if failure == nil && slices.ContainsFunc(postmaster.All(c.Host, all), c.Instance.RunsAs) {
			return "starting up or shutting down"
		}
		return ""
	})
	return cmp.Or(err, failure)
}

// ChangesState reports whether, within a moment, a server that was up is no longer ready, or one that was down appears.
// It takes a postmaster that long to show that it has been started or told to stop.
func (c Control) ChangesState(wasUp bool) bool {
	for range 25 {
		if server := postmaster.Find(c.Host, c.Instance); (server != nil) != wasUp || wasUp && !server.Ready() {
			return true
		}
		time.Sleep(20 * time.Millisecond)
	}
	return false
}

// AwaitStart waits for the server that a launcher is starting. The launcher's own verdict
// counts for little: it gives up on a long recovery, and Debian's unit ignores it.
func (c Control) AwaitStart(ctx context.Context, log NewLog, verdict error) (*cluster.Server, error) {
	server, err := c.Settle(ctx)
	if server != nil || err != nil {
		return server, err
	}
	if text := log(ctx); text != "" {
		return nil, fmt.Errorf("the server did not start: %s", text)
	}
	if verdict != nil {
		return nil, fmt.Errorf("the server did not start: %s", redact.Line(verdict.Error()))
	}
	return nil, errors.New("the server did not start, and its log does not say why")
}

// Settle waits until the server is ready or absent, and its launcher has nothing under way.
func (c Control) Settle(ctx context.Context) (server *cluster.Server, err error) {
	var unreachable error
	began := time.Now()
	err = c.Wait(ctx, func() string {
		var job Job
		if job, unreachable = c.Driver.Job(ctx, c); unreachable != nil {
			return ""
		}
		server = postmaster.Find(c.Host, c.Instance)
		switch {
		case server == nil && job.HasProcess: // a unit of Type=simple is done before its server has a lock file
		case server != nil && server.Ready() && job.Starts:
			return ServesAlready
		case server == nil || server.Ready():
			return job.What
		case server.Phase == cluster.Stopping:
			return c.describeSlowShutdown(server.PID, began)
		}
		return "starting up or replaying WAL"
	})
	return server, cmp.Or(err, unreachable)
}

// Wait polls until busy returns "". It rests far longer than it looks, so as not to take a slow host's CPU from the server.
func (c Control) Wait(ctx context.Context, busy func() string) error {
	began := time.Now()
	for {
		asked := time.Now()
		what := busy()
		if what == "" {
			return nil
		}
		waited := time.Since(began)
		if waited > c.Timeout {
			return fmt.Errorf("after %s it is still %s, and %w", c.Timeout, what, ErrStillBusy)
		}
		c.Waiting(what)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(max(2*time.Millisecond+waited/50, 10*time.Since(asked)), 500*time.Millisecond)):
		}
	}
}

// AwaitArchiver waits until done accepts the archiver, or there is no server. At the timeout it says what hangs.
func (c Control) AwaitArchiver(ctx context.Context, done func(archiving.State) bool) error {
	snapshot := postmaster.Snapshot(c.Host, c.Instance)
	var state string
	err := c.Wait(ctx, func() string {
		server := postmaster.Find(c.Host, c.Instance)
		if server == nil {
			return ""
		}
		archiver := archiving.Read(c.Host, c.Instance, server)
		if archiver.PID == 0 {
			archiver.Ready, archiver.ReadyErr = archiving.ReadyWAL(c.Host, c.Instance) // the postmaster is about to start one
		}
		if done(archiver) {
			return ""
		}
		state = archiver.Describe(snapshot)
		return "waiting: " + state
	})
	if errors.Is(err, ErrStillBusy) {
		return fmt.Errorf("it has waited %s, and %s", c.Timeout, state)
	}
	return err
}
