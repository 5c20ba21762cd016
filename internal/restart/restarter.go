package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/hold/commands"
	"github.com/pghuge/pghuge/internal/hold/outage"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/config"
)

// Restarter is one run's stops and starts. It carries each outage from a stop to the start that ends it, through any undo.
type Restarter struct {
	host     machine.Host
	observer observe.Observer
	history  *history.History
	log      hclog.Logger
	progress func(what string)

	// progressed is when the run last did something, in Unix nanoseconds. The watchdogs' heartbeats go by it.
	progressed atomic.Int64
	outages    []*openOutage
	// unreleased is what is left of the outages that have ended.
	unreleased []outage.Record
	// lingering are the watchdogs that are to outlive this process. Each would wake if its pipe were collected.
	lingering []*watchdog

	findings finding.List
	// losses has what each server is without. A restart of that server replaces its entry.
	losses   []losses
	rewarms  []*rewarm
	costs    []*plan.Restart
	returned []returned
}

// New makes the Restarter of a run. waiting is told, again and again, what a slow step is waiting for.
func New(observer observe.Observer, past *history.History, log hclog.Logger, waiting func(what string)) *Restarter {
	return &Restarter{host: observer.Host, observer: observer, history: past, log: log, progress: waiting}
}

// Findings is what the restarts have come across.
func (r *Restarter) Findings() finding.List {
	all := slices.Clone(r.findings)
	for _, l := range r.losses {
		all = append(all, l.findings...)
	}
	return all
}

// Harm is the first finding for which a person is needed, though every step may have worked.
func (r *Restarter) Harm() (f finding.Finding, found bool) {
	harmful := []finding.ID{finding.LastResort, finding.ClientsPaused, finding.FailoverPaused, finding.ArchiveIncomplete}
	for _, f := range r.findings {
		if slices.Contains(harmful, f.ID) || leavesDrained(f) {
			return f, true
		}
	}
	return r.firstLoss("")
}

// LeftDown reports whether a server is down, and not because someone else has stopped it.
func (r *Restarter) LeftDown(i cluster.Instance) bool {
	stoppedByOthers := slices.ContainsFunc(r.findings, func(f finding.Finding) bool {
		return f.ID == finding.ServerGone && f.Cluster == i.Name
	})
	return postmaster.Find(r.host, i) == nil && !stoppedByOthers
}

// Report adds a finding about a restart.
func (r *Restarter) Report(f finding.Finding) { r.findings = append(r.findings, f) }

func (r *Restarter) waiting(what string) {
	r.progressed.Store(time.Now().UnixNano())
	r.progress(what)
}

func (r *Restarter) control(i cluster.Instance, how cluster.RestartMethod, timeout time.Duration) control.Control {
	return control.Control{
		Host: r.host, Instance: i, Driver: launchers.Driver(i), Method: how, Timeout: timeout, Waiting: r.waiting, Report: r.Report,
	}
}

// readyServer is nil for one that is down, or on its way up or down.
func (r *Restarter) readyServer(i cluster.Instance) *cluster.Server {
	if server := postmaster.Find(r.host, i); server != nil && server.Ready() {
		return server
	}
	return nil
}

// AwaitIdle lets a stop or a start that an earlier run set off come to its end.
func (r *Restarter) AwaitIdle(ctx context.Context, i cluster.Instance, timeout time.Duration) error {
	return r.control(i, "", timeout).AwaitIdle(ctx)
}

// TakeOver adopts the outages that earlier runs have left open. It ends at once those whose servers are ready or
// were never stopped, and the others when this run has started them, or at Close.
func (r *Restarter) TakeOver(ctx context.Context, records []outage.Record, o config.Options) {
	for _, record := range records {
		if o.Accepts(commands.AfterName) && record.Stop == nil {
			record.Commands.Discard()
		}
		r.adopt(record)
	}
	for _, record := range records {
		o := r.outageOf(record.Instance)
		if server := r.readyServer(record.Instance); o != nil && (server != nil || !o.sent) {
			r.end(ctx, record.Instance, server)
		}
	}
	if r.history.Migrated {
		_ = r.save() // without room for this, no run begins either
	}
}

// Proceed is asked before each step. It fails if a watchdog has taken over, since the plan then no longer holds.
func (r *Restarter) Proceed() error {
	r.progressed.Store(time.Now().UnixNano())
	for _, o := range slices.Clone(r.outages) {
		if r.takenOver(o) {
			return fmt.Errorf("%w while %s was down, and its watchdog has taken over", errSuspended, o.Instance.Name)
		}
	}
	return nil
}

var errSuspended = errors.New("pghuge was suspended")

// Close ends what a run that has done what it can still has open.
// The watchdog of a server that is still shutting down stays, and starts it once it is down.
func (r *Restarter) Close(ctx context.Context) {
	for len(r.outages) > 0 {
		o := r.outages[0]
		if r.takenOver(o) {
			continue
		}
		server := postmaster.Find(r.host, o.Instance)
		if server != nil && server.Phase == cluster.Stopping && o.watchdog != nil {
			r.lingering = append(r.lingering, o.watchdog)
			o.watchdog = nil
		}
		r.end(ctx, o.Instance, r.readyServer(o.Instance))
	}
}
