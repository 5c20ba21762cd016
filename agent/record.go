package agent

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/state"
)

// roles has the commands whose refusals are recorded.
var roles = map[string]plan.Role{
	"apply": plan.Apply, "rollback": plan.Rollback, "boot": plan.Refit, "scheduled": plan.Refit,
	"restart": plan.Routine, "rescue": plan.Routine, "cancel": plan.Routine,
}

// newAccount begins the record of a run.
func newAccount(t *tools, r request, findings finding.List) *plan.Account {
	account := &plan.Account{Reason: r.Reason, Findings: findings.Sorted()}
	account.Host, _ = os.Hostname() // the record is worth keeping without it
	account.User, account.Unit = observe.Caller(t.root)
	return account
}

// openAccount begins the record of a run that is about to take its steps.
func (e *execution) openAccount() {
	account := newAccount(e.tools, e.request, e.Findings)
	account.PageTablesBefore = e.facts.Kernel.Memory.PageTables
	for _, c := range e.chosen() {
		account.Before = append(account.Before, serverOf(c))
	}
	e.run.Account = account
}

func (e *execution) chosen() (clusters []*cluster.Cluster) {
	for _, c := range e.Clusters {
		if c.Selected {
			clusters = append(clusters, c.Cluster)
		}
	}
	return clusters
}

func serverOf(c *cluster.Cluster) plan.Server {
	server := plan.Server{Cluster: c.Name}
	if c.ConfigErr == nil {
		server.HugePages = string(c.Mode)
	}
	if c.Server == nil {
		return server
	}
	server.PID = c.Server.PID
	server.PageSize = c.Server.Segment.PageSize
	server.Role = cluster.PrimaryRole
	if c.Replication.Standby {
		server.Role = cluster.StandbyRole
	}
	return server
}

// closeAccount completes the record of a run that has taken its steps.
func (e *execution) closeAccount(err error) {
	account := e.run.Account
	account.End()
	account.Met = e.restarter.Findings().Where(func(f finding.Finding) bool { return !slices.Contains(account.Findings, f) }).Sorted()
	account.Findings = slices.Concat(e.restarter.Findings(), account.Findings).Sorted()
	for _, c := range e.chosen() {
		account.After = append(account.After, serverOf(postmaster.Snapshot(e.env.Host, c.Instance)))
	}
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
	role, changes := roles[r.Command]
	failedEarly := result.Err != nil && result.Run == nil
	wouldChange := changes && !r.DryRun
	if !wouldChange || !failedEarly || needRoot(t.root, r.Command) != nil {
		return
	}
	// A plan that nobody confirmed was only shown, and a timer that meets an apply has nothing to do.
	id := report.IDOf(result.Err)
	metAnApply := id == finding.Locked && role == plan.Refit
	if id == finding.Usage || id == finding.NotConfirmed || metAnApply {
		return
	}
	run := &history.Run{
		Role: role, Command: r.Command, Began: began, Outcome: plan.Refused, Error: result.Err.Error(),
		Account: newAccount(t, r, slices.Concat(result.Met, result.Plan.Findings)),
	}
	run.Account.ErrorID = id
	if result.NeedsPerson() {
		run.Outcome = plan.Attention
	}
	run.Account.End()
	repeated := false
	err := error(nil)
	if id != finding.BadJournal { // such a journal is left as it is
		repeated, err = storeRefusal(t, r.StateDir, run)
	}
	if err != nil {
		t.log.Warn("the history lacks this refusal", "error", err)
	}
	if !repeated {
		t.publish(run)
	}
}

func storeRefusal(t *tools, dir string, run *history.Run) (repeated bool, err error) {
	journal, err := plan.OpenState[state.Snapshot](t.root, dir)
	if err != nil {
		return false, err
	}
	// The lock may be the very reason for the refusal.
	patience, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	err = t.env.Locks.Short(patience, func() (err error) {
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
