package agent

import (
	"context"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

func runRollback(ctx context.Context, t *tools, r request) report.Result {
	return attended(ctx, t, r, func(l loop) report.Result { return rollback(ctx, l, r.Rollback.All) })
}

// toUndo lists the runs that a rollback may be about. A single cluster's part may lie in any of them.
func toUndo(l loop, all bool) []*history.Run {
	return l.history.ToUndo(all || l.request.Options.Flags.NamesClusters())
}

func rollback(ctx context.Context, l loop, all bool) report.Result {
	runs := toUndo(l, all)
	if len(runs) == 0 {
		l.out.Line("Nothing to roll back.")
		return report.Result{}
	}
	if !l.request.DryRun {
		l.env.Tidy(history.Steps(runs...))
	}
	return l.converge(ctx, rollbackGoal(l, all))
}

func rollbackGoal(l loop, all bool) *goal {
	r := l.request
	return &goal{
		look: observe.Options{StartCheck: true, Activity: true, Past: history.Steps(toUndo(l, all)...)}, noUndo: true,
		decide: func(f policies.Facts) (policies.Decision, *history.Run, error) {
			reversal, run := l.history.NewRollback(f, r.Options.Flags, all)
			if run == nil {
				l.out.Line("Nothing to roll back.")
				return policies.Decision{}, nil, nil
			}
			reversal.Options = r.Options
			reversal.NoRestart = r.NoRestart
			reversal.Forget = r.Forget
			reversal.All = all
			reversal.Scope = r.Scope
			d := policies.Undo(f, reversal)
			last := l.history.Last()
			stuck := len(d.Steps) == 0 && d.Unfinished && !d.Blocked()
			afterRollback := last != nil && last.Role == plan.Rollback
			if stuck && afterRollback {
				run = nil // it would only repeat the last one's record
			}
			return d, run, nil
		},
	}
}
