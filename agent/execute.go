package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/restart"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/state"
)

// execution is a plan being carried out. Its steps change if a restart is postponed.
type execution struct {
	loop
	*planned
	goal *goal
	// terms is what the steps that are being run were planned on.
	terms restart.Terms
	// postponed says, by data directory, why the gate has held a restart back.
	postponed map[string]string
	// undone is the decision of the undo, once that has begun.
	undone *policies.Decision
}

// execute runs the steps as one run of the journal. The run is nil if it could not begin.
func (l loop) execute(ctx context.Context, g *goal, p *planned) (*history.Run, error) {
	e := &execution{loop: l, planned: p, goal: g, postponed: map[string]string{}}
	run := p.run
	before := p.facts.State
	during := p.facts.State
	e.terms = restart.Terms{
		Request: l.request.Request, Planned: p.facts, Scheduled: l.request.scheduled, Entry: run, Interrupted: ctx,
	}
	run.Command = l.request.Command
	run.Before = p.facts.Snapshot()
	run.Owed = e.incomplete()
	run.StopsInDebts = !l.request.Scope.KeepServices
	e.openAccount()
	job := plan.Job[state.Snapshot]{
		Journal: l.history.Journal, Locks: l.env.Locks, Run: run, Steps: p.Steps, Do: e.do,
		Announce: l.announce, Replan: e.replan, Verify: e.verify, Begun: func() { l.publish(run) },
	}
	if !g.noUndo {
		job.Undo = e.undo
	}
	if !g.noUndo || g.remembersFirst {
		during = before.Toward(p.State)
	}
	if !g.keepState {
		job.Before = before
		job.During = during
		job.After = p.State
	}
	l.history.State = during
	execute := job.Execute
	if g.startsOnly {
		execute = job.ExecuteFirst
	}
	err := execute(ctx)

	// A run that could not begin leaves the outages of earlier ones open, so that their servers are still started.
	if run.Outcome != "" {
		l.restarter.Close(ctx)
		run.Restarts = l.restarter.Rewarm(ctx, l.progress.Begin)
		e.closeAccount(err)
	}
	l.log.Info("run ended", "run", run.ID, "outcome", run.Outcome, "error", err)
	l.endProgress()
	return e.conclude(before, err)
}

// conclude gives the history the state that the run has left, and words its error.
func (e *execution) conclude(before state.State, err error) (*history.Run, error) {
	switch e.run.Outcome {
	case plan.Applied:
		e.history.State = e.State
		return e.run, nil
	case plan.Undone:
		e.history.State = before
		return e.run, fmt.Errorf("%w. Everything was put back", err)
	case plan.Attention:
		if errors.Is(err, plan.ErrUnfinished) && !e.goal.keepState {
			_ = e.history.SaveState(e.undone.State) // if this fails, the state that was stored before the first step serves too
		}
		// Whichever state was stored last counts. If it cannot be read, that from the first step forgets nothing.
		if loadErr := e.history.ReloadState(); loadErr != nil {
			err = fmt.Errorf("%w. Then: %w", err, loadErr)
		}
		return e.run, fmt.Errorf("%w. Check the servers with `pghuge status`; once the cause is gone, %s", err, pickUp)
	}
	e.history.State = before
	return nil, fmt.Errorf("%w. Nothing was changed", err)
}

// do carries out one step. Every stop and start goes to the restarter.
func (e *execution) do(ctx context.Context, step actions.Step) error {
	service, isService := step.(*actions.Service)
	if !isService {
		if err := e.restarter.Proceed(); err != nil {
			return err
		}
		return step.(actions.Change).Run(ctx, e.env)
	}
	err := e.restarter.Run(ctx, service, e.terms)
	if refused, ok := errors.AsType[*restart.RefusedError](err); ok {
		return report.Refusal(refused.Blocker.ID, err)
	}
	return err
}

// incomplete reports whether the run leaves something for a later one.
func (e *execution) incomplete() bool {
	rebootPending := e.RebootRequired && e.run.Role != plan.Rollback
	// A reboot that is pending after a rollback belongs to an apply that stays in effect.
	return e.RestartPending || e.Unfinished || rebootPending
}

func (l loop) announce(number, of int, undoing bool, d plan.Description) {
	label := fmt.Sprintf("[%d/%d] %s", number, of, d.Summary)
	if undoing {
		label = "undo " + label
	}
	l.log.Info(d.Summary, "undoing", undoing)
	l.progress.Begin(label)
}

