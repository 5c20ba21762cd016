package agent

import (
	"context"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// runBoot is `pghuge boot`, which with --unit is a hook.
func runBoot(ctx context.Context, t *tools, r request) (result report.Result) {
	unit := r.Boot.Unit
	r.Scope = policies.BootMode()
	r.Yes = true
	if err := needRoot(t.root, r.Command); err != nil {
		return report.Failed(err)
	}
	mode := policies.Whole
	if r.Boot.Stopped {
		mode = policies.Stopped
		if unit == "" || !discover.UpgradeRuns(t.env.Host) {
			return result
		}
	}
	// Under the short lock, hooks take turns and an apply waits for a timer's run.
	result.Err = t.env.Locks.Short(ctx, func() error {
		if unit == "" {
			result = boot(ctx, t, r)
		} else {
			result = refit(ctx, t, r, strings.TrimSuffix(unit, ".service")+".service", mode)
		}
		return result.Err
	})
	return result
}

// boot converges like apply, by today's policy file and the flags of the last apply.
func boot(ctx context.Context, t *tools, r request) report.Result {
	return exclusively(ctx, t, r, func(past *history.History) report.Result {
		last := past.State.Options
		options := &r.Options
		var err error
		if options.Policy, err = readLastPolicy(t.root, options.Flags.PolicyFile, last); err != nil {
			return report.Failed(err)
		}
		if last != nil {
			options.Flags = options.Flags.Over(last.Flags)
		}
		l := newLoop(t, r, past)
		g := applyGoal(l, r.Request, nil)
		g.quiet = !report.IsTerminal(t.stdout) // the refit timer runs this every minute
		return l.converge(ctx, g)
	})
}

// refit is the start hook. It is part of an outage, so it reads no past run.
func refit(ctx context.Context, t *tools, r request, unit string, mode policies.HookMode) report.Result {
	past, err := readHistory(t.root, r.StateDir, true)
	if err != nil || past.State.Options == nil {
		return report.Failed(err)
	}
	r.Options = *past.State.Options
	l := newLoop(t, r, past)
	g := refitGoal(l, unit, mode, nil)
	// An apply or a rollback that restarts this unit has the pools in hand, and must not be waited for.
	if mode == policies.Stopped {
		g.fallback = nil
	} else if t.env.Locks.Busy() {
		g = refitGoal(l, unit, policies.Barely, nil)
		g.keepState = true
		g.fallback = nil
	}
	result := l.converge(ctx, g)
	for _, f := range result.Plan.Findings {
		if f.Severity == finding.Warning {
			t.log.Warn(f.Message, "id", f.ID, "cluster", f.Cluster, "fix", f.Fix)
		}
	}
	return result
}

// refitGoal gives the unit's server its pages in one mode, and falls back to the next. why is the last failure.
func refitGoal(l loop, unit string, mode policies.HookMode, why error) *goal {
	g := &goal{look: observe.Options{NoLoader: true}}
	g.decide = func(f policies.Facts) (policies.Decision, *history.Run, error) {
		d := policies.Refit(f, unit, mode)
		if g.keepState && !d.Starts(pgconf.On) || d.Clusters == nil {
			return policies.Decision{}, nil, nil
		}
		return d, &history.Run{Role: plan.Refit}, nil
	}
	if mode == policies.GiveUp {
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
		next := mode + 1
		if next == policies.Enough && !failed.Plan.Blocked() {
			next = policies.Barely // the kernel or a write has failed, and would again
		}
		return refitGoal(l, unit, next, failed.Err)
	}
	return g
}
