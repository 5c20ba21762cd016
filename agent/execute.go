package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

type journalRun = plan.Run[policies.Snapshot]

// takeOver makes this the host's one apply or rollback, and reads what earlier ones left.
func (s *session) takeOver(ctx context.Context) (release func(), err error) {
	if err := s.needRoot(); err != nil {
		return nil, err
	}
	if release, err = s.host.Locks.Exclusive(ctx); err != nil {
		return nil, err
	}
	// A killed benchmark's pages must not be taken for part of the pool as it was found.
	if err := s.benchHost().Recover(ctx); err != nil {
		s.log.Warn("a killed benchmark's pages may still be in the pool", "error", err)
	}
	// Once a hook that is under way has finished, nothing else is running.
	err = s.host.Locks.Short(ctx, func() error {
		if err := s.readJournal(); err != nil {
			return err
		}
		s.journal.MarkInterrupted(true)
		return nil
	})
	if err != nil {
		release()
	}
	return release, err
}

// awaitSettled lets a stop or start that an earlier run set off come to its end.
func (s *session) awaitSettled(ctx context.Context) error {
	defer s.progress.end()
	for _, instance := range s.leftStopped() {
		service := actions.Service{Instance: instance, Timeout: s.options.Policy.Timeout}
		s.progress.begin("look after " + instance.Name + ", which an earlier run left")
		if err := service.Control(s.host).Outwait(ctx); errors.Is(err, postgres.ErrStillBusy) {
			return fmt.Errorf("cannot go on with %s: %w, so %w", instance.Name, err, plan.ErrHandsOff)
		}
	}
	return context.Cause(ctx)
}

// execute runs a decision's steps as one run of the journal.
func (s *session) execute(ctx context.Context, f policies.Facts, d policies.Decision, run *journalRun) error {
	run.Command, run.Before = s.name, f.Snapshot()
	run.Owed = d.RestartPending || d.RebootRequired || d.Unfinished
	job := plan.Job[*actions.Host, policies.Snapshot]{
		Journal: s.journal, Locks: s.host.Locks, Host: s.host, Run: run, Steps: d.Steps,
		Before: f.State, During: f.State, After: d.State, Announce: s.announce,
	}
	if run.Role != plan.Rollback {
		job.During = f.State.Toward(d.State)
		job.Undo = func(ctx context.Context) ([]actions.Step, error) {
			s.progress.end()
			s.state = f.State.Toward(d.State)
			return s.planUndo(ctx, f, run)
		}
	}
	if s.guest {
		job.Before, job.During, job.After = nil, nil, nil
	}
	err := job.Execute(ctx)
	s.progress.end()
	s.log.Info("run ended", "run", run.ID, "outcome", run.Outcome, "error", err)

	s.report.Outcome, s.report.Changed = outcomeApplied, true
	switch run.Outcome {
	case plan.Applied:
		s.state = d.State
		return nil
	case plan.Undone:
		s.state = f.State
		s.report.Outcome, s.report.Changed, s.report.RestartPending, s.report.RebootRequired = outcomeUndone, false, false, false
		return fmt.Errorf("%w. Everything was put back", err)
	case plan.Attention:
		return &failure{classify(err).id, exitAttention, fmt.Errorf(
			"%w. Check the servers with `pghuge status`; once the cause is gone, `pghuge apply` or `pghuge rollback` picks up from here", err)}
	}
	return fmt.Errorf("%w. Nothing was changed", err)
}

// planUndo plans the way back from a run that has just failed.
func (s *session) planUndo(ctx context.Context, before policies.Facts, run *journalRun) ([]actions.Step, error) {
	past, err := actions.Decode(plan.Begun([]*journalRun{run}))
	if err != nil || len(past) == 0 {
		return s.revival(before), err
	}
	s.tidy(past)
	f, err := s.observe(ctx, look{past: past})
	if err != nil {
		before.Stopped = s.leftStopped()
		return s.revival(before), err
	}
	d := policies.Undo(f, policies.Reversal{Options: s.options, Before: run.Before, Steps: past, Failed: true, Unattended: s.unattended()})
	return d.Steps, d.Lacks()
}

func (s *session) revival(f policies.Facts) []actions.Step {
	return policies.Revival(f, policies.Request{Options: s.options, Unattended: s.unattended()})
}

// tidy removes the temporary files of steps that were cut short.
func (s *session) tidy(past []actions.Past) {
	for _, step := range past {
		switch step := step.Step.(type) {
		case *actions.File:
			s.root.Tidy(step.Path)
		case *actions.MemberSetting:
			step.Files(s.host).Tidy(step.Path)
		case *actions.Setting:
			s.root.As(&step.Instance.Owner).Tidy(step.Path)
		}
	}
}

func (s *session) announce(number, of int, undoing bool, d plan.Description) {
	label := fmt.Sprintf("[%d/%d] %s", number, of, d.Summary)
	if undoing {
		label = "undo " + label
	}
	s.log.Info(d.Summary, "undoing", undoing)
	s.progress.begin(label)
}

// conclude looks at the host once more, and reports it as the run has left it.
func (s *session) conclude(d policies.Decision) {
	pools, _ := kernel.ReadPools(s.root)
	for i := range d.Pools {
		if j := slices.IndexFunc(pools, func(p kernel.Pool) bool { return p.Size == d.Pools[i].Size }); j >= 0 {
			d.Pools[i].Pool = pools[j]
		}
	}
	var now postgres.Found
	if slices.ContainsFunc(d.Clusters, func(c policies.ClusterPlan) bool { return c.Patroni != nil }) {
		now, _ = s.host.Discover(context.Background(), s.options.Query(s.state))
	}
	for _, c := range d.Clusters {
		if i := slices.IndexFunc(now.Clusters, func(fresh *postgres.Cluster) bool { return fresh.DataDir == c.DataDir }); i >= 0 {
			c.Patroni = now.Clusters[i].Patroni
		}
		c.Server = s.host.Server(c.Instance)
		s.host.ReadConfig(c.Cluster)
	}
	if s.report.Outcome != outcomeApplied {
		s.report.setHost(d)
		return
	}
	d.Findings = slices.DeleteFunc(slices.Clone(d.Findings), func(f policies.Finding) bool { return f.Symptom() && !s.unattended() })
	s.report.set(d)
	s.out.result(d, s.name)
}
