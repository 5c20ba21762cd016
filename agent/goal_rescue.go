package agent

import (
	"context"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/policies"
)

// runRescue is not undone if it fails: huge_pages = on would then keep the server down once the other cause is gone.
func runRescue(ctx context.Context, t *tools, r request) report.Result {
	return attended(ctx, t, r, func(l loop) report.Result {
		return l.converge(ctx, &goal{
			look: observe.Options{NoLoader: true}, noUndo: true, remembersFirst: true, keepsAway: true,
			decide: func(f policies.Facts) (policies.Decision, *history.Run, error) {
				d := policies.Rescue(f, l.request.Request)
				return d, history.NewRoutine(f, d), nil
			},
		})
	})
}
