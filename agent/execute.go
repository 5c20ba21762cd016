package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// execution is a plan being carried out. Its steps change if a restart is postponed.
type execution struct {
	loop
	*planned
	goal *goal
	// interrupted is the command's own context. That of a rollback's steps never ends.
	interrupted context.Context
	// postponed says, by data directory, why the gate has held a restart back.
	postponed map[string]string
	// pending has, by data directory, what the gate last saw waiting for a restart.
	pending map[string]*plan.Activated
	// undone is the decision of the undo, once that has begun.
	undone *policies.Decision
}

// execute runs the steps as one run of the journal. The run is nil if it could not begin.
func (l loop) execute(ctx context.Context, g *goal, p *planned) (*history.Run, error) {
	e := &execution{loop: l, planned: p, goal: g, interrupted: ctx, postponed: map[string]string{}}
	run, before, during := p.run, p.facts.State, p.facts.State
	run.Command, run.Before, run.Owed = l.request.command, p.facts.Snapshot(), e.owes()
	run.Account, e.pending = newAccount(l.tools, l.request, p.Findings), map[string]*plan.Activated{}
	run.Account.PageTablesBefore = p.facts.Kernel.Memory.PageTables
	job := plan.Job[*actions.Host, policies.Snapshot]{
		Journal: l.history.Journal, Locks: l.host.Locks, Host: l.host, Run: run, Steps: p.Steps,
		Announce: l.announce, Replan: e.replan, Verify: e.verify, Begun: func() { l.publish(run) },
	}
	if !g.final {
		during, job.Undo = before.Toward(p.State), e.undo
	}
	if !g.guest {
		job.Before, job.During, job.After = before, during, p.State
	}
	l.host.Restarts = actions.Restarts{
		Gate: e.gate, ProceedWhenBusy: l.request.Options.ProceedsWhenBusy(), Interrupted: ctx, Closed: e.closed,
		Activates: func(i postgres.Instance) *plan.Activated { return e.pending[i.DataDir] },
	}
	if l.executable != "" {
		l.host.Watch = l.watch
	}
	l.history.State = during
	err := job.Execute(ctx)
	l.host.EndOutages(ctx)
	run.Restarts = l.host.Rewarm(l.progress.Begin)
	if l.progress.End(); run.Outcome != "" {
		e.closeAccount(err)
	}
	l.log.Info("run ended", "run", run.ID, "outcome", run.Outcome, "error", err)

	switch run.Outcome {
	case plan.Applied:
		l.history.State = p.State
		return run, nil
	case plan.Undone:
		l.history.State = before
		return run, fmt.Errorf("%w. Everything was put back", err)
	case plan.Attention:
		if errors.Is(err, plan.ErrUnfinished) && !g.guest {
			_ = l.history.SaveState(e.undone.State) // the state from the first step serves too
		}
		l.history.State = policies.State{}
		_ = l.history.LoadState(&l.history.State) // whichever was stored last
		return run, fmt.Errorf("%w. Check the servers with `pghuge status`; once the cause is gone, %s", err, pickUp)
	}
	l.history.State = before
	return nil, fmt.Errorf("%w. Nothing was changed", err)
}

func (e *execution) owes() bool {
	// A reboot that is pending after a rollback belongs to an apply that stays in effect.
	return e.RestartPending || e.Unfinished || e.RebootRequired && e.run.Role != plan.Rollback
}

func (l loop) announce(number, of int, undoing bool, d plan.Description) {
	label := fmt.Sprintf("[%d/%d] %s", number, of, d.Summary)
	if undoing {
		label = "undo " + label
	}
	l.log.Info(d.Summary, "undoing", undoing)
	l.progress.Begin(label)
}

// closed holds back every stop but an undo's.
func (e *execution) closed() string {
	if e.undone != nil {
		return ""
	}
	return e.request.Options.Window().Closed(e.observer.Now())
}

// gate observes a server that is about to be stopped, and puts the plan's questions again.
func (e *execution) gate(ctx context.Context, step *actions.Service, closely bool) (busy string, err error) {
	var blockers []finding.Finding
	if dataDir := step.Instance.DataDir; closely {
		look := observe.Look{Only: dataDir, Rehearse: true, Assess: true, NoLoader: true, Measured: e.facts.Clusters}
		now, err := e.observer.Facts(ctx, e.request.Options, e.history, look)
		if err != nil {
			return "", err
		}
		if running, known := now.Snapshot().Running[dataDir]; known && e.undone == nil {
			e.run.Before.Running[dataDir] = running
		}
		e.pending[dataDir] = history.Pending(now, dataDir)
		for _, c := range now.Clusters {
			if job := e.request.scheduled; job != nil && e.undone == nil && c.DataDir == dataDir {
				if err := review.Activates(*job, c); err != nil {
					return "", plan.Postponed(err.Error())
				}
			}
		}
		busy, blockers = policies.Regate(e.facts, now, e.request.Request, step)
	} else if !e.host.ProceedWhenBusy {
		busy = e.observer.Busy(ctx, step.Instance)
	}
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case len(blockers) > 0:
		e.host.Findings = append(e.host.Findings, blockers...)
		return "", report.Refusal(blockers[0].ID, errors.New("it was not stopped: "+blockers[0].Text()))
	case busy != "" && (e.undone != nil || e.interrupted.Err() != nil):
		return "", plan.Postponed(busy) // neither an undo nor an interrupted rollback waits
	}
	return busy, nil
}

