package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/restart"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/config"
)

// attended sets up the loop for an operator's command, under the lock unless this is a dry run.
func attended(ctx context.Context, t *tools, r request, use func(loop) report.Result) report.Result {
	var err error
	if r.Options.Policy, err = policyFor(t, r); err != nil {
		return report.Failed(err)
	}
	if r.DryRun {
		past, err := peekHistory(t, r.StateDir)
		if err != nil {
			return report.Failed(err)
		}
		return use(newLoop(t, r, past))
	}
	return exclusively(ctx, t, r, func(past *history.History) report.Result {
		return takingOver(ctx, newLoop(t, r, past), use)
	})
}

// policyFor is the policy of an operator's command. One that only keeps up what an apply has set up goes by that apply's.
func policyFor(t *tools, r request) (config.Policy, error) {
	if roles[r.Command] != plan.Routine && !r.Managed {
		return readPolicy(t.root, r.Options.Flags.PolicyFile)
	}
	past, err := readHistory(t.root, r.StateDir, true)
	if err != nil {
		return config.Policy{}, err
	}
	policy, err := readLastPolicy(t.root, r.Options.Flags.PolicyFile, past.State.Options)
	// A mistake in the policy must keep no server down, and no restart scheduled.
	if err != nil && r.Restart == "" && !r.Managed {
		t.log.Warn("going by the policy of the last apply", "error", err)
		return cmp.Or(past.State.Options, &config.Options{Policy: config.Default()}).Policy, nil
	}
	return policy, err
}

// takingOver sees to what earlier runs have left, around a run that has the lock.
func takingOver(ctx context.Context, l loop, use func(loop) report.Result) report.Result {
	err := l.awaitIdle(ctx)
	return l.withOutages(ctx, func() report.Result {
		if err != nil {
			return report.Failed(err)
		}
		return use(l)
	})
}

// withOutages ends the outages that earlier runs have left open, however this one ends.
func (l loop) withOutages(ctx context.Context, run func() report.Result) report.Result {
	for _, record := range l.history.Outages {
		if len(record.Findings()) > 0 {
			l.progress.Begin("release the clients of " + record.Instance.Name + ", which an earlier run left held")
		}
	}
	l.restarter.TakeOver(ctx, l.history.Outages, l.request.Options)
	l.progress.End()
	result := run()
	l.restarter.Close(ctx) // not deferred: after a panic, the watchdog must stay to start the server
	l.endProgress()

	if err := harmOf(l.restarter); err != nil && !result.NeedsPerson() {
		result.Err = errors.Join(err, result.Err)
	}
	result.Met = l.restarter.Findings()
	if result.Run == nil {
		l.out.Findings(result.Met.Sorted())
	}
	return result
}

// harmOf is the error of a run whose restarts have left something for a person to put right.
func harmOf(r *restart.Restarter) error {
	if f, found := r.Harm(); found {
		return report.Attention(f.ID, errors.New(f.Text()))
	}
	return nil
}

// exclusively makes this the host's one apply or rollback, and reads what earlier ones left.
func exclusively(ctx context.Context, t *tools, r request, use func(*history.History) report.Result) report.Result {
	if err := needRoot(t.root, r.Command); err != nil {
		return report.Failed(err)
	}
	release, err := t.env.Locks.Exclusive(ctx)
	if err != nil {
		return report.Failed(err)
	}
	defer release()
	// A killed benchmark's pages must not be taken for part of the pool as it was found.
	if err := benchHost(t).Recover(ctx); err != nil {
		t.log.Warn("a killed benchmark's pages may still be in the pool", "error", err)
	}
	// Once a hook that is under way has finished, nothing else is running.
	var past *history.History
	err = t.env.Locks.Short(ctx, func() (err error) {
		if past, err = readHistory(t.root, r.StateDir, false); err == nil {
			past.MarkInterrupted(true)
		}
		return err
	})
	if err != nil {
		return report.Failed(err)
	}
	return use(past)
}

// awaitIdle lets a stop or start that an earlier run set off come to its end.
// One that hangs holds up no run that is about other clusters.
func (l loop) awaitIdle(ctx context.Context) error {
	defer l.progress.End()
	options := l.request.Options
	named := slices.Concat(options.Flags.Clusters, options.Flags.PGData)
	for _, instance := range l.history.LeftStopped() {
		chosen := len(named) == 0 || slices.ContainsFunc(named, instance.IsCalled)
		var timeout time.Duration
		if chosen {
			timeout = options.Policy.Timeout
		}
		l.progress.Begin("look after " + instance.Name + ", which an earlier run left")
		if err := l.restarter.AwaitIdle(ctx, instance, timeout); chosen && errors.Is(err, control.ErrStillBusy) {
			return fmt.Errorf("cannot go on with %s: %w, so %w. Other clusters can be named with --cluster",
				instance.Name, err, plan.ErrHandsOff)
		}
	}
	return context.Cause(ctx)
}
