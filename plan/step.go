// Package plan runs a list of steps so that it can always be undone: it records
// each one in a journal before it starts, and turns back when one fails. It
// knows nothing of what the steps do.
package plan

import (
	"encoding/json"
	"errors"

	"github.com/pghuge/pghuge/internal/stored"
)

// Step is one change to a host. It is plain data: its JSON is what the journal keeps and what a saved plan is checked against.
type Step interface {
	Describe() Description
}

// Description is a step as people and programs see it.
type Description struct {
	Kind    string `json:"kind"`
	Target  string `json:"target"`
	Summary string `json:"summary"`
	Diff    string `json:"diff"`
	// OpensOutage and EndsOutage mark a stop and a start. The journal is not written between the two,
	// and an undo still runs a start after another step has failed.
	OpensOutage bool `json:"-"`
	EndsOutage  bool `json:"-"`
	// An approval covers Kind, Target, Effect and Intent, and never Summary. Without an Intent it covers all of the data.
	Effect Effect `json:"-"`
	Intent string `json:"-"`
}

// Effect is what a step does to its target, where one kind of step can do several things. Approvals store it.
type Effect struct {
	// Method is the way in which it is done, such as a restart by switchover, or a file's creation.
	Method string `json:"method,omitempty"`
	// PausesFailover says that a failover manager is paused meanwhile.
	PausesFailover bool `json:"pauses_failover,omitempty"`
	// From and To are the counts of a resize.
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to,omitempty"`
}

// The methods that are not named after a launcher or its way to restart.
const (
	Create     = "create"
	Edit       = "edit"
	Remove     = "remove"
	Resize     = "resize"
	Reload     = "reload"
	EditReload = "edit-and-reload"
)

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

func records(steps []Step) []Record {
	list := make([]Record, len(steps))
	for i, step := range steps {
		d := step.Describe()
		list[i] = Record{Kind: d.Kind, Summary: d.Summary, Status: Pending, Data: stored.Marshal(step)}
	}
	return list
}
