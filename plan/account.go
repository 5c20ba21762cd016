package plan

import (
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/size"
)

// Account is what a run keeps for people who ask later. No decision goes by it.
type Account struct {
	// User is the person behind the run, and Unit the systemd service that it ran in.
	User   string `json:"user,omitempty"`
	Unit   string `json:"unit,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Ended stays zero for a run that was killed.
	Ended    time.Time    `json:"ended,omitzero"`
	ErrorID  finding.ID   `json:"error_id,omitempty"`
	Findings finding.List `json:"findings,omitempty"`
	// The page tables are those of all processes, and 0 where they were not read.
	PageTablesBefore size.Bytes `json:"page_tables_before_bytes,omitempty"`
	PageTablesAfter  size.Bytes `json:"page_tables_after_bytes,omitempty"`
}

// Activated is the settings of other people that were waiting for a restart.
type Activated struct {
	// Settings is nil where the server could not be asked. Files then has those that were edited since its start.
	Settings []string `json:"settings"`
	Files    []string `json:"edited_files"`
}

// Amend stores a run again, with what became known after its last step.
func (j *Journal[S]) Amend(run *Run[S]) error { return j.flush(run) }

// stamp is a moment as the journal keeps it.
func stamp(moment time.Time) time.Time { return moment.UTC().Truncate(time.Second) }

// End notes that the run is over.
func (a *Account) End() { a.Ended = stamp(time.Now()) }