// replan leaves the restart of the step at index owed, and plans what remains without it.
// That may only be less of the same: anything else is left for a run that shows it first.
func (e *execution) replan(ctx context.Context, index int, why error) (rest []actions.Step, after any) {
	e.progress.End()
	instance := e.Steps[index].(*actions.Service).Instance
	e.postponed[instance.DataDir] = why.Error()
	look := e.goal.look
	look.Past = slices.Concat(look.Past, history.Steps(e.run))
	f, err := e.observer.Facts(ctx, e.request.Options, e.history, look)
	var d policies.Decision
	if e.interrupted.Err() == nil {
		f.Shown = review.Of(e.Decision).Settings
	}
	if f.Postponed = e.postponed; err == nil {
		d, _, err = e.decideWithin(e.goal, f)
	}
	unshown := func(step actions.Step) bool {
		_, schedules := step.(*actions.Schedule) // that only moves what was shown to the next try
		return !schedules && !slices.ContainsFunc(e.Steps, func(shown actions.Step) bool {
			a, b := step.Describe(), shown.Describe()
			return a.Kind == b.Kind && a.Target == b.Target
		})
	}
	if err != nil || d.Blocked() || slices.ContainsFunc(d.Steps, unshown) {
		d = policies.Decision{State: e.history.State, RestartPending: true, Unfinished: true}
		e.host.Findings.Warn(finding.RestartOwed, instance.Name, "Run this again when it may restart.",
			"a restart is still owed, and so are the steps after it: %v", why)
	}
	e.host.Findings = append(e.host.Findings, finding.List(d.Findings).Where(func(f finding.Finding) bool {
		return f.ID == finding.RestartOwed && f.Cluster == instance.Name
	})...)
	e.Steps, e.State = append(slices.Clone(e.Steps[:index]), d.Steps...), d.State
	e.RestartPending, e.Unfinished = d.RestartPending, d.Unfinished
	e.run.Owed = e.owes()
	return d.Steps, d.State
}

// verify fails a run, or its undo, whose steps all worked but have not left things in order.
func (e *execution) verify() error {
	if i := slices.IndexFunc(e.host.Findings,
		func(f finding.Finding) bool { return f.ID == finding.LastResort }); i >= 0 {
		return report.Refusal(finding.LastResort, errors.New(e.host.Findings[i].Text()))
	}
	for _, past := range history.Steps(e.run) {
		if service, ok := past.Step.(*actions.Service); ok && e.host.Server(service.Instance) == nil {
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
	r, past := e.request, history.Steps(e.run)
	e.undone = &policies.Decision{}
	if len(past) == 0 {
		return policies.Revival(e.facts, r.Request), nil
	}
	e.host.Tidy(past)
	look := observe.Look{Past: past, Rehearse: !r.Unattended, Assess: !r.Unattended}
	f, err := e.observer.Facts(ctx, r.Options, e.history, look)
	if err != nil {
		// Starting a server that runs does nothing, so every one that the run has stopped is taken to be down.
		f, f.Stopped, f.Running = e.facts, e.history.LeftStopped(), e.history.Running()
		for _, c := range f.Clusters {
			c.Server = nil
		}
		return policies.Revival(f, r.Request), err
	}
	keep, names := e.moved()
	*e.undone = policies.Undo(f, policies.Reversal{
		Options: r.Options, NoRestart: r.NoRestart, Unattended: r.Unattended, Bare: r.Bare,
		Before: e.run.Before, Steps: past, Failed: true, Keep: keep,
	})
	left := finding.List(e.undone.Findings).Where(func(f finding.Finding) bool {
		return f.ID == finding.RestartOwed || f.ID == finding.PagesStillHeld
	})
	switch err = e.undone.Lacks(); {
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
			otherFailed = e.interrupted.Err() == nil
		case service.Prove != 0 && e.host.Server(service.Instance).Holds(service.Prove) > 0:
			dataDirs, names = append(dataDirs, service.Instance.DataDir), append(names, service.Instance.Name)
		}
	}
	if !otherFailed {
		return nil, nil
	}
	return dataDirs, names
}
