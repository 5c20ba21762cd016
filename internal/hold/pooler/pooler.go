// Package pooler pauses a server's databases in the PgBouncers of its host.
package pooler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/plan"
)

// Pooler is the pauses of one outage.
type Pooler struct {
	Pauses []pgbouncer.Pause `json:"pauses,omitempty"`

	search pgbouncer.Search
	// consoles is nil for pauses that another process has made.
	consoles *pgbouncer.Hold
}

// Stage implements hold.Hold.
func (*Pooler) Stage() hold.Stage { return hold.AroundOutage }

// Prepare implements hold.Hold. A PgBouncer that cannot be reached is a finding, and keeps no restart from happening.
func (p *Pooler) Prepare(ctx context.Context, t hold.Target) error {
	if t.Options.Drain == 0 {
		return nil
	}
	processes, err := proc.List(t.Root)
	if err != nil {
		t.Report(NotHeld(t.Instance.Name, fmt.Errorf("no PgBouncer can be looked for: %w", err)))
	}
	p.search = pgbouncer.Search{Root: t.Root, PIDs: processes[pgbouncer.ProcessName], Postmaster: t.Server.PID}
	if len(p.search.PIDs) == 0 {
		return nil
	}
	// Without a login, a fallback entry's databases are held only while they are in use.
	rows, _ := t.Login(ctx, t.Instance, t.Server).Query(ctx, "select datname from pg_database where not datistemplate")
	p.search.Databases = slices.Concat(rows...)
	p.open(ctx, t)
	if limit := p.consoles.Limit(); limit.TooShort() {
		return errors.New(WouldTimeOut(limit))
	}
	p.awaitStatements(ctx, t)
	p.consoles.Prepare(ctx, t.Options.Drain+t.Timeout)
	p.Pauses = p.consoles.Pauses()
	return nil
}

// awaitStatements lets long statements have their drain before the pause, so that no other client waits for them.
func (p *Pooler) awaitStatements(ctx context.Context, t hold.Target) {
	const noticeable = time.Second
	began := time.Now()
	p.consoles.AwaitStatements(ctx, t.Options.Drain, sync.OnceFunc(func() {
		t.Waiting("waiting for the running statements in PgBouncer to end")
	}))
	if time.Since(began) < noticeable || ctx.Err() != nil {
		return
	}
	// Buffers have become dirty meanwhile, which the shutdown would write while clients wait.
	_ = t.Checkpoint(ctx)
	// And someone may have paused a database.
	p.consoles.Close()
	p.consoles, _ = p.search.Open(ctx)
}

func (p *Pooler) open(ctx context.Context, t hold.Target) {
	consoles, unreachable := p.search.Open(ctx)
	p.consoles = consoles
	reportNotHeld(t, unreachable)
}

// Engage implements hold.Hold.
func (p *Pooler) Engage(ctx context.Context, t hold.Target) error {
	if !p.Open() {
		return nil
	}
	if len(t.Options.Before) > 0 {
		// What restart.before has paused by now is for restart.after to resume.
		p.consoles.Close()
		p.open(ctx, t)
		p.consoles.KeepOnly(p.Pauses)
		p.Pauses = p.consoles.Pauses()
	}
	t.Waiting("waiting for the transactions in PgBouncer to end")
	open, errs := p.consoles.Pause(ctx, t.Options.Drain)
	reportNotHeld(t, errs)
	if open == 0 || ctx.Err() != nil {
		return nil
	}
	if limit := p.consoles.Limit(); p.consoles.CutShort() {
		return fmt.Errorf("%s, and the open transactions need more than the %s which that leaves them: "+
			"raise it, or lower pgbouncer.drain_timeout to that to have them cut", limit, limit.Fit(t.Options.Drain))
	}
	t.Add(finding.Warning, finding.DrainTimeout, "Raise pgbouncer.drain_timeout for longer transactions.",
		"after %s PgBouncer still had %d of its connections in use: a stop gives their clients an error", t.Options.Drain, open)
	return nil
}

// Release implements hold.Hold.
func (p *Pooler) Release(ctx context.Context, t hold.Target) hold.Stats {
	if p.consoles == nil {
		p.consoles = pgbouncer.Adopt(t.Root, p.Pauses)
	}
	cut := p.cut()
	waiting, errs := p.consoles.Resume(ctx)
	p.Pauses = p.consoles.Pauses()
	for i, err := range errs { // there is one for each pause that is left
		t.Add(finding.Blocker, finding.ClientsPaused,
			"Run `pghuge apply` once PgBouncer answers."+byHand(p.Pauses[i]), "cannot resume %v", err)
	}
	return hold.Stats{Clients: waiting, Cut: cut}
}

// cut lists the clients that the pause could not part from their server connections.
func (p *Pooler) cut() (cut []plan.Sessions) {
	inSession, inTransaction := p.consoles.Linked()
	for _, g := range inSession {
		cut = append(cut, plan.Sessions{ApplicationName: g.ApplicationName, Address: g.Address, Count: g.Count})
	}
	for _, g := range inTransaction {
		cut = append(cut, plan.Sessions{ApplicationName: g.ApplicationName, Address: g.Address, Count: g.Count, InTransaction: g.Count})
	}
	return plan.Tally(cut)
}

// byHand says how an operator lifts a pause.
func byHand(pause pgbouncer.Pause) string {
	commands := pause.Commands()
	if len(pause.Databases) > 0 {
		commands = slices.Insert(commands, 0, "RESUME each of those databases;")
	}
	return " Or, on its console: " + strings.Join(commands, " ")
}

// Discard implements hold.Hold.
func (p *Pooler) Discard() {
	if p.consoles != nil {
		p.consoles.Close()
	}
	*p = Pooler{}
}

// Open implements hold.Hold.
func (p *Pooler) Open() bool { return len(p.Pauses) > 0 }

// Unreleased implements hold.Hold.
func (p *Pooler) Unreleased(cluster string) (findings finding.List) {
	for _, pause := range p.Pauses {
		format := "a run has paused %s, and not resumed"
		if !pause.Holds() {
			format = "a run has changed settings of %s, and not put them back"
		}
		findings.Block(finding.ClientsPaused, cluster, hold.NextRunReleases, format, pause)
	}
	return findings
}

func reportNotHeld(t hold.Target, errs []error) {
	for _, err := range errs {
		t.Report(NotHeld(t.Instance.Name, err))
	}
}

// NotHeld is the finding for a PgBouncer whose clients a restart cannot hold.
func NotHeld(cluster string, why error) finding.Finding {
	return finding.Finding{
		ID: finding.ClientsNotHeld, Severity: finding.Warning, Cluster: cluster,
		Message: fmt.Sprintf("%v; if it leads to this server, its clients get errors", why),
		Fix:     "Give each PgBouncer a unix_socket_dir of its own, or pause it with restart.before.",
	}
}

// WouldTimeOut says why a restart stays pending for a limit that is too short.
func WouldTimeOut(limit pgbouncer.Limit) string {
	return fmt.Sprintf("%s, which held clients could outlast", limit)
}
