package agent

import (
	"cmp"
	"context"
	"errors"
	"reflect"

	"github.com/pghuge/pghuge/agent/cli"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
)

// savedRequest is how a saved plan was asked for.
type savedRequest struct {
	Flags config.Flags `json:"flags"`
	policies.Request
	Settings review.Settings `json:"settings,omitempty"`
	// OnDemand is false in the plan of an earlier release, which could not show pool.on_demand.
	OnDemand bool `json:"on_demand,omitempty"`
}

func dryApply(ctx context.Context, t *tools, r request, out, facts string) report.Result {
	r.DryRun = true
	return attended(ctx, t, r, func(l loop) report.Result {
		g := applyGoal(l, l.request.Request, nil)
		if decide := g.decide; facts != "" {
			g.decide = func(f policies.Facts) (policies.Decision, *history.Run, error) {
				d, run, err := decide(f)
				return d, run, errors.Join(err, t.root.Put(cli.Absolute(facts), observe.Encode(f), 0o600))
			}
		}
		result := l.converge(ctx, g)
		if result.Err != nil || out == "" {
			return result
		}
		shown := review.Of(result.Plan)
		saved := plan.Saved[savedRequest]{Request: savedRequest{r.Options.Flags, r.Request, shown.Settings, true},
			Steps: shown.Steps}
		if result.Err = saved.Save(t.root, cli.Absolute(out)); result.Err == nil {
			t.out.Line("Saved. `pghuge apply %s` runs exactly this, or nothing.", out)
		}
		return result
	})
}

// showSaved goes by the file alone, so that a plan can be reviewed away from its host.
func showSaved(t *tools, r request) report.Result {
	saved, err := plan.Load[savedRequest](t.root, cli.Absolute(r.Args[0]))
	if err != nil {
		return report.Failed(report.Refusal(finding.PlanInvalid, err))
	}
	d := policies.Decision{Steps: review.Review{Steps: saved.Steps}.Shown()}
	t.out.Line("The plan saved in %s. `pghuge apply --dry-run %[1]s` tells whether it still fits the host.", r.Args[0])
	t.out.Plan(d, false)
	return report.Result{Plan: d}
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
	// A window says when, and not what.
	saved.Request.Flags.Window = cmp.Or(asked.Options.Flags.Window, saved.Request.Flags.Window)
	recorded := saved.Request
	otherFlags := !reflect.DeepEqual(asked.Options.Flags.Over(recorded.Flags), recorded.Flags)
	addsNoRestart := asked.NoRestart && !recorded.NoRestart
	addsAtBoot := asked.AtBoot && !recorded.AtBoot
	addsManaged := asked.Managed && !recorded.Managed
	addsFlag := addsNoRestart || addsAtBoot || addsManaged
	if otherFlags || addsFlag {
		err = report.Usage(errors.New("the saved plan was made with other flags: leave them out, or plan again with them"))
	}
	return saved, err
}
