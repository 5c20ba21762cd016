package agent

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

func (s *session) bootCommand() *cobra.Command {
	var unit string
	cmd := s.command("boot", "Converge without touching a service; what the systemd units run", cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			if err := s.needRoot(); err != nil {
				return err
			}
			// Under the short lock, hooks take turns and an apply waits for a timer's run.
			return s.host.Locks.Short(ctx, func() error {
				if unit == "" {
					return s.boot(ctx)
				}
				return s.refit(ctx, strings.TrimSuffix(unit, ".service")+".service")
			})
		})
	cmd.Flags().StringVar(&unit, "unit", "", "refit the pool for the cluster that the unit `NAME` is about to start")
	return cmd
}

// unattended reports whether this is `pghuge boot`, which may run inside a service's start and so must never wait for one.
func (s *session) unattended() bool { return s.name == "boot" }

// boot converges like apply, by today's policy file and the flags of the last apply.
func (s *session) boot(ctx context.Context) error {
	release, err := s.takeOver(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := s.readLastPolicy(); err != nil {
		return err
	}
	if last := s.state.Options; last != nil {
		s.options.Flags = s.options.Flags.Over(last.Flags)
	}
	_, err = s.converge(ctx, policies.Request{Options: s.options, Unattended: true}, manner{yes: true}, nil)
	return err
}

// refit is the start hook.
func (s *session) refit(ctx context.Context, unit string) error {
	if err := s.readJournal(); err != nil || s.state.Options == nil {
		return err
	}
	s.options, s.report.acts = *s.state.Options, true
	// An apply or a rollback that restarts this unit has the pools in hand, and must not be waited for.
	efforts := []policies.Effort{policies.Whole, policies.Barely, policies.GiveUp}
	if s.guest = s.host.Locks.Busy(); s.guest {
		efforts = efforts[1:2]
	} else {
		s.journal.MarkInterrupted(true)
	}

	var why error
	for _, effort := range efforts {
		f, err := s.observe(ctx, look{noLoader: true})
		if err != nil {
			return err
		}
		d := policies.Refit(f, unit, effort)
		if s.guest && !d.Starts(pgconf.On) {
			return nil
		}
		err = s.runRefit(ctx, f, d)
		switch {
		case err == nil && effort == policies.GiveUp && d.Starts(pgconf.On):
			return why // PostgreSQL is about to refuse
		case err == nil || classify(err).code == exitAttention:
			return err
		}
		s.log.Warn("cannot fit the pools", "unit", unit, "error", err)
		why = err
	}
	return why
}

func (s *session) runRefit(ctx context.Context, f policies.Facts, d policies.Decision) (err error) {
	s.report.Outcome = outcomeUnchanged
	s.report.set(d)
	switch {
	case d.Blocked():
		return s.refuse(ctx, f, d, false)
	case len(d.Steps) > 0:
		err = s.execute(ctx, f, d, &journalRun{Role: plan.Refit})
		s.conclude(d)
	case !s.guest:
		err = s.rememberOnly(d)
	}
	for _, finding := range d.Findings {
		if finding.Severity == policies.Warning && err == nil {
			s.log.Warn(finding.Message, "id", finding.ID, "cluster", finding.Cluster, "fix", finding.Fix)
		}
	}
	return err
}
