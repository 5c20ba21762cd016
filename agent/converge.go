package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
	// final marks a goal that is itself the way back, and so is not undone.
	final bool
	// guest marks a start hook beside an apply or a rollback, whose state it must leave alone.
	guest bool
	// quiet marks a goal that prints nothing when it has nothing to do.
	quiet bool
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
	if (p.run != nil || p.Clusters != nil) && (!g.quiet || len(p.Steps) > 0 || p.Blocked()) {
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
		result.Run, result.Err = l.execute(ctx, g, &p)
		result.Plan = p.Decision
	}
	result.Met = l.host.Findings
	result.Host = l.standing(ctx, p.facts, result.Run != nil)
	return result
}

func (l loop) plan(ctx context.Context, g *goal) (p planned, err error) {
	if p.facts, err = look(ctx, l.tools, l.request, l.history, g.look); err == nil {
		p.Decision, p.run, err = l.decideWithin(g, p.facts)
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
	p.Decision = policies.Decision{
		Steps: policies.Revival(p.facts, l.request.Request), State: p.facts.State, Findings: p.Findings,
	}
	if len(p.Steps) == 0 || !l.request.yes && !report.IsTerminal(l.stdin) {
		return nil, why
	}
	p.run = &history.Run{Role: plan.Refit, Refused: true, Error: why.Error()}
	run, err := l.execute(ctx, &goal{final: true}, &p)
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
