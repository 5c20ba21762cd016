package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/policies"
)

func (c *commandLine) applyFlags(cmd *cobra.Command) {
	c.restartFlags(cmd, "do everything but restart, and leave that owed")
	cmd.Flags().BoolVar(&c.request.AtBoot, "at-boot", false, "grow no pool now: reserve the pages at the next boot")
}

func (c *commandLine) applyCommand() *cobra.Command {
	cmd := c.command("apply [FILE]", "Show the plan, ask, and put the clusters on huge pages", cobra.MaximumNArgs(1),
		apply)
	c.applyFlags(cmd)
	c.approvalFlags(cmd)
	return cmd
}

func (c *commandLine) planCommand() *cobra.Command {
	var out, facts string
	cmd := c.command("plan [FILE]", "Show what apply would change, or a saved plan, and change nothing",
		cobra.MaximumNArgs(1),
		func(ctx context.Context, t *tools, r request) report.Result {
			if len(r.args) == 0 {
				return dryApply(ctx, t, r, out, facts)
			} else if out+facts != "" {
				return report.Failed(report.Usage(errors.New("a saved plan is only shown: leave out --out and --save-facts")))
			}
			return showSaved(t, r)
		})
	c.applyFlags(cmd)
	cmd.Flags().StringVar(&out, "out", "", "save the plan in `FILE`, for apply")
	cmd.Flags().StringVar(&facts, "save-facts", "", "save what was observed in `FILE`, for a test; it can hold passwords")
	return cmd
}

func apply(ctx context.Context, t *tools, r request) report.Result {
	var reviewed *review.Review
	if len(r.args) == 1 {
		saved, err := loadPlan(t.root, absolute(r.args[0]), r.Request)
		if err != nil {
			return report.Failed(err)
		}
		r.Request, reviewed = saved.Request.Request, &review.Review{Steps: saved.Steps, Settings: saved.Request.Settings}
		r.Options.Flags, r.Bare = saved.Request.Flags, saved.Request.Settings == nil
	}
	return attended(ctx, t, r, func(l loop) report.Result {
		return l.converge(ctx, applyGoal(l, l.request.Request, reviewed))
	})
}

// applyGoal puts the chosen clusters on huge pages. reviewed, if not nil, is a saved plan that the steps must match.
func applyGoal(l loop, r policies.Request, reviewed *review.Review) *goal {
	return &goal{
		look: observe.Look{Rehearse: !r.Unattended, Assess: !r.Unattended, Reuse: r.Unattended},
		decide: func(f policies.Facts) (d policies.Decision, run *history.Run, err error) {
			if d = policies.Decide(f, r); reviewed != nil && f.Postponed == nil {
				err = stale(*reviewed, d)
			}
			return d, l.history.NewApply(f, d, r.Unattended), err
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
