package agent

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// savedRequest is how a saved plan was asked for.
type savedRequest struct {
	Flags policies.Flags `json:"flags"`
	policies.Request
}

func (s *session) requestFlags(cmd *cobra.Command, r *policies.Request) {
	s.leaderFlag(cmd)
	cmd.Flags().BoolVar(&r.NoRestart, "no-restart", false, "do everything but restart, and leave that owed")
	cmd.Flags().BoolVar(&r.AtBoot, "at-boot", false, "grow no pool now: reserve the pages at the next boot")
}

func mannerFlags(cmd *cobra.Command, how *manner) {
	cmd.Flags().BoolVarP(&how.yes, "yes", "y", false, "do not ask; needed without a terminal")
	cmd.Flags().BoolVar(&how.dryRun, "dry-run", false, "show what would be done, and change nothing")
}

func (s *session) planCommand() *cobra.Command {
	var request policies.Request
	var out string
	cmd := s.command("plan", "Show what apply would change, and change nothing", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		d, err := s.apply(ctx, request, manner{dryRun: true}, nil)
		if err != nil || out == "" {
			return err
		}
		saved := plan.Saved[savedRequest]{Request: savedRequest{s.options.Flags, request}, Steps: plan.Fingerprints(d.Steps)}
		if err := saved.Save(s.root, absolute(out)); err != nil {
			return err
		}
		s.out.line("Saved. `pghuge apply %s` runs exactly this, or nothing.", out)
		return nil
	})
	s.requestFlags(cmd, &request)
	cmd.Flags().StringVar(&out, "out", "", "save the plan in `FILE`, for apply")
	return cmd
}

func (s *session) applyCommand() *cobra.Command {
	var request policies.Request
	var how manner
	cmd := s.command("apply [FILE]", "Show the plan, ask, and put the clusters on huge pages", cobra.MaximumNArgs(1),
		func(ctx context.Context, args []string) error {
			var shown []plan.Fingerprint
			if len(args) == 1 {
				saved, err := s.loadPlan(absolute(args[0]), request)
				if err != nil {
					return err
				}
				s.options.Flags, request, shown = saved.Request.Flags, saved.Request.Request, saved.Steps
			}
			_, err := s.apply(ctx, request, how, shown)
			return err
		})
	s.requestFlags(cmd, &request)
	mannerFlags(cmd, &how)
	return cmd
}

// loadPlan reads a saved plan. Flags given beside it may repeat the plan's, and not change them.
func (s *session) loadPlan(path string, asked policies.Request) (plan.Saved[savedRequest], error) {
	saved, err := plan.Load[savedRequest](s.root, path)
	if err == nil {
		err = s.trusted(path)
	}
	if err != nil {
		return saved, refusal(idPlanInvalid, err)
	}
	given, recorded := s.options.Flags, saved.Request
	if !reflect.DeepEqual(given.Over(recorded.Flags), recorded.Flags) || asked.NoRestart && !recorded.NoRestart || asked.AtBoot && !recorded.AtBoot {
		return saved, usage(errors.New("the saved plan was made with other flags: leave them out, or plan again with them"))
	}
	return saved, nil
}

// apply plans and, unless it is a dry run, converges the host. shown, if not nil, is a saved plan that the steps must match.
func (s *session) apply(ctx context.Context, request policies.Request, how manner, shown []plan.Fingerprint) (policies.Decision, error) {
	release, err := s.prepare(ctx, how.dryRun)
	if err != nil {
		return policies.Decision{}, err
	}
	defer release()
	request.Options = s.options
	return s.converge(ctx, request, how, shown)
}

// prepare reads the policy and the journal, under the lock unless this is a dry run.
func (s *session) prepare(ctx context.Context, dryRun bool) (release func(), err error) {
	if err := s.readPolicy(); err != nil {
		return nil, err
	}
	if dryRun {
		return func() {}, s.peekJournal()
	}
	if release, err = s.takeOver(ctx); err != nil {
		return nil, err
	}
	if err := s.awaitSettled(ctx); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (s *session) converge(ctx context.Context, request policies.Request, how manner, shown []plan.Fingerprint) (policies.Decision, error) {
	f, d, err := s.approve(ctx, func(ctx context.Context) (policies.Facts, policies.Decision, error) {
		f, err := s.observe(ctx, look{rehearse: !request.Unattended, assess: !request.Unattended})
		if err == nil && !request.Unattended {
			err = s.checkSelection(f)
		}
		if err != nil {
			return f, policies.Decision{}, err
		}
		d := policies.Decide(f, request)
		if shown != nil && !d.Blocked() {
			err = stale(shown, d)
		}
		return f, d, err
	}, how)
	switch {
	case err != nil || how.dryRun:
		return d, err
	case len(d.Steps) == 0:
		return d, s.rememberOnly(d)
	}

	err = s.execute(ctx, f, d, s.newApply(f, d, request))
	var short *kernel.ShortError
	if errors.As(err, &short) && s.report.Outcome == outcomeUndone && ctx.Err() == nil {
		if d.WaitsForBoot(short.Size) && !slices.Contains(request.Short, short.Size) {
			s.out.line("\nThe kernel cannot give %s now, so the plan goes by way of a reboot:\n", short.Size.Count(short.Asked))
			request.Short, s.report.Outcome = append(request.Short, short.Size), outcomeUnchanged
			return s.converge(ctx, request, manner{yes: true}, nil)
		}
		err = fmt.Errorf("%w. Memory is whole again after a boot: run `pghuge apply --at-boot`, then reboot", err)
	}
	s.conclude(d)
	return d, err
}

// rememberOnly stores the options and sizes of a run that had no step to take.
func (s *session) rememberOnly(d policies.Decision) error {
	if len(d.State.Clusters)+len(s.state.Clusters)+len(s.state.Pools) == 0 {
		return nil
	}
	return s.journal.SaveState(d.State)
}

// newApply says how a run stands to earlier ones, which decides what a rollback takes together.
func (s *session) newApply(f policies.Facts, d policies.Decision, request policies.Request) *journalRun {
	run := &journalRun{Role: plan.Apply}
	adopts := slices.ContainsFunc(d.State.Clusters, func(m policies.Managed) bool { _, known := f.State.Managed(m.DataDir); return !known })
	if request.Unattended && !adopts {
		run.Role = plan.Refit
	}
	if last := s.journal.Last(); last != nil {
		restarts := slices.ContainsFunc(d.Steps, func(step actions.Step) bool { _, is := step.(*actions.Service); return is })
		deferred := slices.ContainsFunc(f.State.Clusters, func(m policies.Managed) bool { return m.DeferredIn != "" })
		run.Continues = last.Outcome != plan.Applied || last.Owed && (last.Role == plan.Rollback || !adopts && (restarts || deferred || d.RestartPending))
	}
	return run
}
