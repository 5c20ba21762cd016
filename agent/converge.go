package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/restart"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/check"
)

const pickUp = "`pghuge apply` or `pghuge rollback` picks up from here"

// goal is what a command wants of the loop.
type goal struct {
	look observe.Options
	// decide plans on the facts, and says how the journal is to file the run. Without a run, nothing is done.
	decide func(f policies.Facts) (policies.Decision, *history.Run, error)
	// verify, if set, says why the decision's steps are not enough.
	verify func(d policies.Decision) error
	// fallback, if set, is the goal to try once this one has failed and left no harm. It may add to the result instead.
	fallback func(failed *report.Result) *goal
	// noUndo marks a goal that is itself the way back. Its failure is not undone.
	noUndo bool
	// remembersFirst marks one whose steps, if they break off, make sense only with the state that they lead to.
	remembersFirst bool
	// keepState marks a start hook beside an apply or a rollback, whose state it must leave alone.
	keepState bool
	// startsOnly marks a goal that only starts servers which pghuge has stopped. It does not wait for the journal.
	startsOnly bool
	// keepsAway marks a goal that leaves running servers alone, and so answers for none of their restarts.
	keepsAway bool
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
	request   request
	history   *history.History
	restarter *restart.Restarter
}

func newLoop(t *tools, r request, past *history.History) loop {
	return loop{t, r, past, restart.New(t.observer, past, t.log, t.progress.Waiting)}
}

// converge works toward a goal, and then toward those that it falls back to.
func (l loop) converge(ctx context.Context, g *goal) (result report.Result) {
	for g != nil {
		earlier := result
		fallback := g.fallback
		result = l.attempt(ctx, g)
		g = nil
		if result.Err == nil {
			break
		}
		if result.Run == nil {
			result.Run = earlier.Run // what was tried and undone is still what has happened
		}
		if fallback != nil && !result.NeedsPerson() && ctx.Err() == nil {
			g = fallback(&result)
		}
	}
	if job := l.request.scheduled; job != nil && endsSchedule(result) {
		result.Host.DropDue(*job)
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
	hasPlan := p.run != nil || p.Clusters != nil
	worthShowing := !g.quiet || len(p.Steps) > 0 || p.Blocked()
	if hasPlan && worthShowing {
		l.out.Plan(p.Decision, r.DryRun && (r.Command == "plan" || r.Command == "apply"))
	}
	if r.DryRun {
		return report.Result{Plan: p.Decision, Host: p.Decision, Platform: p.facts.Platform, Err: refusal(p.Decision)}
	}
	p, err = l.approve(ctx, g, p)
	result := report.Result{Plan: p.Decision, Platform: p.facts.Platform, Acts: true, Err: err}
	// A hook or a timer that touches no service answers for no restart.
	answers := err == nil && !r.Scope.KeepServices && !g.keepsAway
	if answers {
		l.restarter.Recall(ctx, p.facts, r.Options, r.Command != "rollback")
	}
	switch {
	case err != nil || p.run == nil:
	case p.Blocked():
		result.Run, result.Err = l.startStopped(ctx, p, refusal(p.Decision))
	case len(p.Steps) == 0 && p.run.Role != plan.Rollback:
		result.Err = l.remember(g, p)
	default:
		result.Run, result.Err = l.execute(ctx, g, &p)
		result.Plan = p.Decision
		if result.Run == nil {
			result.Run, result.Err = l.startStopped(ctx, p, result.Err)
		}
	}
	if answers && ctx.Err() == nil && !p.Blocked() {
		l.restarter.NotePending(ctx, p.Decision, r.Options)
	}
	if answers && result.Err == nil {
		result.Err = harmOf(l.restarter)
	}
	result.Met = l.restarter.Findings()
	result.Host, err = l.checkHost(ctx, p.facts, result.Run != nil)
	if r.Restart != "" {
		result.Host.LeavePending(p.WhyPending)
	}
	if err != nil && result.Err == nil {
		result.Err = report.Attention(finding.Failed, fmt.Errorf("%w: %w", errUnobserved, err))
	}
	return result
}

func (l loop) plan(ctx context.Context, g *goal) (p planned, err error) {
	if p.facts, err = look(ctx, l.tools, l.request, l.history, g.look); err == nil {
		p.Decision, p.run, err = l.decideWithin(g, p.facts)
	}
	return p, err
}

var errUnobserved = errors.New("the run is over, and the host cannot be observed to see how it stands")

// checkHost asks what `check` asks, so that no command tells another story of the same host.
func (l loop) checkHost(ctx context.Context, f policies.Facts, changed bool) (policies.Decision, error) {
	if changed {
		again := observe.Options{NoLoader: true, Measured: f.Clusters}
		var err error
		if f, err = l.observer.Facts(context.WithoutCancel(ctx), l.request.Options, l.history, again); err != nil {
			return policies.Decision{}, err
		}
	}
	f.State = l.history.State
	return check.Run(f, l.request.Options).Decision, nil
}

// blockedError is the refusal of a plan that has blockers.
type blockedError struct{ reasons string }

func (e blockedError) Error() string { return "refused: " + e.reasons }

// refusal is nil for a decision without blockers.
func refusal(d policies.Decision) error {
	var messages []string
	for _, blocker := range d.Blockers() {
		messages = append(messages, blocker.Text())
	}
	if messages == nil {
		return nil
	}
	return report.Refusal(d.Blockers()[0].ID, blockedError{strings.Join(messages, "; ")})
}

// startStopped ends a run that cannot begin. It still starts the servers that an earlier run left stopped.
func (l loop) startStopped(ctx context.Context, p planned, why error) (*history.Run, error) {
	p.Decision = policies.Decision{
		Steps: policies.StartStopped(p.facts, l.request.Request), State: p.facts.State, Findings: p.Findings,
	}
	if len(p.Steps) == 0 || !l.request.Yes && !report.IsTerminal(l.stdin) {
		return nil, why
	}
	p.run = &history.Run{Role: plan.Refit, Refused: true, Error: why.Error()}
	run, err := l.execute(ctx, &goal{noUndo: true, startsOnly: true}, &p)
	if err != nil {
		why = fmt.Errorf("%w. An earlier run left a server stopped: %w", why, err)
	}
	return run, why
}

// remember stores the options and sizes of a run that has no step to take.
func (l loop) remember(g *goal, p planned) error {
	if old := p.facts.State; !g.keepState && len(p.State.Clusters)+len(old.Clusters)+len(old.Pools) > 0 {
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

// lookWithin looks as closely as a run of this scope needs to: only a restart needs the gate's facts.
func lookWithin(scope policies.Scope) observe.Options {
	return observe.Options{StartCheck: !scope.KeepServices, Activity: !scope.KeepServices}
}
