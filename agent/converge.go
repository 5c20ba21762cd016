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
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

const pickUp = "`pghuge apply` or `pghuge rollback` picks up from here"

// goal is what a command wants of the loop.
type goal struct {
	look observe.Look
	// decide plans on the facts, and says how the journal is to file the run. Without a run, nothing is done.
	decide func(f policies.Facts) (policies.Decision, *history.Run, error)
	// verify, if set, says why the decision's steps are not enough.
	verify func(d policies.Decision) error
	// fallback, if set, is the goal to try once this one has failed and left no harm. It may add to the result instead.
	fallback func(failed *report.Result) *goal
	// guest marks a start hook beside an apply or a rollback, whose state it must leave alone.
	guest bool
}

// planned is a decision, with the facts that it was made on and its entry for the journal.
type planned struct {
	policies.Decision
	facts policies.Facts
	run   *history.Run
}

// loop is the one way in which a command changes the host.
type loop struct {
	*tools
	request request
	history *history.History
}

// converge works toward a goal, and then toward those that it falls back to.
func (l loop) converge(ctx context.Context, g *goal) (result report.Result) {
	for g != nil {
		earlier, next := result, g.fallback
		if result, g = l.attempt(ctx, g), nil; result.Err == nil {
			break
		}
		if result.Run == nil {
			result.Run = earlier.Run // what was tried and undone is still what has happened
		}
		if next != nil && !result.NeedsPerson() && ctx.Err() == nil {
			g = next(&result)
		}
	}
	l.out.Ending(result)
	return result
}

// attempt observes, plans, shows, asks and runs.
func (l loop) attempt(ctx context.Context, g *goal) report.Result {
	p, err := l.plan(ctx, g)
	if err != nil {
		return report.Failed(err)
	}
	r := l.request
	if p.run != nil || p.Clusters != nil {
		l.out.Plan(p.Decision, r.dryRun && r.command != "rollback")
	}
	if r.dryRun {
		return report.Result{Plan: p.Decision, Host: p.Decision, Platform: p.facts.Platform, Err: refusal(p.Decision)}
	}
	p, err = l.approve(ctx, g, p)
	result := report.Result{Plan: p.Decision, Platform: p.facts.Platform, Acts: true, Err: err}
	switch {
	case err != nil || p.run == nil:
	case p.Blocked():
		result.Run, result.Err = l.refuse(ctx, p)
	case len(p.Steps) == 0 && p.run.Role != plan.Rollback:
		result.Err = l.remember(g, p)
	default:
		result.Run, result.Err = l.execute(ctx, g, p)
	}
	result.Host = l.standing(ctx, p.facts, result.Run != nil)
	return result
}

func (l loop) plan(ctx context.Context, g *goal) (p planned, err error) {
	if p.facts, err = look(ctx, l.tools, l.request, l.history, g.look); err == nil {
		p.Decision, p.run, err = g.decide(p.facts)
	}
	return p, err
}

// standing asks what `check` asks, so that no command tells another story of the same host.
func (l loop) standing(ctx context.Context, f policies.Facts, changed bool) policies.Decision {
	if changed {
		again := observe.Look{NoLoader: true, Measured: f.Clusters}
		var err error
		if f, err = l.observer.Facts(context.WithoutCancel(ctx), l.request.Options, l.history, again); err != nil {
			return policies.Decision{}
		}
	}
	f.State = l.history.State
	return policies.Check(f, l.request.Options, f.Safeguards).Decision
}

func refusal(d policies.Decision) error {
	var messages []string
	for _, blocker := range d.Blockers() {
		messages = append(messages, blocker.Text())
	}
	if messages == nil {
		return nil
	}
	return report.Refusal(d.Blockers()[0].ID, errors.New("refused: "+strings.Join(messages, "; ")))
}

// refuse ends a run that has blockers. It still starts the servers that an earlier run left stopped.
func (l loop) refuse(ctx context.Context, p planned) (*history.Run, error) {
	why := refusal(p.Decision)
	p.Decision = policies.Decision{Steps: policies.Revival(p.facts, l.request.Request), State: p.facts.State}
	if len(p.Steps) == 0 || !l.request.yes && !report.IsTerminal(l.stdin) {
		return nil, why
	}
	p.run = &history.Run{Role: plan.Refit, Refused: true, Error: why.Error()}
	run, err := l.execute(ctx, &goal{}, p)
	if err != nil {
		why = fmt.Errorf("%w. An earlier run left a server stopped: %w", why, err)
	}
	return run, why
}

