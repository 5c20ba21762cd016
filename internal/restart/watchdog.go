package restart

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/hold/outage"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/policies/gate"
)

const (
	// Forever is the patience of a watchdog: a shutdown that hangs may still end, and the server must then be started.
	Forever = 365 * 24 * time.Hour
	// heartbeat is how often a run tells its watchdog that it is getting on.
	heartbeat = 250 * time.Millisecond
)

// watchdog is this program, started again for one outage. Its input is a pipe with our heartbeat. It ends the outage
// if the pipe closes, because we have died, or if it falls silent. It closes its own end before it does the latter.
type watchdog struct {
	lifeline *os.File
	kill     context.CancelFunc
	// ended is closed once the process has ended, and err then says how.
	ended chan struct{}
	err   error
}

// startWatchdog returns one that runs, out of reach of whatever kills our caller's cgroup.
func (r *Restarter) startWatchdog(i cluster.Instance, timeout time.Duration) (*watchdog, error) {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = input.Close() }()
	ctx, cancel := context.WithCancel(context.Background())
	w := &watchdog{lifeline: lifeline, kill: cancel, ended: make(chan struct{})}
	placed := make(chan error, 1)
	go func() {
		defer close(w.ended)
		_, w.err = r.host.Run.Run(ctx, command.Spec{
			// The program's own path may name another file by now.
			Args:      []string{"/proc/self/exe", "watchdog", "--state-dir=" + r.history.Dir(), "--pgdata=" + i.DataDir},
			Timeout:   Forever,
			Companion: &command.Companion{Name: "pghuge", Input: input},
			Place: func(pid int) error {
				placed <- r.leaveCgroup(pid, i)
				return nil
			},
		})
	}()
	select {
	case err = <-placed:
	case <-w.ended:
		err = errors.Join(errors.New("it has ended at once"), w.err)
	}
	if err != nil {
		w.dismiss()
		return nil, err
	}
	r.progressed.Store(time.Now().UnixNano())
	go r.beat(w, timeout)
	return w, nil
}

// leaveCgroup takes a process out of our caller's cgroup, which systemd may kill whole.
func (r *Restarter) leaveCgroup(pid int, i cluster.Instance) error {
	if r.host.Systemd != nil {
		return r.host.Systemd.Adopt(context.Background(), fmt.Sprintf("pghuge-watchdog-%d.scope", pid), pid)
	}
	// Without systemd nothing kills a cgroup as a matter of course, and a container's cannot be written.
	if server := postmaster.Find(r.host, i); server != nil {
		if err := kernel.JoinCgroupOf(r.host.Root, server.PID, pid); err != nil {
			r.log.Warn("the watchdog stays in pghuge's own cgroup", "error", err)
		}
	}
	return nil
}

// beat falls silent if the run has done nothing for longer than any of its waits may last.
func (r *Restarter) beat(w *watchdog, timeout time.Duration) {
	for {
		select {
		case <-w.ended:
			return
		case <-time.After(heartbeat):
		}
		if idle := time.Since(time.Unix(0, r.progressed.Load())); idle < timeout+time.Minute {
			w.listens()
		}
	}
}

// listens sends a heartbeat, and reports whether the watchdog still waits for them.
func (w *watchdog) listens() bool {
	_ = w.lifeline.SetWriteDeadline(time.Now().Add(heartbeat)) // the pipe of a suspended watchdog fills up
	_, err := w.lifeline.Write([]byte{0})
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded)
}

// dismiss ends a watchdog, if there is one.
func (w *watchdog) dismiss() {
	if w == nil {
		return
	}
	w.kill()
	<-w.ended
	_ = w.lifeline.Close()
}

// wasKilled waits for a watchdog that no longer listens, and tells its death from a takeover.
func (w *watchdog) wasKilled() bool {
	<-w.ended
	exit, failed := errors.AsType[*exec.ExitError](w.err)
	return failed && !exit.Exited()
}

// takenOver reports whether the outage's watchdog has given up on this run, which was suspended.
// It then waits for the watchdog to finish, and adopts in the outage's place what that has left.
func (r *Restarter) takenOver(o *openOutage) bool {
	if o.watchdog == nil || o.watchdog.listens() {
		return false
	}
	r.waiting("waiting for the watchdog")
	killed := o.watchdog.wasKilled()
	o.watchdog.dismiss()
	o.watchdog = nil
	if killed {
		return false
	}
	r.forget(o)
	if err := r.history.LoadOutages(); err != nil {
		r.log.Warn("what the watchdog has done is not known, so the clients are released again", "error", err)
	}
	for _, record := range r.history.Outages {
		if record.Instance.DataDir == o.Instance.DataDir {
			r.adopt(record)
		}
	}
	server := r.readyServer(o.Instance)
	if o.sent && server == nil && r.outageOf(o.Instance) == nil {
		// We were suspended on the point of sending the stop, and the watchdog found the server running.
		r.adopt(outage.Record{Instance: o.Instance, Stop: o.Stop, Timeout: o.Timeout})
	}
	o.waits.resumed = postmaster.LastStart(r.host, o.Instance)
	if o.waits.resumed.Before(o.waits.began) {
		o.waits.resumed = time.Now()
	}
	r.account(o, server)
	return true
}

// judgeWatchdog lets a stop go ahead only under a watchdog.
func (s *sequence) judgeWatchdog(o *openOutage) gate.Verdict {
	switch {
	case s.takenOver(o):
		return gate.Say(gate.Wait, "%v, and its watchdog has released the clients", errSuspended)
	case o.watchdog == nil:
		return gate.Say(gate.Decline, "its watchdog has died")
	}
	return gate.Pass()
}

// startedByWatchdog returns the new server after a takeover in the middle of a start.
func (s *sequence) startedByWatchdog(ctx context.Context, o *openOutage) (*cluster.Server, error) {
	server := s.readyServer(s.instance)
	if server == nil || o.old != nil && server.PID == o.old.PID {
		return nil, fmt.Errorf("%w, and its watchdog has not restarted the server", errSuspended)
	}
	s.end(ctx, s.instance, server)
	return server, nil
}
