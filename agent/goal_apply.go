package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/agent/cli"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
)

// showPlan is `pghuge plan`.
func showPlan(ctx context.Context, t *tools, r request) report.Result {
	if len(r.Args) == 0 {
		return dryApply(ctx, t, r, r.Plan.Out, r.Plan.Facts)
	}
	if r.Plan.Out != "" || r.Plan.Facts != "" {
		return report.Failed(report.Usage(errors.New("a saved plan is only shown: leave out --out and --save-facts")))
	}
	return showSaved(t, r)
}

func apply(ctx context.Context, t *tools, r request) report.Result {
	if len(r.Args) == 0 {
		return attended(ctx, t, r, func(l loop) report.Result {
			return l.converge(ctx, applyGoal(l, l.request.Request, nil))
		})
	}
	saved, err := loadPlan(t.root, cli.Absolute(r.Args[0]), r.Request)
	if err != nil {
		return report.Failed(err)
	}
	r.Request = saved.Request.Request
	r.Options.Flags = saved.Request.Flags
	reviewed := review.Load(saved.Steps, saved.Request.Settings)
	return attended(ctx, t, r, func(l loop) report.Result {
		l.request.Options.Policy = reviewed.Limit(l.request.Options.Policy)
		if !saved.Request.OnDemand {
			l.request.Options.Policy.OnDemand = config.OnDemand{}
		}
		return l.converge(ctx, applyGoal(l, l.request.Request, &reviewed))
	})
}

// applyGoal puts the chosen clusters on huge pages. reviewed, if not nil, is a saved plan that the steps must match.
func applyGoal(l loop, r policies.Request, reviewed *review.Review) *goal {
	look := lookWithin(r.Scope)
	look.Reuse = r.Scope.KeepServices
	return &goal{
		look: look,
		decide: func(f policies.Facts) (d policies.Decision, run *history.Run, err error) {
			d = policies.Decide(f, r)
			if reviewed != nil && f.Postponed == nil {
				err = stale(*reviewed, d)
			}
			policies.NameRescue(f, r.Options.Policy, d.Findings)
			return d, l.history.NewApply(f, d, r), err
		},
		fallback: func(failed *report.Result) *goal {
			short, ok := errors.AsType[*kernel.ShortError](failed.Err)
			switch {
			case !ok:
			case reviewed == nil && failed.Plan.WaitsForBoot(short.Size) && !slices.Contains(r.Short, short.Size):
				l.out.Line("\nThe kernel cannot give %s now, so the plan goes by way of a reboot:\n",
					short.Size.Count(short.Asked))
				r.Short = append(r.Short, short.Size)
				return applyGoal(l, r, nil)
			default:
				failed.Err = fmt.Errorf("%w. Memory is whole again after a boot: run `pghuge apply --at-boot`, then reboot", failed.Err)
			}
			return nil
		},
	}
}
