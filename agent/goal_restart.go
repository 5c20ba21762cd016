package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/policies"
)

func runRestart(ctx context.Context, t *tools, r request) report.Result {
	return attended(ctx, t, r, func(l loop) report.Result { return l.converge(ctx, restartGoal(l.request.Request)) })
}

// restartGoal restarts the chosen servers that need it, each once.
func restartGoal(r policies.Request) *goal {
	return &goal{
		look: lookWithin(r.Scope),
		decide: func(f policies.Facts) (policies.Decision, *history.Run, error) {
			d := policies.Restart(f, r)
			if r.Servers == nil {
				r.Servers = d.Servers()
			}
			return d, history.NewRoutine(f, d), nil
		},
		// A server that was to return to huge pages may still need its restart for something else.
		fallback: func(failed *report.Result) *goal {
			short, isShort := errors.AsType[*kernel.ShortError](failed.Err)
			returns := slices.ContainsFunc(failed.Plan.Clusters, func(c policies.ClusterPlan) bool {
				return c.Has(policies.OtherPages) && len(c.Causes) > 1
			})
			if !isShort || !returns {
				return nil
			}
			r.Short = append(r.Short, short.Size)
			return restartGoal(r)
		},
	}
}
