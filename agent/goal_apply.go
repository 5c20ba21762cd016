package agent

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

func (c *commandLine) applyFlags(cmd *cobra.Command) {
	c.restartFlags(cmd, "do everything but restart, and leave that owed")
	cmd.Flags().BoolVar(&c.request.AtBoot, "at-boot", false, "grow no pool now: reserve the pages at the next boot")
}

func (c *commandLine) applyCommand() *cobra.Command {
	cmd := c.command("apply [FILE]", "Show the plan, ask, and put the clusters on huge pages", cobra.MaximumNArgs(1), apply)
	c.applyFlags(cmd)
	c.approvalFlags(cmd)
	return cmd
}

func (c *commandLine) planCommand() *cobra.Command {
	var out, facts string
	cmd := c.command("plan", "Show what apply would change, and change nothing", cobra.NoArgs,
		func(ctx context.Context, t *tools, r request) report.Result { return dryApply(ctx, t, r, out, facts) })
	c.applyFlags(cmd)
	cmd.Flags().StringVar(&out, "out", "", "save the plan in `FILE`, for apply")
	cmd.Flags().StringVar(&facts, "save-facts", "", "save what was observed in `FILE`, for a test; it can hold passwords")
	return cmd
}

func apply(ctx context.Context, t *tools, r request) report.Result {
	var reviewed []plan.Fingerprint
	if len(r.args) == 1 {
		saved, err := loadPlan(t.root, absolute(r.args[0]), r.Request)
		if err != nil {
			return report.Failed(err)
		}
		r.Request, reviewed = saved.Request.Request, saved.Steps
		r.Options.Flags = saved.Request.Flags
	}
	return attended(ctx, t, r, func(l loop) report.Result {
		return l.converge(ctx, applyGoal(l, l.request.Request, reviewed))
	})
}

// applyGoal puts the chosen clusters on huge pages. reviewed, if not nil, is a saved plan that the steps must match.
func applyGoal(l loop, r policies.Request, reviewed []plan.Fingerprint) *goal {
	return &goal{
		look: observe.Look{Rehearse: !r.Unattended, Assess: !r.Unattended},
		decide: func(f policies.Facts) (d policies.Decision, run *history.Run, err error) {
			if d = policies.Decide(f, r); reviewed != nil {
				err = stale(reviewed, d)
			}
			return d, l.history.NewApply(f, d, r.Unattended), err
		},
		fallback: func(failed *report.Result) *goal {
			short, ok := errors.AsType[*kernel.ShortError](failed.Err)
			switch {
			case !ok:
			case reviewed == nil && failed.Plan.WaitsForBoot(short.Size) && !slices.Contains(r.Short, short.Size):
				l.out.Line("\nThe kernel cannot give %s now, so the plan goes by way of a reboot:\n", short.Size.Count(short.Asked))
				r.Short = append(r.Short, short.Size)
				return applyGoal(l, r, nil)
			default:
				failed.Err = fmt.Errorf("%w. Memory is whole again after a boot: run `pghuge apply --at-boot`, then reboot", failed.Err)
			}
			return nil
		},
	}
}

// savedRequest is how a saved plan was asked for.
type savedRequest struct {
	Flags policies.Flags `json:"flags"`
	policies.Request
}

func dryApply(ctx context.Context, t *tools, r request, out, facts string) report.Result {
	r.dryRun = true
	return attended(ctx, t, r, func(l loop) report.Result {
		g := applyGoal(l, l.request.Request, nil)
		if decide := g.decide; facts != "" {
			g.decide = func(f policies.Facts) (policies.Decision, *history.Run, error) {
				d, run, _ := decide(f)
				return d, run, t.root.Put(absolute(facts), observe.Encode(f), 0o600)
			}
		}
		result := l.converge(ctx, g)
		if result.Err != nil || out == "" {
			return result
		}
		saved := plan.Saved[savedRequest]{
			Request: savedRequest{r.Options.Flags, r.Request}, Steps: plan.Fingerprints(result.Plan.Steps),
		}
		if result.Err = saved.Save(t.root, absolute(out)); result.Err == nil {
			t.out.Line("Saved. `pghuge apply %s` runs exactly this, or nothing.", out)
		}
		return result
	})
}

// loadPlan reads a saved plan. Flags given beside it may repeat the plan's, and not change them.
func loadPlan(root safefile.Root, path string, asked policies.Request) (plan.Saved[savedRequest], error) {
	saved, err := plan.Load[savedRequest](root, path)
	if err == nil {
		err = trusted(root, path)
	}
	if err != nil {
		return saved, report.Refusal(finding.PlanInvalid, err)
	}
	recorded := saved.Request
	if !reflect.DeepEqual(asked.Options.Flags.Over(recorded.Flags), recorded.Flags) ||
		asked.NoRestart && !recorded.NoRestart || asked.AtBoot && !recorded.AtBoot {
		err = report.Usage(errors.New("the saved plan was made with other flags: leave them out, or plan again with them"))
	}
	return saved, err
}
