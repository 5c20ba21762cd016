package plan

import (
	"errors"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/size"
)

// Account is what a run keeps for people who ask later. No decision goes by it.
type Account struct {
	// Host is "" in the records of earlier releases, which lack Before, After and Met too.
	Host string `json:"host,omitempty"`
	// User is the person behind the run, and Unit the systemd service that it ran in.
	User   string `json:"user,omitempty"`
	Unit   string `json:"unit,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Ended stays zero for a run that was killed.
	Ended    time.Time    `json:"ended,omitzero"`
	ErrorID  finding.ID   `json:"error_id,omitempty"`
	Findings finding.List `json:"findings,omitempty"`
	// Met is those of Findings that the plan did not have.
	Met finding.List `json:"met,omitempty"`
	// Before and After are the chosen clusters at the run's start and end.
	Before []Server `json:"before,omitempty"`
	After  []Server `json:"after,omitempty"`
	// The page tables are those of all processes, and 0 where they were not read.
	PageTablesBefore size.Bytes `json:"page_tables_before_bytes,omitempty"`
	PageTablesAfter  size.Bytes `json:"page_tables_after_bytes,omitempty"`
}

// Server is how a cluster stood at one moment. A stopped one has only its name and its setting.
type Server struct {
	Cluster  string        `json:"cluster"`
	PID      int           `json:"pid,omitempty"`
	Role     string        `json:"role,omitempty"`
	PageSize size.PageSize `json:"page_size_bytes,omitempty"`
	// HugePages is the setting in its files, or "" if they could not be read.
	HugePages string `json:"huge_pages_configured,omitempty"`
}

// Proof is what a restarted server was seen to be, and to give. The lists are phrases for people.
type Proof struct {
	PID         int           `json:"pid"`
	PageSize    size.PageSize `json:"page_size_bytes"`
	Offered     []string      `json:"offered"`
	Replication []string      `json:"replication"`
	Missing     []string      `json:"missing"`
}

// Activated is the settings of other people that were waiting for a restart.
type Activated struct {
	// Settings is nil where the server could not be asked. Files then has those that were edited since its start.
	Settings []string `json:"settings"`
	Files    []string `json:"edited_files"`
	// Changes has all that is known, with or without a login. It is nil in the records of earlier releases.
	Changes []Change `json:"changes,omitzero"`
}

// Change is one thing that a restart activates, as the record and the JSON have it.
type Change struct {
	Name string `json:"name"`
	What string `json:"description"`
	// Harm is nil for one that goes ahead unasked.
	Harm *string `json:"harm"`
}

// NewChange takes "" for no harm.
func NewChange(name, what, harm string) Change {
	change := Change{Name: name, What: what}
	if harm != "" {
		change.Harm = &harm
	}
	return change
}

// Amend stores a run again, with what became known after its last step.
func (j *Journal[S]) Amend(run *Run[S]) error {
	if run.ID == 0 {
		return errors.New("the run could not be given a number")
	}
	return j.flush(run)
}

// stamp is a moment as the journal keeps it.
func stamp(moment time.Time) time.Time { return moment.UTC().Truncate(time.Second) }

// End notes that the run is over.
func (a *Account) End() { a.Ended = stamp(time.Now()) }
