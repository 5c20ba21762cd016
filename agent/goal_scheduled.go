package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/policies"
)

func (c *commandLine) scheduledCommand() *cobra.Command {
	return c.command("scheduled", "Do the restarts whose maintenance window is open; what the timer or cron runs",
		cobra.NoArgs, scheduled)
}

// scheduled prints nothing and takes no lock while nothing is due, since cron runs it all week.
func scheduled(ctx context.Context, t *tools, r request) (result report.Result) {
	if err := needRoot(t.root, r.command); err != nil {
		return report.Failed(err)
	}
	past, err := readHistory(t.root, r.stateDir, true)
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
			earlier, own := result.Err, newTools(t.world, r, t.out) // each has its own findings and costs
			result = exclusively(ctx, own, r, func(past *history.History) report.Result {
				defer own.host.Close()
				defer own.progress.End()
				return try(ctx, loop{own, r, past}, job.DataDirs)
			})
			result.Err = errors.Join(result.Err, earlier)
		}
	}
	return result
}

// try runs what is scheduled for these servers, unless that was cancelled before we had the lock, and notes how it went.
func try(ctx context.Context, l loop, dataDirs []string) (result report.Result) {
	jobs := l.history.State.Scheduled
	i := slices.IndexFunc(jobs, func(s policies.Scheduled) bool { return slices.Equal(s.DataDirs, dataDirs) })
	if i < 0 || !jobs[i].Due(l.observer.Now()) {
		return result
	}
	job, r := jobs[i], &l.request
	r.yes, r.scheduled, r.Request = true, &job, policies.Request{Options: job.Options, Bare: job.Bare, Only: job.DataDirs}
	r.Options.Flags.Window, r.reason = job.Window, l.history.Approval(job.DataDirs[0])
	if r.Options.Policy, result.Err = readLastPolicy(l.root, "", &job.Options); result.Err == nil {
		result = takingOver(ctx, l, func(l loop) report.Result {
			if job.Rollback {
				return rollback(ctx, l, job.All)
			}
			g := applyGoal(l, r.Request, nil)
			g.fallback = nil
			return l.converge(ctx, g)
		})
	}
	outage := result.NeedsPerson() || result.Run != nil && len(result.Run.Restarts) > 0
	state := l.history.State.Tried(job, result.Host, slices.Concat(result.Met, result.Plan.Findings), result.Err, outage)
	err := l.history.SaveState(state)
	if err == nil {
		err = followSchedule(context.WithoutCancel(ctx), l.tools, state)
	}
	result.Err = errors.Join(result.Err, err)
	return result
}

func followSchedule(ctx context.Context, t *tools, state policies.State) error {
	if step := t.observer.Timer(ctx).Follow(state.Scheduled); step != nil {
		return step.Run(ctx, t.host)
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
	if !job.Needed(d) && f.Postponed == nil && len(f.Stopped) == 0 && (why != nil || d.Blocked()) {
		return policies.Decision{}, nil, nil // the restarts have happened, and the rest is for a person to ask for
	}
	return job.HoldBack(d, why), run, nil
}