// remember stores the options and sizes of a run that has no step to take.
func (l loop) remember(g *goal, p planned) error {
	if old := p.facts.State; !g.guest && len(p.State.Clusters)+len(old.Clusters)+len(old.Pools) > 0 {
		if err := l.history.SaveState(p.State); err != nil {
			return err
		}
		l.history.State = p.State
	}
	if g.verify != nil {
		return g.verify(p.Decision)
	}
	return nil
}

// execute runs the steps as one run of the journal. The run is nil if it could not begin.
func (l loop) execute(ctx context.Context, g *goal, p planned) (*history.Run, error) {
	run, before, during := p.run, p.facts.State, p.facts.State
	run.Command, run.Before = l.request.command, p.facts.Snapshot()
	// A reboot that is pending after a rollback belongs to an apply that stays in effect.
	run.Owed = p.RestartPending || p.Unfinished || p.RebootRequired && run.Role != plan.Rollback
	job := plan.Job[*actions.Host, policies.Snapshot]{
		Journal: l.history.Journal, Locks: l.host.Locks, Host: l.host, Run: run, Steps: p.Steps, Announce: l.announce,
		Verify: func() error { return l.verify(g, p) },
	}
	if run.Role != plan.Rollback && !run.Refused {
		during = before.Toward(p.State)
		job.Undo = func(ctx context.Context) ([]actions.Step, error) { return l.undo(ctx, p) }
	}
	if !g.guest {
		job.Before, job.During, job.After = before, during, p.State
	}
	l.history.State = during
	err := job.Execute(ctx)
	l.progress.End()
	l.log.Info("run ended", "run", run.ID, "outcome", run.Outcome, "error", err)

	switch run.Outcome {
	case plan.Applied:
		l.history.State = p.State
		return run, nil
	case plan.Undone:
		l.history.State = before
		return run, fmt.Errorf("%w. Everything was put back", err)
	case plan.Attention:
		_ = l.history.LoadState(&l.history.State) // whichever of them was stored last
		return run, fmt.Errorf("%w. Check the servers with `pghuge status`; once the cause is gone, %s", err, pickUp)
	}
	l.history.State = before
	return nil, fmt.Errorf("%w. Nothing was changed", err)
}

// verify fails a run whose steps all worked, if that has not been enough or a server that it started is gone again.
func (l loop) verify(g *goal, p planned) error {
	for _, step := range p.Steps {
		if service, ok := step.(*actions.Service); ok && l.host.Server(service.Instance) == nil {
			return fmt.Errorf("%s was started, and has stopped again: see its log", service.Instance.Name)
		}
	}
	if g.verify != nil {
		return g.verify(p.Decision)
	}
	return nil
}

// undo plans the way back from a run that has just failed: the goal "as it was", within that run's own limits.
func (l loop) undo(ctx context.Context, failed planned) ([]actions.Step, error) {
	l.progress.End()
	r, past := l.request, history.Steps(failed.run)
	if len(past) == 0 {
		return policies.Revival(failed.facts, r.Request), nil
	}
	l.host.Tidy(past)
	f, err := l.observer.Facts(ctx, r.Options, l.history, observe.Look{Past: past, Rehearse: !r.Unattended})
	if err != nil {
		// Starting a server that runs does nothing, so every one that the run has stopped is taken to be down.
		f, f.Stopped = failed.facts, l.history.LeftStopped()
		for _, c := range f.Clusters {
			c.Server = nil
		}
		return policies.Revival(f, r.Request), err
	}
	d := policies.Undo(f, policies.Reversal{
		Options: r.Options, NoRestart: r.NoRestart, Unattended: r.Unattended, Before: failed.run.Before, Steps: past, Failed: true,
	})
	if err = d.Lacks(); err == nil && d.Unfinished {
		left := slices.IndexFunc(d.Findings, func(f policies.Finding) bool {
			return f.ID == finding.RestartOwed || f.ID == finding.PagesStillHeld
		})
		err = fmt.Errorf("%s, so %w", d.Findings[left].Text(), plan.ErrUnfinished)
	}
	return d.Steps, err
}

func (l loop) announce(number, of int, undoing bool, d plan.Description) {
	label := fmt.Sprintf("[%d/%d] %s", number, of, d.Summary)
	if undoing {
		label = "undo " + label
	}
	l.log.Info(d.Summary, "undoing", undoing)
	l.progress.Begin(label)
}