// replan leaves the restart of the step at index pending, and plans what remains without it.
// That may only be less of the same: anything else is left for a run that shows it first.
func (e *execution) replan(ctx context.Context, index int, why error) (rest []actions.Step, after any) {
	e.progress.End()
	instance := e.Steps[index].(*actions.Service).Instance
	e.postponed[instance.DataDir] = why.Error()
	look := e.goal.look
	look.Past = slices.Concat(look.Past, history.Steps(e.run))
	f, err := e.observer.Facts(ctx, e.request.Options, e.history, look)
	if e.terms.Interrupted.Err() == nil {
		f.Shown = review.Of(e.Decision).Settings
	}
	f.Postponed = e.postponed
	var d policies.Decision
	if err == nil {
		d, _, err = e.decideWithin(e.goal, f)
	}
	unshown := func(step actions.Step) bool {
		_, schedules := step.(*actions.Schedule) // that only moves what was shown to the next try
		return !schedules && !slices.ContainsFunc(e.Steps, func(shown actions.Step) bool {
			a := step.Describe()
			b := shown.Describe()
			return a.Kind == b.Kind && a.Target == b.Target
		})
	}
	if err != nil || d.Blocked() || slices.ContainsFunc(d.Steps, unshown) {
		d = policies.Decision{State: e.history.State, RestartPending: true, Unfinished: true}
		d.Findings = []finding.Finding{{
			ID: finding.RestartOwed, Severity: finding.Warning, Cluster: instance.Name, Fix: "Run this again when it may restart.",
			Message: fmt.Sprint("a restart is pending, and so are the steps after it: ", why),
		}}
		d.WhyPending = map[string]string{instance.DataDir: d.Findings[0].Message}
	}
	whyPending := map[string]string{}
	maps.Copy(whyPending, e.WhyPending)
	maps.Copy(whyPending, d.WhyPending)
	e.WhyPending = whyPending
	for _, f := range d.Findings {
		saysWhy := f.ID == finding.RestartOwed || f.ID == finding.NotAccepted
		if saysWhy && f.Cluster == instance.Name {
			e.restarter.Report(f)
		}
	}
	e.Steps = append(slices.Clone(e.Steps[:index]), d.Steps...)
	e.State = d.State
	e.RestartPending = d.RestartPending
	e.Unfinished = d.Unfinished
	e.run.Owed = e.incomplete()
	return d.Steps, d.State
}

// verify fails a run, or its undo, whose steps all worked but have not left things in order.
func (e *execution) verify() error {
	if err := harmOf(e.restarter); err != nil {
		return err
	}
	for _, past := range history.Steps(e.run) {
		if service, ok := past.Step.(*actions.Service); ok && e.restarter.LeftDown(service.Instance) {
			return fmt.Errorf("%s is not running: see its log", service.Instance.Name)
		}
	}
	if e.goal.verify != nil && e.undone == nil {
		return e.goal.verify(e.Decision)
	}
	return nil
}

// undo plans the way back from a run that has just failed: the goal "as it was", within that run's own limits.
func (e *execution) undo(ctx context.Context) ([]actions.Step, error) {
	e.progress.End()
	r := e.request
	past := history.Steps(e.run)
	e.undone = &policies.Decision{}
	e.terms.Undo = true
	if len(past) == 0 {
		return policies.StartStopped(e.facts, r.Request), nil
	}
	e.env.Tidy(past)
	look := lookWithin(r.Scope)
	look.Past = past
	f, err := e.observer.Facts(ctx, r.Options, e.history, look)
	if err != nil {
		// Starting a server that runs does nothing, so every one that the run has stopped is taken to be down.
		f = e.facts
		f.Stopped = e.history.LeftStopped()
		f.Running = e.history.Running()
		for _, c := range f.Clusters {
			c.Server = nil
		}
		return policies.StartStopped(f, r.Request), err
	}
	keep, names := e.moved()
	e.terms.Planned = f
	*e.undone = policies.Undo(f, policies.Reversal{
		Options: r.Options, NoRestart: r.NoRestart, Scope: r.Scope,
		Before: e.run.Before, Steps: past, Failed: true, Keep: keep,
	})
	left := finding.List(e.undone.Findings).Where(func(f finding.Finding) bool {
		return f.ID == finding.RestartOwed || f.ID == finding.PagesStillHeld
	})
	err = e.undone.Lacks()
	switch {
	case err != nil:
	case e.undone.Unfinished:
		err = fmt.Errorf("%s, so %w", left[0].Text(), plan.ErrUnfinished)
	case len(keep) > 0:
		err = fmt.Errorf("%s stays on huge pages, so as not to be restarted twice; if that is not wanted, %w",
			strings.Join(names, " and "), plan.ErrUnfinished)
	}
	return e.undone.Steps, err
}

// moved lists the servers that were proved before the restart of another failed.
func (e *execution) moved() (dataDirs, names []string) {
	otherFailed := false
	for i, step := range e.Steps {
		switch service, ok := step.(*actions.Service); {
		case !ok:
		case e.run.Steps[i].Status != plan.Done:
			otherFailed = e.terms.Interrupted.Err() == nil
		case service.Prove != 0 && postmaster.Find(e.env.Host, service.Instance).Holds(service.Prove) > 0:
			dataDirs = append(dataDirs, service.Instance.DataDir)
			names = append(names, service.Instance.Name)
		}
	}
	if !otherFailed || e.run.Role == plan.Routine {
		return nil, nil
	}
	return dataDirs, names
}
