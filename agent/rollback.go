package agent

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

func (s *session) rollbackCommand() *cobra.Command {
	var all, noRestart bool
	var how manner
	cmd := s.command("rollback", "Undo the last apply and the automatic refits after it", cobra.NoArgs,
		func(ctx context.Context, _ []string) error { return s.rollback(ctx, all, noRestart, how) })
	cmd.Flags().BoolVar(&all, "all", false, "undo every apply")
	cmd.Flags().BoolVar(&noRestart, "no-restart", false, "restart nothing; the pages stay until a later rollback")
	s.leaderFlag(cmd)
	mannerFlags(cmd, &how)
	return cmd
}

func (s *session) rollback(ctx context.Context, all, noRestart bool, how manner) error {
	release, err := s.prepare(ctx, how.dryRun)
	if err != nil {
		return err
	}
	defer release()
	runs := s.journal.ToUndo(all)
	if len(runs) == 0 {
		s.out.line("Nothing to roll back.")
		return nil
	}
	past, err := actions.Decode(plan.Begun(runs))
	if err != nil {
		return err
	}
	if !how.dryRun {
		s.tidy(past)
	}

	f, d, err := s.approve(ctx, func(ctx context.Context) (policies.Facts, policies.Decision, error) {
		f, err := s.observeFor(ctx, past)
		if err != nil {
			return f, policies.Decision{}, err
		}
		return f, policies.Undo(f, policies.Reversal{Options: s.options, NoRestart: noRestart, Before: runs[0].Before, Steps: past}), nil
	}, how)
	if err != nil || how.dryRun || len(d.Steps) == 0 && d.Unfinished && s.journal.Last().Role == plan.Rollback {
		return err
	}

	run := &journalRun{Role: plan.Rollback}
	for _, undone := range runs {
		run.Undoes = append(run.Undoes, undone.ID)
	}
	if err = s.execute(ctx, f, d, run); err == nil && len(d.Steps) == 0 {
		s.report.Outcome, s.report.Changed = outcomeUnchanged, false
	}
	s.conclude(d)
	return err
}

// observeFor observes for a rollback, and refuses flags that would leave out a cluster which it has to touch.
func (s *session) observeFor(ctx context.Context, past []actions.Past) (policies.Facts, error) {
	f, err := s.observe(ctx, look{rehearse: true, assess: true, past: past})
	if err != nil {
		return f, err
	}
	for _, c := range f.Clusters {
		if selected, _ := s.options.Flags.Selects(f.Found, c); !selected && actions.Touch(past, c.DataDir) {
			return f, usage(errors.New("a run is rolled back whole, and this one also changed " + c.Name + ": leave out --cluster and --pgdata"))
		}
	}
	return f, s.checkSelection(f)
}
