package agent

import (
	"context"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/policies"
)

// runCancel does not ask: it stops nothing, and the command that scheduled the restart brings it back.
func runCancel(ctx context.Context, t *tools, r request) report.Result {
	r.Yes = true
	return attended(ctx, t, r, func(l loop) report.Result {
		return l.converge(ctx, &goal{
			look: observe.Options{NoLoader: true, Reuse: true}, noUndo: true, keepsAway: true,
			decide: func(f policies.Facts) (policies.Decision, *history.Run, error) {
				d := policies.Cancel(f, r.Options.Flags)
				if len(d.Steps) == 0 {
					l.out.Line("No restart is scheduled, so there is nothing to cancel.")
					return policies.Decision{}, nil, nil
				}
				return d, history.NewRoutine(f, d), nil
			},
		})
	})
}
