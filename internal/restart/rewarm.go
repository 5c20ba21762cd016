package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/usage"
	"github.com/pghuge/pghuge/internal/prewarm"
	"github.com/pghuge/pghuge/internal/redact"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
)

// rewarm reads one server's cache back. It is no step: it runs beside the next server's restart, and
// the last one runs once the journal is closed, so that no way of ending it undoes anything.
type rewarm struct {
	instance cluster.Instance
	timeout  time.Duration
	server   *cluster.Server
	cache    *prewarm.List
	cost     *plan.Restart

	progress prewarm.Progress
	// cancel is nil until it has begun, and err is set when done is closed.
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func cacheOf(ctx context.Context, host machine.Host, i cluster.Instance, server *cluster.Server) prewarm.Server {
	return prewarm.Server{Version: i.Version, Connect: host.Login(ctx, i, server).Connect}
}

// noteCache is nil if there is nothing to read back.
func (s *sequence) noteCache(ctx context.Context) *prewarm.List {
	server := s.readyServer(s.instance)
	if !s.step.Clients.Prewarm || server == nil || s.Interrupted.Err() != nil {
		return nil
	}
	if s.rewarmOf(s.instance) >= 0 {
		return nil // the list of a server that is not warm yet is worth less than the one that it is being warmed from
	}
	need := server.Segment.Length / (8 * size.KB) * prewarm.BytesPerBuffer
	if k, err := kernel.Read(s.host.Root); err == nil && k.Memory.Available < 2*need {
		s.notRewarmed(s.instance, fmt.Errorf("listing it takes the server %s, and %s is available", need, k.Memory.Available))
		return nil
	}
	s.waiting("noting what is in its cache")
	limited, cancel := context.WithTimeout(ctx, s.step.Timeout)
	defer cancel()
	cache, err := cacheOf(limited, s.host, s.instance, server).Note(limited)
	if err != nil && ctx.Err() == nil {
		s.notRewarmed(s.instance, err)
	}
	return cache
}

func (r *Restarter) notRewarmed(i cluster.Instance, err error) {
	severity := finding.Warning
	fix := cluster.UseAutoprewarm
	if errors.Is(err, prewarm.ErrStandby) || errors.Is(err, prewarm.ErrEventTrigger) {
		severity = finding.Info
		fix = "On the primary, create the extensions pg_buffercache and pg_prewarm " +
			"in each database, in a schema that a superuser owns. Or: " + fix
	}
	r.findings.Add(severity, finding.NotRewarmed, i.Name, fix, "its cache is not re-warmed, or not all of it: %s",
		redact.Line(err.Error()))
}

func (r *Restarter) rewarmOf(i cluster.Instance) int {
	return slices.IndexFunc(r.rewarms, func(w *rewarm) bool { return w.instance.DataDir == i.DataDir })
}

// startRewarms begins those that wait, but for the server in one data directory.
func (r *Restarter) startRewarms(ctx context.Context, except string) {
	for _, w := range r.rewarms {
		if w.cancel != nil || w.instance.DataDir == except {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, w.timeout)
		w.cancel = cancel
		w.done = make(chan struct{})
		go w.read(limited, r.host)
	}
}

func (w *rewarm) read(ctx context.Context, host machine.Host) {
	defer close(w.done)
	defer func() {
		// It reads what a server sends, and another server may be down just now.
		if value := recover(); value != nil {
			w.err = fmt.Errorf("its answer was not understood (%v)", value)
		}
	}()
	w.err = cacheOf(ctx, host, w.instance, w.server).Read(ctx, w.cache, &w.progress)
	if w.err != nil && ctx.Err() != nil {
		w.err = ctx.Err()
	}
}

// cancelRewarm is for a server that is stopped again. It returns the list of its re-warm, or nil.
func (r *Restarter) cancelRewarm(i cluster.Instance) *prewarm.List {
	at := r.rewarmOf(i)
	if at < 0 {
		return nil
	}
	w := r.rewarms[at]
	r.rewarms = slices.Delete(r.rewarms, at, at+1)
	if w.cancel != nil {
		w.cancel()
		<-w.done
	}
	return w.cache
}

// Rewarm reads back the caches of the servers that a run has restarted, and says what the restarts have cost.
func (r *Restarter) Rewarm(ctx context.Context, announce func(label string)) (costs []plan.Restart) {
	r.startRewarms(ctx, "")
	for _, w := range r.rewarms {
		announce("re-warm the cache of " + w.instance.Name + " (Ctrl-C ends that, and undoes nothing)")
		r.awaitRewarm(w)
	}
	for _, back := range r.returned {
		back.cost.PageTablesAfter = usage.PageTables(r.host, back.server)
	}
	for _, cost := range r.costs {
		costs = append(costs, *cost)
	}
	r.rewarms = nil
	r.returned = nil
	r.costs = nil
	return costs
}

func (r *Restarter) awaitRewarm(w *rewarm) {
	for running := true; running; {
		select {
		case <-w.done:
			running = false
		case <-time.After(200 * time.Millisecond):
			r.waiting(fmt.Sprintf("%d of %d blocks", w.progress.Read.Load(), w.progress.Wanted.Load()))
		}
	}
	w.cancel()
	w.cost.BlocksRewarmed = new(w.progress.Read.Load())
	switch {
	case errors.Is(w.err, context.Canceled):
		r.findings.Note(finding.NotRewarmed, w.instance.Name, "", "the re-warm of its cache was interrupted")
	case errors.Is(w.err, context.DeadlineExceeded):
		r.findings.Note(finding.NotRewarmed, w.instance.Name, "Raise restart.timeout.",
			"the re-warm of its cache was ended after %s, with the hottest blocks read", w.timeout)
	case w.err != nil:
		r.notRewarmed(w.instance, w.err)
	}
}
