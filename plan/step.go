// Package plan runs a list of steps so that it can always be undone: it records
// each one in a journal before it starts, and turns back when one fails. It
// knows nothing of what the steps do.
package plan

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/pghuge/pghuge/internal/stored"
)

// Step is one change to a host of type H. It is plain data: its JSON is what
// the journal keeps and what a saved plan is checked against.
type Step[H any] interface {
	Describe() Description
	// Run compares first. It skips what is already so, and fails with ErrDrift
	// on anything but the state that the step was planned from.
	Run(ctx context.Context, host H) error
}

// Description is a step as people and programs see it.
type Description struct {
	Kind    string `json:"kind"`
	Target  string `json:"target"`
	Summary string `json:"summary"`
	Diff    string `json:"diff"`
	// Vital marks a step that an undo still runs after another has failed: one that ends an outage.
	Vital bool `json:"-"`
	// Intent, if set, is what approving the step approves, beside its summary. Otherwise that is all of its data.
	Intent string `json:"-"`
}

var (
	// ErrDrift marks something that has changed since the plan was made.
	ErrDrift = errors.New("it has changed since the plan was made")
	// ErrUnfinished marks an undo whose steps are all to be run, and do not put everything back.
	ErrUnfinished = errors.New("a later rollback has to finish it")
	// ErrHandsOff marks a failure after which any further step could do harm.
	ErrHandsOff = errors.New("nothing more was done")
)

// Postponed is the error of a step that has done nothing, because now is the wrong moment. It says why.
type Postponed string

func (p Postponed) Error() string { return string(p) }

// Status is how far a step got.
type Status string

// The statuses. A started step may have taken effect in full, in part or not at all.
const (
	Pending Status = "pending"
	started Status = "started"
	Done    Status = "done"
)

// Record is a step in the journal.
type Record struct {
	Kind    string          `json:"kind"`
	Summary string          `json:"summary"`
	Status  Status          `json:"status"`
	Data    json.RawMessage `json:"data"`
}

func records[H any](steps []Step[H]) []Record {
	list := make([]Record, len(steps))
	for i, step := range steps {
		d := step.Describe()
		list[i] = Record{Kind: d.Kind, Summary: d.Summary, Status: Pending, Data: stored.Marshal(step)}
	}
	return list
}
