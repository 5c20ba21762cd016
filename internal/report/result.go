// Package report turns the result of a command into text, JSON, metrics and an exit code.
package report

import (
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/fleet"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/check"
)

// Result is how a command ended. All that is printed at the end comes from it, and so does the exit code.
type Result struct {
	Err error
	// Plan is what was decided, and Host is the clusters, the pools and what is pending, as the command leaves them.
	Plan, Host policies.Decision
	Platform   kernel.Platform
	// Acts says that the command may change the host, and Run is its entry in the journal if it set about that.
	Acts bool
	Run  *history.Run
	// Met is what the run came across, beside the plan's findings.
	Met finding.List

	// Each of these belongs to one command.
	Evidence *observe.Evidence
	Check    *check.Result
	History  *history.Listing
	Size     *Size
	Bench    *Bench
	Fleet    *fleet.Table

	Explanations []finding.Explanation
}

// Failed is the result of a command that ended, with err or without, before it had anything to show.
func Failed(err error) Result { return Result{Err: err} }

type outcome string

const (
	unchanged outcome = "unchanged"
	planned   outcome = "planned"
	refused           = outcome(plan.Refused)
	applied           = outcome(plan.Applied)
	undone            = outcome(plan.Undone)
	attention         = outcome(plan.Attention)
)

// outcomeOf is how a run ended, for its own result and for the history alike.
func outcomeOf(run *history.Run) outcome {
	switch {
	case run.Outcome == plan.Applied && run.Refused:
		return refused
	case run.Outcome == plan.Applied && len(run.Steps) == 0:
		return unchanged
	}
	return outcome(run.Outcome)
}

func (r Result) outcome() outcome {
	switch {
	case r.Err != nil && classify(r.Err).code == exitAttention:
		return attention
	case r.Run != nil:
		return outcomeOf(r.Run)
	case r.Err != nil:
		return refused
	case len(r.Plan.Steps) > 0 && r.Acts: // the guard keeps no journal
		return applied
	case len(r.Plan.Steps) > 0:
		return planned
	}
	return unchanged
}

// changed reports whether the host is not as it was, or in a dry run whether it would not be.
func (r Result) changed() bool {
	if r.Run == nil {
		return r.outcome() == planned || r.outcome() == applied
	}
	return r.outcome() != undone && len(history.Steps(r.Run)) > 0
}

// NeedsPerson reports whether the command has ended in a way that no further step of ours can cure.
func (r Result) NeedsPerson() bool { return r.outcome() == attention }

func (r Result) leavesPending() bool { return r.Host.RestartPending || r.Host.RebootRequired }

// ExitCode is the process's. detailed tells changes and what is pending from plain success.
func (r Result) ExitCode(detailed bool) int {
	switch {
	case r.Check != nil:
		return int(r.Check.Health)
	case r.NeedsPerson():
		return exitAttention
	case r.Err != nil:
		return classify(r.Err).code
	case detailed && r.outcome() == planned:
		return exitChanges
	case detailed && r.Acts && r.leavesPending():
		return exitOwed
	}
	return exitOK
}
