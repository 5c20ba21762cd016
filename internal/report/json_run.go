package report

import (
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
)

// jsonRun has null for whatever an earlier release did not store.
type jsonRun struct {
	ID         int           `json:"id"`
	Command    string        `json:"command"`
	Host       *string       `json:"host"`
	User       *string       `json:"user"`
	Unit       *string       `json:"unit"`
	Reason     *string       `json:"reason"`
	Began      time.Time     `json:"began"`
	Ended      *time.Time    `json:"ended"`
	Outcome    outcome       `json:"outcome"`
	RolledBack bool          `json:"rolled_back"`
	Error      *string       `json:"error"`
	ErrorID    *finding.ID   `json:"error_id"`
	Findings   []jsonFinding `json:"findings"`
	Before     []plan.Server `json:"before"`
	After      []plan.Server `json:"after"`
	Steps      []string      `json:"steps"`
	UndoSteps  []string      `json:"undo_steps"`
	Changes    []jsonChange  `json:"changes"`
	// Restarts is null for a run that stopped nothing, too.
	Restarts         []plan.Restart `json:"restarts"`
	PageTablesBefore *size.Bytes    `json:"page_tables_before_bytes"`
	PageTablesAfter  *size.Bytes    `json:"page_tables_after_bytes"`
}

type jsonChange struct {
	Kind   string  `json:"kind"`
	Target string  `json:"target"`
	Name   *string `json:"name"`
	Before *string `json:"before"`
	After  *string `json:"after"`
	Done   bool    `json:"done"`
	Undo   bool    `json:"undo"`
}

func runs(l *history.Listing) []jsonRun {
	list := []jsonRun{}
	for _, run := range l.Shown {
		entry := runOf(run)
		entry.RolledBack = l.RolledBack(run)
		list = append(list, entry)
	}
	return list
}

func runOf(run *history.Run) jsonRun {
	j := jsonRun{
		ID: run.ID, Command: run.Command, Began: run.Began.UTC().Truncate(time.Second), Outcome: outcomeOf(run),
		Error: orNull(run.Error), Steps: summaries(run.Steps), UndoSteps: summaries(run.Undo), Changes: []jsonChange{},
		Restarts: run.Restarts,
	}
	for i, past := range history.Steps(run) {
		if v, changes := actions.ValueOf(past.Step); changes {
			d := past.Describe()
			j.Changes = append(j.Changes, jsonChange{
				d.Kind, validText(d.Target), orNull(v.Name), orNull(v.Before), orNull(v.After), past.Done, i >= len(j.Steps),
			})
		}
	}
	if a := run.Account; a != nil {
		j.Host = orNull(validText(a.Host))
		j.Before = a.Before
		j.After = a.After
		j.User = orNull(a.User)
		j.Unit = orNull(a.Unit)
		j.Reason = orNull(a.Reason)
		j.Ended = orNull(a.Ended)
		j.PageTablesBefore = orNull(a.PageTablesBefore)
		j.PageTablesAfter = orNull(a.PageTablesAfter)
		j.ErrorID = orNull(a.ErrorID)
		j.Findings = []jsonFinding{}
		for _, f := range a.Findings {
			j.Findings = append(j.Findings, findingOf(f))
		}
	}
	return j
}

// summaries lists the steps that were begun.
func summaries(records []plan.Record) []string {
	begun := []string{}
	for _, record := range records {
		if record.Status != plan.Pending {
			begun = append(begun, record.Summary)
		}
	}
	return begun
}

func findingOf(f finding.Finding) jsonFinding {
	return jsonFinding{f.ID, f.Severity, orNull(f.Cluster), f.Message, orNull(f.Fix)}
}
