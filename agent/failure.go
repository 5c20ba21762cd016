package agent

import (
	"errors"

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

// errorID names a kind of failure for programs. An id never changes, and docs/findings.md explains each.
type errorID string

const (
	idUsage        errorID = "usage"
	idNeedsRoot    errorID = "needs-root"
	idPolicy       errorID = "policy-invalid"
	idJournal      errorID = "journal-unusable"
	idNotFound     errorID = "cluster-not-found"
	idPlanInvalid  errorID = "plan-invalid"
	idPlanStale    errorID = "plan-stale"
	idNotConfirmed errorID = "not-confirmed"
	idLocked       errorID = "locked"
	idInterrupted  errorID = "interrupted"
	idPoolShort    errorID = "pool-short"
	idDrift        errorID = "drift"
	idServerBusy   errorID = "server-busy"
	idFailed       errorID = "failed"
	idPanic        errorID = "panic"

	idBenchUnsupported errorID = "bench-unsupported"
	idBenchNoRoom      errorID = "bench-no-room"
	idBaselineInvalid  errorID = "baseline-invalid"
	idNotComparable    errorID = "not-comparable"
	idRegression       errorID = "regression"
)

var errInterrupted = errors.New("interrupted")

// failure is an error that knows how to end the program.
type failure struct {
	id   errorID
	code int
	err  error
}

func (f *failure) Error() string { return f.err.Error() }
func (f *failure) Unwrap() error { return f.err }

func usage(err error) error               { return &failure{idUsage, exitUsage, err} }
func refusal(id errorID, err error) error { return &failure{id, exitRefused, err} }

// classify gives any error an id and an exit code.
func classify(err error) *failure {
	var known *failure
	switch {
	case errors.As(err, &known):
		return &failure{known.id, known.code, err}
	case errors.Is(err, plan.ErrLocked):
		return &failure{idLocked, exitLocked, err}
	case errors.Is(err, plan.ErrHandsOff):
		return &failure{idServerBusy, exitAttention, err}
	case errors.Is(err, errInterrupted):
		return &failure{idInterrupted, exitRefused, err}
	case errors.As(err, new(*kernel.ShortError)):
		return &failure{idPoolShort, exitRefused, err}
	case errors.Is(err, plan.ErrDrift):
		return &failure{idDrift, exitRefused, err}
	}
	return &failure{idFailed, exitRefused, err}
}
