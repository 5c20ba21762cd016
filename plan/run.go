package plan

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/go-multierror"
)

// Job is a run about to happen.
type Job[H, S any] struct {
	Journal *Journal[S]
	Locks   *Locks
	Host    H
	Run     *Run[S]
	Steps   []Step[H]
	// Before, During and After are the state to remember: if the run is undone, from its first step, and at its end.
	Before, During, After any
	// Undo plans the way back from the host as a failure left it. A rollback has none: it is the way back.
	Undo func(ctx context.Context) ([]Step[H], error)
	// Replan, if set, gives the steps that take the place of a Postponed one and of those after it, and the new After.
	Replan func(ctx context.Context, index int, why error) (rest []Step[H], after any)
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
func (j Job[H, S]) Execute(ctx context.Context) error {
	run := j.Run
	run.Steps = records(j.Steps)
	if err := j.Locks.Short(ctx, func() error { return j.Journal.begin(run) }); err != nil {
		run.Outcome = ""
		return err
	}
	if j.Begun != nil {
		j.Begun()
	}
	if j.Undo == nil {
		ctx = context.WithoutCancel(ctx)
	}

	next, err := j.forward(ctx)
	if err == nil && j.Verify != nil {
		if err := j.Verify(); err != nil {
			return j.end(Attention, err)
		}
	}
	if err == nil {
		if run.Outcome = Applied; j.Undo == nil {
			err = j.Journal.flush(run)
		} else {
			// The work is done and proved. Without this write the next run takes it for interrupted, which is safe.
			_ = j.Journal.flush(run)
		}
		if err == nil {
			return nil
		}
	}

	ctx = context.WithoutCancel(ctx)
	run.Outcome = running
	outcome := Attention
	switch {
	case errors.Is(err, ErrHandsOff):
	case j.Undo == nil:
		// If it was a vital step that failed, this is its second try.
		err = gather(err, j.restore(ctx, j.Steps[next:], run.Steps[next:], true))
	default:
		if undoErr := j.undo(ctx); undoErr != nil {
			err = gather(err, fmt.Errorf("the undo did not finish: %w", undoErr))
		} else {
			outcome = Undone
		}
	}
	return j.end(outcome, err)
}

func (j Job[H, S]) end(outcome Outcome, err error) error {
	j.Run.Outcome, j.Run.Error = outcome, err.Error()
	_ = j.Journal.flush(j.Run) // without it, the next run takes this one for interrupted
	return err
}

// forward stops at the first failure, and returns the index of the first step not done.
func (j *Job[H, S]) forward(ctx context.Context) (int, error) {
	if err := j.Journal.SaveState(j.During); err != nil {
		return 0, err
	}
	for i := 0; i < len(j.Steps); i++ {
		step := j.Steps[i]
		if ctx.Err() != nil {
			return i, context.Cause(ctx)
		}
		j.Run.Steps[i].Status = started
		if err := j.Journal.flush(j.Run); err != nil {
			j.Run.Steps[i].Status = Pending
			return i, err
		}
		j.Announce(i+1, len(j.Steps), false, step.Describe())
		switch err := step.Run(ctx, j.Host); {
		case errors.As(err, new(Postponed)) && j.Replan != nil:
			j.Run.Steps = j.Run.Steps[:i]
			var rest []Step[H]
			rest, j.After = j.Replan(ctx, i, err)
			j.Steps, j.Run.Steps = append(j.Steps[:i:i], rest...), append(j.Run.Steps, records(rest)...)
			i--
		case err != nil:
			return i, err
		default:
			j.Run.Steps[i].Status = Done
		}
	}
	if ctx.Err() != nil {
		return len(j.Steps), context.Cause(ctx)
	}
	return len(j.Steps), j.Journal.SaveState(j.After)
}

func (j Job[H, S]) undo(ctx context.Context) error {
	steps, err := j.Undo(ctx)
	j.Run.Undo = records(steps)
	failed := err != nil && !errors.Is(err, ErrUnfinished)
	if err = gather(err, j.restore(ctx, steps, j.Run.Undo, failed)); err != nil {
		return err
	}
	if err = j.Journal.SaveState(j.Before); err == nil && j.Verify != nil {
		err = j.Verify()
	}
	return err
}

// restore runs steps that put things back, even if the journal cannot be written: a full
// disk may be why we are here. Later steps rely on earlier ones, so after a failure only the vital ones run.
func (j Job[H, S]) restore(ctx context.Context, steps []Step[H], records []Record, failed bool) (all error) {
	for i, step := range steps {
		d := step.Describe()
		if (failed || all != nil) && !d.Vital {
			continue
		}
		records[i].Status = started
		_ = j.Journal.flush(j.Run)
		j.Announce(i+1, len(steps), true, d)
		if err := step.Run(ctx, j.Host); err != nil {
			all = gather(all, err)
		} else {
			records[i].Status = Done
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
