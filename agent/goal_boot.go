package agent

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

func (c *commandLine) bootCommand() *cobra.Command {
	var unit string
	var stopped bool
	cmd := c.command("boot", "Converge without touching a service; what the systemd units run", cobra.NoArgs,
		func(ctx context.Context, t *tools, r request) (result report.Result) {
			// It may run inside a service's start, and so must never wait for one.
			r.Unattended, r.yes = true, true
			if err := needRoot(t.root, r.command); err != nil {
				return report.Failed(err)
			}
			effort := policies.Whole
			if stopped {
				if effort = policies.Stopped; unit == "" || !postgres.UpgradeRuns(t.host.Host) {
					return result
				}
			}
			// Under the short lock, hooks take turns and an apply waits for a timer's run.
			result.Err = t.host.Locks.Short(ctx, func() error {
				if unit == "" {
					result = boot(ctx, t, r)
				} else {
					result = refit(ctx, t, r, strings.TrimSuffix(unit, ".service")+".service", effort)
				}
				return result.Err
			})
			return result
		})
	cmd.Flags().StringVar(&unit, "unit", "", "refit the pool for the cluster that the unit `NAME` is about to start")
	cmd.Flags().BoolVar(&stopped, "stopped", false, "that unit has just stopped: make way if pg_upgradecluster stopped it")
	return cmd
}

// boot converges like apply, by today's policy file and the flags of the last apply.
func boot(ctx context.Context, t *tools, r request) report.Result {
	return exclusively(ctx, t, r, func(past *history.History) report.Result {
		last, options := past.State.Options, &r.Options
		var err error
		if options.Policy, err = readLastPolicy(t.root, options.Flags.PolicyFile, last); err != nil {
			return report.Failed(err)
		}
		if last != nil {
			options.Flags = options.Flags.Over(last.Flags)
		}
		l := loop{t, r, past}
		g := applyGoal(l, r.Request, nil)
		g.quiet = !report.IsTerminal(t.stdout) // the refit timer runs this every minute
		return l.converge(ctx, g)
	})
}

// refit is the start hook. It is part of an outage, so it reads no past run.
func refit(ctx context.Context, t *tools, r request, unit string, effort policies.Effort) report.Result {
	past, err := readHistory(t.root, r.stateDir, true)
	if err != nil || past.State.Options == nil {
		return report.Failed(err)
	}
	r.Options = *past.State.Options
	l := loop{t, r, past}
	g := refitGoal(l, unit, effort, nil)
	// An apply or a rollback that restarts this unit has the pools in hand, and must not be waited for.
	if effort == policies.Stopped {
		g.fallback = nil
	} else if t.host.Locks.Busy() {
		g = refitGoal(l, unit, policies.Barely, nil)
		g.guest, g.fallback = true, nil
	}
	result := l.converge(ctx, g)
	for _, f := range result.Plan.Findings {
		if f.Severity == policies.Warning {
			t.log.Warn(f.Message, "id", f.ID, "cluster", f.Cluster, "fix", f.Fix)
		}
	}
	return result
}

// refitGoal gives the unit's server its pages with one effort, and falls back to the next. why is the last failure.
func refitGoal(l loop, unit string, effort policies.Effort, why error) *goal {
	g := &goal{look: observe.Look{NoLoader: true}}
	g.decide = func(f policies.Facts) (policies.Decision, *history.Run, error) {
		d := policies.Refit(f, unit, effort)
		if g.guest && !d.Starts(pgconf.On) || d.Clusters == nil {
			return policies.Decision{}, nil, nil
		}
		return d, &history.Run{Role: plan.Refit}, nil
	}
	if effort == policies.GiveUp {
		g.verify = func(d policies.Decision) error {
			if d.Starts(pgconf.On) {
				return why // PostgreSQL is about to refuse
			}
			return nil
		}
		return g
	}
	g.fallback = func(failed *report.Result) *goal {
		l.log.Warn("cannot fit the pools", "unit", unit, "error", failed.Err)
		return refitGoal(l, unit, effort+1, failed.Err)
	}
	return g
}
