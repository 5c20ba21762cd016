package agent

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/restart"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
)

// watchdog waits for its run to die or to stall, and is killed before that if all goes well.
// It then goes by the record of the outage alone.
func watchdog(ctx context.Context, t *tools, r request) report.Result {
	r.Yes = true
	run := os.Getppid()
	fate, err := restart.Watch(ctx, t.stdin, run)
	if err != nil {
		return report.Failed(err)
	}
	if fate == restart.Stalled && holdsPool(ctx, t) && os.Getppid() == run {
		_ = syscall.Kill(run, syscall.SIGKILL) // the server's start hook would wait for it
	}
	for {
		open, err := awaitOutage(ctx, t, r)
		if err != nil || !open {
			return report.Failed(err)
		}
		// A stalled run keeps its lock, and so keeps all others out. Another run that has taken the lock of a dead one
		// starts the server too, unless it is `boot` or waits at a prompt.
		stalled := fate == restart.Stalled && os.Getppid() == run
		if result := endOutages(ctx, t, r, !stalled); !errors.Is(result.Err, plan.ErrLocked) {
			return result
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// holdsPool reports whether the pool's lock is held for longer than a start hook usually has it.
func holdsPool(ctx context.Context, t *tools) bool {
	patience, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	t.env.Locks.AwaitHooks(patience)
	return t.env.Locks.PoolBusy()
}

// awaitOutage lets the watched server's stop or start come to its end, and reports whether its outage is still open.
// No lock is held for this, so that a shutdown which hangs keeps no run from other clusters.
func awaitOutage(ctx context.Context, t *tools, r request) (open bool, err error) {
	past, err := readHistory(t.root, r.StateDir, false)
	if err != nil {
		return false, err
	}
	for _, record := range past.Outages {
		if !slices.Contains(r.Options.Flags.PGData, record.Instance.DataDir) {
			continue
		}
		open = true
		if record.Stop != nil {
			return true, newLoop(t, r, past).restarter.AwaitIdle(ctx, record.Instance, restart.Forever)
		}
	}
	return open, nil
}

// endOutages starts the servers and releases their clients first, and writes to the journal afterwards if it can.
func endOutages(ctx context.Context, t *tools, r request, needsLock bool) report.Result {
	release, err := t.env.Locks.Watchdog()
	if err != nil {
		return report.Failed(err)
	}
	defer release()
	if needsLock {
		unlock, err := t.env.Locks.Exclusive(ctx)
		if err != nil {
			return report.Failed(err)
		}
		defer unlock()
	}
	past, err := readHistory(t.root, r.StateDir, false)
	if err != nil {
		return report.Failed(err)
	}
	if r.Options.Policy, err = readLastPolicy(t.root, "", past.State.Options); err != nil {
		t.log.Warn("the server is started by the default policy", "error", err)
		r.Options.Policy = config.Default()
	}
	l := newLoop(t, r, past)
	return l.withOutages(ctx, func() report.Result {
		if len(past.LeftStopped()) == 0 {
			return report.Result{}
		}
		return l.converge(ctx, startStoppedGoal(r.Request))
	})
}

func startStoppedGoal(r policies.Request) *goal {
	return &goal{
		look: observe.Options{NoLoader: true}, noUndo: true, startsOnly: true, keepsAway: true,
		decide: func(f policies.Facts) (policies.Decision, *history.Run, error) {
			steps := policies.StartStopped(f, r)
			if len(steps) == 0 {
				return policies.Decision{}, nil, nil
			}
			return policies.Decision{Steps: steps, State: f.State}, &history.Run{Role: plan.Refit}, nil
		},
	}
}
