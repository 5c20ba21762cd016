package agent

import (
	"context"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// roles has the commands whose refusals are recorded.
var roles = map[string]plan.Role{
	"apply": plan.Apply, "rollback": plan.Rollback, "boot": plan.Refit, "scheduled": plan.Refit,
}

// newAccount begins the record of a run.
func newAccount(t *tools, r request, findings finding.List) *plan.Account {
	account := &plan.Account{Reason: r.reason, Findings: findings.Sorted()}
	account.User, account.Unit = observe.Caller(t.root)
	return account
}

// closeAccount completes the record of a run that has taken its steps.
func (e *execution) closeAccount(err error) {
	account := e.run.Account
	account.End()
	account.Findings = slices.Concat(e.host.Findings, account.Findings).Sorted()
	if err != nil {
		account.ErrorID = report.IDOf(err)
	} else if e.run.Refused {
		account.ErrorID = report.IDOf(refusal(e.Decision))
	}
	if now, err := kernel.Read(e.root); err == nil {
		account.PageTablesAfter = now.Memory.PageTables
	}
	if err := e.history.Amend(e.run); err != nil {
		e.log.Warn("the history lacks the end of this run", "error", err)
	}
	e.publish(e.run)
}

// recordRefusal stores a command that was to change the host, and failed before its first step.
func recordRefusal(t *tools, r request, began time.Time, result report.Result) {
	role, changes := roles[r.command]
	if !changes || r.dryRun || result.Err == nil || result.Run != nil || needRoot(t.root, r.command) != nil {
		return
	}
	// A plan that nobody confirmed was only shown, and a timer that meets an apply has nothing to do.
	id := report.IDOf(result.Err)
	if id == finding.Usage || id == finding.NotConfirmed || id == finding.Locked && role == plan.Refit {
		return
	}
	run := &history.Run{
		Role: role, Command: r.command, Began: began, Outcome: plan.Refused, Error: result.Err.Error(),
		Account: newAccount(t, r, slices.Concat(result.Met, result.Plan.Findings)),
	}
	if run.Account.ErrorID = id; result.NeedsPerson() {
		run.Outcome = plan.Attention
	}
	run.Account.End()
	repeated, err := false, error(nil)
	if id != finding.BadJournal { // such a journal is left as it is
		repeated, err = storeRefusal(t, r.stateDir, run)
	}
	if err != nil {
		t.log.Warn("the history lacks this refusal", "error", err)
	}
	if !repeated {
		t.publish(run)
	}
}

func storeRefusal(t *tools, dir string, run *history.Run) (repeated bool, err error) {
	journal, err := plan.OpenState[policies.Snapshot](t.root, dir)
	if err != nil {
		return false, err
	}
	// The lock may be the very reason for the refusal.
	patience, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	err = t.host.Locks.Short(patience, func() (err error) {
		repeated, err = journal.AddRefusal(run)
		return err
	})
	return repeated, err
}

// publish sends a run, as it stands, to the system journal.
func (t *tools) publish(run *history.Run) {
	if t.systemJournal == nil {
		return
	}
	if err := t.systemJournal(report.EntryOf(run)); err != nil {
		t.log.Debug("nothing was sent to the system journal", "error", err)
	}
}
