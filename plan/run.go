package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
)

// Job is a run about to happen.
type Job[S any] struct {
	Journal *Journal[S]
	Locks   *Locks
	Run     *Run[S]
	Steps   []Step
	// Do carries out one step.
	Do func(ctx context.Context, step Step) error
	// Before, During and After are the state to remember: if the run is undone, from its first step, and at its end.
	Before, During, After any

	// Undo plans the way back from the host as a failure left it. A rollback has none: it is the way back.
	Undo func(ctx context.Context) ([]Step, error)
	// Replan, if set, gives the steps that take the place of a Postponed one and of those after it, and the new After.
	Replan func(ctx context.Context, index int, why error) (rest []Step, after any)
	// Verify, if set, looks at the host after the last step, or the last of an undo.
	// Its error asks for a person, and nothing is undone for it.
	Verify func() error
	// Begun, if set, is called once the run has its number.
	Begun func()
	// Announce is told of each step as it begins.
	Announce func(number, of int, undoing bool, d Description)
}

// Execute runs the steps, and undoes them if one fails or ctx ends. The outcome
// is in the run, and is "" if the journal could not be begun and nothing was done.
func (j Job[S]) Execute(ctx context.Context) error {
	run := j.Run
	run.Steps = records(j.Steps)
	if err := j.begin(ctx); err != nil {
		run.Outcome = ""
		return err
	}
	if j.Undo == nil {
		ctx = context.WithoutCancel(ctx)
	}
	next, err := j.forward(ctx)
	if err != nil {
		return j.turnBack(context.WithoutCancel(ctx), next, err)
	}
	if err := j.verify(); err != nil {
		return j.end(Attention, err)
	}
	run.Outcome = Applied
	err = j.Journal.flush(run)
	// An apply is done and proved. Without that write the next run takes it for interrupted, which is safe.
	if err != nil && j.Undo == nil {
		return j.end(Attention, err)
	}
	return nil
}

// ExecuteFirst is for steps that end an outage: it runs them all, and then records that if the journal can be written.
// Otherwise the run's ID stays 0.
func (j Job[S]) ExecuteFirst(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	run := j.Run
	run.Steps = records(j.Steps)
	var failures error
	for i := range j.Steps {
		failures = gather(failures, j.do(ctx, j.Steps, run.Steps, i, false))
	}
	if failures == nil {
		failures = j.verify()
	}
	if err := j.begin(ctx); err != nil {
		run.ID = 0
	}
	if failures != nil {
		return j.end(Attention, failures)
	}
	run.Outcome = Applied
	_ = j.Journal.Amend(run) // without it, the next run takes this one for interrupted
	return nil
}

func (j Job[S]) begin(ctx context.Context) error {
	err := j.Locks.Short(ctx, func() error { return j.Journal.begin(j.Run) })
	if err == nil && j.Begun != nil {
		j.Begun()
	}
	return err
}

func (j Job[S]) verify() error {
	if j.Verify == nil {
		return nil
	}
	return j.Verify()
}

// do runs one of the steps, and keeps its record in memory.
func (j Job[S]) do(ctx context.Context, steps []Step, records []Record, i int, undoing bool) error {
	records[i].Status = started
	j.Announce(i+1, len(steps), undoing, steps[i].Describe())
	if err := j.Do(ctx, steps[i]); err != nil {
		return err
	}
	records[i].Status = Done
	return nil
}

func (j Job[S]) end(outcome Outcome, err error) error {
	j.Run.Outcome = outcome
	j.Run.Error = err.Error()
	_ = j.Journal.Amend(j.Run) // without it, the next run takes this one for interrupted
	return err
}

