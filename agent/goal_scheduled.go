package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/check"
	"github.com/pghuge/pghuge/policies/state"
)

// scheduled prints nothing and takes no lock while nothing is due, since cron runs it all week.
func scheduled(ctx context.Context, t *tools, r request) (result report.Result) {
	if err := needRoot(t.root, r.Command); err != nil {
		return report.Failed(err)
	}
	past, err := readHistory(t.root, r.StateDir, true)
	if err != nil {
		return report.Failed(err)
	}
	if len(past.State.Scheduled) == 0 && t.observer.Timer(ctx).Unit != nil {
		return exclusively(ctx, t, r, func(past *history.History) report.Result {
			return report.Failed(followSchedule(ctx, t, past.State))
		})
	}
	for _, job := range past.State.Scheduled {
		if job.Due(t.observer.Now()) && ctx.Err() == nil && !result.NeedsPerson() {
			earlier := result.Err
			own := newTools(t.world, r, t.out) // each has its own findings and costs
			result = exclusively(ctx, own, r, func(past *history.History) report.Result {
				defer own.env.Close()
				defer own.endProgress()
				return try(ctx, newLoop(own, r, past), job.DataDirs)
			})
			result.Err = errors.Join(result.Err, earlier)
		}
	}
	return result
}

// try runs what is scheduled for these servers, unless that was cancelled before we had the lock, and notes how it went.
func try(ctx context.Context, l loop, dataDirs []string) (result report.Result) {
	jobs := l.history.State.Scheduled
	i := slices.IndexFunc(jobs, func(s state.Scheduled) bool { return slices.Equal(s.DataDirs, dataDirs) })
	if i < 0 || !jobs[i].Due(l.observer.Now()) {
		return result
	}
	job := jobs[i]
	l.request.Reason = l.history.Approval(job.DataDirs[0])
	if l.request, result.Err = l.request.forJob(l.root, job); result.Err == nil {
		result = takingOver(ctx, l, func(l loop) report.Result {
			if job.Rollback {
				return rollback(ctx, l, job.All)
			}
			return l.converge(ctx, jobGoal(l, job))
		})
	}
	if result.Err == nil && !result.Host.Observed() {
		result.Host, result.Err = observeAfterTry(ctx, l)
	}
	next := policies.Tried(l.history.State, job, policies.Try{
		Host: result.Host, WhyPending: result.Plan.WhyPending, Failure: failureOf(result), Outage: endsSchedule(result),
	})
	err := l.history.SaveState(next)
	if err == nil {
		err = followSchedule(context.WithoutCancel(ctx), l.tools, next)
	}
	result.Err = errors.Join(result.Err, err)
	return result
}

// endsSchedule reports whether a scheduled run has failed in such a way that the next window must not repeat it.
func endsSchedule(result report.Result) bool {
	restartFailed := result.Run != nil && result.Run.Outcome != plan.Applied && len(result.Run.Restarts) > 0
	needsPerson := result.NeedsPerson() && !errors.Is(result.Err, errUnobserved) // a failed look has cost no outage
	return result.Err != nil && (needsPerson || restartFailed)
}

// forJob is the request that was approved, under today's policy.
func (r request) forJob(root safefile.Root, job state.Scheduled) (_ request, err error) {
	r.Yes = true
	r.scheduled = &job
	r.Request = policies.Request{Options: job.Options, Scope: policies.WindowMode(job), Restart: job.Restart}
	r.Options.Flags.Window = job.Window
	r.Servers = map[string]cluster.ServerID{}
	for _, dataDir := range job.DataDirs {
		r.Servers[dataDir] = job.Servers[dataDir]
	}
	r.Options.Policy, err = readLastPolicy(root, "", &job.Options)
	r.Options.Policy.OnDemand = job.Options.Policy.OnDemand // another would be a step that was not approved
	return r, err
}

// jobGoal has no fallback, which would not have been approved.
func jobGoal(l loop, job state.Scheduled) (g *goal) {
	switch {
	case job.Rollback:
		g = rollbackGoal(l, job.All)
	case job.Restart != "":
		g = restartGoal(l.request.Request)
	default:
		g = applyGoal(l, l.request.Request, nil)
	}
	g.fallback = nil
	return g
}

// failureOf words the error of a try for the schedule. Of a plain refusal it keeps the blockers.
func failureOf(result report.Result) string {
	if result.Err == nil {
		return ""
	}
	blocked, isBlocked := errors.AsType[blockedError](result.Err)
	if isBlocked && result.Run == nil && !result.NeedsPerson() {
		return blocked.reasons
	}
	return result.Err.Error()
}

// observeAfterTry says how the host stands after a run that does not tell.
func observeAfterTry(ctx context.Context, l loop) (policies.Decision, error) {
	f, err := l.observer.Facts(ctx, l.request.Options, l.history, observe.Options{NoLoader: true})
	if err != nil {
		return policies.Decision{}, fmt.Errorf("cannot see whether a restart is still pending, so it stays scheduled: %w", err)
	}
	return check.Run(f, l.request.Options).Decision, nil
}

func followSchedule(ctx context.Context, t *tools, s state.State) error {
	if step := t.observer.Timer(ctx).Follow(s.Scheduled); step != nil {
		return step.Run(ctx, t.env)
	}
	return nil
}

// decideWithin is the goal's decision. That of a scheduled run may do no more than was approved.
func (l loop) decideWithin(g *goal, f policies.Facts) (policies.Decision, *history.Run, error) {
	d, run, err := g.decide(f)
	job := l.request.scheduled
	if job == nil || err != nil {
		return d, run, err
	}
	why := cmp.Or(job.Outdated(l.request.Options.Policy), review.Exceeds(*job, d))
	restartsDone := !d.Needs(*job) && f.Postponed == nil && len(f.Stopped) == 0
	if restartsDone && (why != nil || d.Blocked()) {
		return policies.Decision{}, nil, nil // the restarts have happened, and the rest is for a person to ask for
	}
	return policies.HoldBack(*job, d, why), run, nil
}
