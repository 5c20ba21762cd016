package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/plan"
)

// attended sets up the loop for an apply or a rollback, under the lock unless this is a dry run.
func attended(ctx context.Context, t *tools, r request, use func(loop) report.Result) report.Result {
	var err error
	if r.Options.Policy, err = readPolicy(t.root, r.Options.Flags.PolicyFile); err != nil {
		return report.Failed(err)
	}
	if r.dryRun {
		past, err := peekHistory(t, r.stateDir)
		if err != nil {
			return report.Failed(err)
		}
		return use(loop{t, r, past})
	}
	return exclusively(ctx, t, r, func(past *history.History) report.Result {
		return takingOver(ctx, loop{t, r, past}, use)
	})
}

// takingOver sees to what earlier runs have left, around a run that has the lock.
func takingOver(ctx context.Context, l loop, use func(loop) report.Result) report.Result {
	err := awaitIdle(ctx, l.tools, l.request, l.history.LeftStopped())
	return settling(ctx, l.tools, l.history, func() report.Result {
		if err != nil {
			return report.Failed(err)
		}
		return use(l)
	})
}

// settling lets a run, which has the lock, open debts. It pays those of earlier runs however this one ends.
func settling(ctx context.Context, t *tools, past *history.History, run func() report.Result) report.Result {
	for _, debt := range past.Debts {
		t.progress.Begin("release the clients of " + debt.Instance.Name + ", which an earlier run left held")
	}
	t.host.SaveDebts = past.Owe
	t.host.TakeOver(ctx, past.Debts)
	t.progress.End()
	result := run()
	t.host.EndOutages(ctx) // not deferred: after a panic, the watchdog must stay to start the server
	if result.Met = t.host.Findings; result.Run == nil {
		t.out.Findings(result.Met.Sorted())
	}
	return result
}

// exclusively makes this the host's one apply or rollback, and reads what earlier ones left.
func exclusively(ctx context.Context, t *tools, r request, use func(*history.History) report.Result) report.Result {
	if err := needRoot(t.root, r.command); err != nil {
		return report.Failed(err)
	}
	release, err := t.host.Locks.Exclusive(ctx)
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
	err = t.host.Locks.Short(ctx, func() (err error) {
		if past, err = readHistory(t.root, r.stateDir, false); err == nil {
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
func awaitIdle(ctx context.Context, t *tools, r request, stopped []postgres.Instance) error {
	defer t.progress.End()
	chosen := slices.Concat(r.Options.Flags.Clusters, r.Options.Flags.PGData)
	for _, instance := range stopped {
		service := actions.Service{Instance: instance}
		if len(chosen) == 0 || slices.ContainsFunc(chosen, instance.Answers) {
			service.Timeout = r.Options.Policy.Timeout
		}
		t.progress.Begin("look after " + instance.Name + ", which an earlier run left")
		if err := service.Control(t.host).AwaitIdle(ctx); errors.Is(err, postgres.ErrStillBusy) && service.Timeout > 0 {
			return fmt.Errorf("cannot go on with %s: %w, so %w. Other clusters can be named with --cluster",
				instance.Name, err, plan.ErrHandsOff)
		}
	}
	return context.Cause(ctx)
}