// forward stops at the first failure, and returns the index of the first step not done.
func (j *Job[S]) forward(ctx context.Context) (int, error) {
	if err := j.Journal.SaveState(j.During); err != nil {
		return 0, err
	}
	journaled := 0
	for i := 0; i < len(j.Steps); {
		if ctx.Err() != nil {
			return i, context.Cause(ctx)
		}
		if i >= journaled {
			journaled = i + outageLength(j.Steps[i:])
			if err := j.writeAhead(i, journaled); err != nil {
				return i, err
			}
		}
		err := j.do(ctx, j.Steps, j.Run.Steps, i, false)
		switch {
		case err == nil:
			i++
		case errors.As(err, new(Postponed)) && j.Replan != nil:
			j.replan(ctx, i, err)
			journaled = i
		default:
			return i, err
		}
	}
	if ctx.Err() != nil {
		return len(j.Steps), context.Cause(ctx)
	}
	return len(j.Steps), j.Journal.SaveState(j.After)
}

// outageLength counts the steps from a stop through its start. It is 1 if the first step is no such stop.
func outageLength(steps []Step) int {
	if !steps[0].Describe().OpensOutage {
		return 1
	}
	return max(slices.IndexFunc(steps, endsOutage)+1, 1)
}

func endsOutage(step Step) bool { return step.Describe().EndsOutage }

// writeAhead has the journal on disk say that some steps may have taken effect.
func (j *Job[S]) writeAhead(from, to int) error {
	ahead := *j.Run
	ahead.Steps = slices.Clone(ahead.Steps)
	for i := from; i < to; i++ {
		ahead.Steps[i].Status = started
	}
	return j.Journal.flush(&ahead)
}

func (j *Job[S]) replan(ctx context.Context, index int, why error) {
	j.Run.Steps = j.Run.Steps[:index]
	rest, after := j.Replan(ctx, index, why)
	j.After = after
	j.Steps = append(j.Steps[:index:index], rest...)
	j.Run.Steps = append(j.Run.Steps, records(rest)...)
}

// turnBack deals with the failure of the step at next.
func (j Job[S]) turnBack(ctx context.Context, next int, failure error) error {
	if errors.Is(failure, ErrHandsOff) {
		return j.end(Attention, failure)
	}
	if j.Undo == nil {
		// If it was a start that failed, this is its second try.
		return j.end(Attention, gather(failure, j.restore(ctx, j.Steps[next:], j.Run.Steps[next:], true)))
	}
	if err := j.undo(ctx); err != nil {
		return j.end(Attention, gather(failure, fmt.Errorf("the undo did not finish: %w", err)))
	}
	return j.end(Undone, failure)
}

func (j Job[S]) undo(ctx context.Context) error {
	steps, planErr := j.Undo(ctx)
	j.Run.Undo = records(steps)
	failed := planErr != nil && !errors.Is(planErr, ErrUnfinished)
	if err := gather(planErr, j.restore(ctx, steps, j.Run.Undo, failed)); err != nil {
		return err
	}
	if err := j.Journal.SaveState(j.Before); err != nil {
		return err
	}
	return j.verify()
}

// restore runs steps that put things back, even if the journal cannot be written: a full disk may be why we are here.
// Later steps rely on earlier ones, so after a failure only the starts run. While a start is to come, a server may be
// down, and the journal is not even tried.
func (j Job[S]) restore(ctx context.Context, steps []Step, records []Record, failed bool) (all error) {
	for i, step := range steps {
		if failed && !endsOutage(step) {
			continue
		}
		if !slices.ContainsFunc(steps[i:], endsOutage) {
			records[i].Status = started
			_ = j.Journal.flush(j.Run)
		}
		if err := j.do(ctx, steps, records, i, true); err != nil {
			all = gather(all, err)
			failed = true
		}
	}
	return all
}

// gather joins errors on one line, leaving out the nil ones.
func gather(errs ...error) error {
	all := multierror.Append(nil, errs...)
	all.ErrorFormat = func(errs []error) string {
		var texts []string
		for _, err := range errs {
			texts = append(texts, err.Error())
		}
		return strings.Join(texts, ". Then: ")
	}
	return all.ErrorOrNil()
}
