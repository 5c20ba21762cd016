package agent

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

func (c *commandLine) rollbackCommand() *cobra.Command {
	var all bool
	cmd := c.command("rollback", "Undo the last apply and the automatic refits after it", cobra.NoArgs,
		func(ctx context.Context, t *tools, r request) report.Result {
			return attended(ctx, t, r, func(l loop) report.Result { return rollback(ctx, l, all) })
		})
	cmd.Flags().BoolVar(&all, "all", false, "undo every apply")
	c.restartFlags(cmd, "restart nothing; the pages stay until a later rollback")
	c.approvalFlags(cmd)
	return cmd
}

func rollback(ctx context.Context, l loop, all bool) report.Result {
	r := l.request
	// A single cluster's part may lie in any of the runs.
	runs := l.history.ToUndo(all || len(r.Options.Flags.Clusters)+len(r.Options.Flags.PGData) > 0)
	if len(runs) == 0 {
		l.out.Line("Nothing to roll back.")
		return report.Result{}
	}
	past := history.Steps(runs...)
	if !r.dryRun {
		l.host.Tidy(past)
	}
	return l.converge(ctx, &goal{
		look: observe.Look{Rehearse: true, Assess: true, Past: past}, final: true,
		decide: func(f policies.Facts) (policies.Decision, *history.Run, error) {
			reversal, run := l.history.NewRollback(f, r.Options.Flags, all)
			if run == nil {
				l.out.Line("Nothing to roll back.")
				return policies.Decision{}, nil, nil
			}
			reversal.Options, reversal.NoRestart, reversal.Forget = r.Options, r.NoRestart, r.Forget
			reversal.All, reversal.Only = all, r.Only
			d := policies.Undo(f, reversal)
			if last := l.history.Last(); len(d.Steps) == 0 && d.Unfinished && !d.Blocked() && last != nil &&
				last.Role == plan.Rollback {
				run = nil // it would only repeat the last one's record
			}
			return d, run, nil
		},
	})
}
