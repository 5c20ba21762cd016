package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/prewarm"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
)

// rewarm reads one server's cache back. It is no step: it runs beside the next server's restart, and
// the last one runs once the journal is closed, so that no way of ending it undoes anything.
type rewarm struct {
	Debt
	server *postgres.Server
	cache  *prewarm.List
	cost   *plan.Restart

	progress prewarm.Progress
	// cancel is nil until it has begun, and err is set when done is closed.
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// noteCache is nil if there is nothing to read back.
func (h *Host) noteCache(ctx context.Context, s *Service) *prewarm.List {
	server := h.readyServer(s.Instance)
	// The list of a server that is not warm yet is worth less than the one that it is being warmed from.
	if !s.Clients.Prewarm || server == nil || h.rewarmOf(s.Instance) >= 0 || h.interrupted().Err() != nil {
		return nil
	}
	need := server.Segment.Length / (8 * size.KB) * prewarm.BytesPerBuffer
	if k, err := kernel.Read(h.Root); err == nil && k.Memory.Available < 2*need {
		h.notRewarmed(s.Instance, fmt.Errorf("listing it takes the server %s, and %s is available", need, k.Memory.Available))
		return nil
	}
	h.Waiting("noting what is in its cache")
	limited, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	cache, err := h.Sessions(s.Instance, server).Note(limited)
	if err != nil && ctx.Err() == nil {
		h.notRewarmed(s.Instance, err)
	}
	return cache
}

func (h *Host) notRewarmed(i postgres.Instance, err error) {
	severity, fix := finding.Warning, postgres.UseAutoprewarm
	if errors.Is(err, prewarm.ErrStandby) || errors.Is(err, prewarm.ErrEventTrigger) {
		severity, fix = finding.Info, "On the primary, create the extensions pg_buffercache and pg_prewarm "+
			"in each database, in a schema that a superuser owns. Or: "+fix
	}
	h.Findings.Add(severity, finding.NotRewarmed, i.Name, fix, "its cache is not re-warmed, or not all of it: %s",
		postgres.Redact(err.Error()))
}

func (h *Host) interrupted() context.Context {
	if h.Interrupted == nil {
		return context.Background()
	}
	return h.Interrupted
}

func (h *Host) rewarmOf(i postgres.Instance) int {
	return slices.IndexFunc(h.rewarms, func(r *rewarm) bool { return r.Instance.DataDir == i.DataDir })
}

// startRewarms begins those that wait, but for the server in one data directory.
func (h *Host) startRewarms(except string) {
	for _, r := range h.rewarms {
		if r.cancel != nil || r.Instance.DataDir == except {
			continue
		}
		var ctx context.Context
		ctx, r.cancel = context.WithTimeout(h.interrupted(), r.Timeout)
		r.done = make(chan struct{})
		go func() {
			defer close(r.done)
			defer func() {
				// It reads what a server sends, and another server may be down just now.
				if value := recover(); value != nil {
					r.err = fmt.Errorf("its answer was not understood (%v)", value)
				}
			}()
			if r.err = h.Sessions(r.Instance, r.server).Read(ctx, r.cache, &r.progress); ctx.Err() != nil && r.err != nil {
				r.err = ctx.Err()
			}
		}()
	}
}

// cancelRewarm is for a server that is stopped again. It returns the list of its re-warm, or nil.
func (h *Host) cancelRewarm(i postgres.Instance) *prewarm.List {
	at := h.rewarmOf(i)
	if at < 0 {
		return nil
	}
	r := h.rewarms[at]
	if h.rewarms = slices.Delete(h.rewarms, at, at+1); r.cancel != nil {
		r.cancel()
		<-r.done
	}
	return r.cache
}

// Rewarm reads back the caches of the servers that a run has restarted, and says what the restarts have cost.
func (h *Host) Rewarm(announce func(label string)) (costs []plan.Restart) {
	h.startRewarms("")
	for _, r := range h.rewarms {
		announce("re-warm the cache of " + r.Instance.Name + " (Ctrl-C ends that, and undoes nothing)")
		for running := true; running; {
			select {
			case <-r.done:
				running = false
			case <-time.After(200 * time.Millisecond):
				h.Waiting(fmt.Sprintf("%d of %d blocks", r.progress.Read.Load(), r.progress.Wanted.Load()))
			}
		}
		r.cancel()
		switch r.cost.BlocksRewarmed = new(r.progress.Read.Load()); {
		case errors.Is(r.err, context.Canceled):
			h.Findings.Note(finding.NotRewarmed, r.Instance.Name, "", "the re-warm of its cache was interrupted")
		case errors.Is(r.err, context.DeadlineExceeded):
			h.Findings.Note(finding.NotRewarmed, r.Instance.Name, "Raise restart.timeout.",
				"the re-warm of its cache was ended after %s, with the hottest blocks read", r.Timeout)
		case r.err != nil:
			h.notRewarmed(r.Instance, r.err)
		}
	}
	for _, r := range h.returned {
		r.cost.PageTablesAfter = h.PageTables(r.server)
	}
	for _, cost := range h.costs {
		costs = append(costs, *cost)
	}
	h.rewarms, h.costs, h.returned = nil, nil, nil
	return costs
}
