package report

import (
	"errors"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/plan"
)

// The exit codes.
const (
	exitOK        = 0
	exitRefused   = 1
	exitChanges   = 2
	exitOwed      = 3
	exitAttention = 4
	exitUsage     = 64
	exitLocked    = 75
)

// ErrInterrupted is Ctrl-C or SIGTERM.
var ErrInterrupted = errors.New("interrupted")

// failure is an error that knows how to end the program.
type failure struct {
	id   finding.ID
	code int
	error
}

func (f failure) Unwrap() error { return f.error }

// Usage marks a wrong command, flag or value.
func Usage(err error) error { return failure{finding.Usage, exitUsage, err} }

// Refusal gives an error its id.
func Refusal(id finding.ID, err error) error { return failure{id, exitRefused, err} }

// Bug marks a panic.
func Bug(err error) error { return failure{finding.Panic, exitAttention, err} }

// IDOf is the id under which an error is reported.
func IDOf(err error) finding.ID { return classify(err).id }

func classify(err error) failure {
	switch known, ok := errors.AsType[failure](err); {
	case ok:
		return known
	case errors.Is(err, plan.ErrLocked):
		return failure{finding.Locked, exitLocked, err}
	case errors.Is(err, plan.ErrHandsOff):
		return failure{finding.ServerBusy, exitAttention, err}
	case errors.Is(err, ErrInterrupted):
		return failure{finding.Interrupted, exitRefused, err}
	case errors.As(err, new(*kernel.ShortError)):
		return failure{finding.PoolShort, exitRefused, err}
	case errors.Is(err, plan.ErrDrift):
		return failure{finding.Drift, exitRefused, err}
	}
	return failure{finding.Failed, exitRefused, err}
}
