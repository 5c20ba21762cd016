package restart

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/hold/outage"
	"github.com/pghuge/pghuge/internal/postgres/usage"
	"github.com/pghuge/pghuge/internal/prewarm"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/gate"
)

// openOutage lasts from shortly before a server's stop until it is ready again.
type openOutage struct {
	outage.Record
	// sent says that the stop has been sent, and adopted that another process began the outage.
	sent, adopted bool
	// engaged are the holds that have yet to be released.
	engaged  []hold.Hold
	watchdog *watchdog
	// met is what releasing has come across. That can happen beside the launcher's work.
	met finding.List

	// old is the server to be stopped, and nil if none was ready.
	old   *cluster.Server
	cache *prewarm.List
	// pageTables is read before any client waits, since that takes a look at every backend.
	pageTables *size.Bytes
	// activated goes into the cost once the server is back.
	activated *plan.Activated

	commitPath commitPath

	// held is when the first hold after the gate was engaged, and commandsHold says that restart.before is one on clients.
	held         time.Time
	commandsHold bool
	// doorClosed is since when new TCP connections wait.
	doorClosed time.Time
	// waits is the clients' wait for this stop, and abandoned their waits for earlier tries of it.
	waits       span
	abandoned   []span
	clientsHeld int
	cut         []plan.Sessions
	// cost is nil until the stop.
	cost *plan.Restart
}

// returned is a server that is back from an outage.
type returned struct {
	server *cluster.Server
	cost   *plan.Restart
}

// outageOf is nil if none is open. Of several that were adopted, it is the one with the stop.
func (r *Restarter) outageOf(i cluster.Instance) (found *openOutage) {
	for _, o := range r.outages {
		if o.Instance.DataDir == i.DataDir && (found == nil || o.sent) {
			found = o
		}
	}
	return found
}

func (r *Restarter) adopt(record outage.Record) {
	o := &openOutage{Record: record, sent: record.Stop != nil, adopted: true}
	o.engaged = o.All()
	r.outages = append(r.outages, o)
}

// beginOutage starts the watchdog. A server that is down since an earlier stop keeps its outage.
func (s *sequence) beginOutage(ctx context.Context, cache *prewarm.List) (*openOutage, error) {
	server := s.readyServer(s.instance)
	if server != nil {
		s.end(ctx, s.instance, server)
	}
	o := s.outageOf(s.instance)
	if o == nil {
		o = &openOutage{old: server, cache: cache, pageTables: usage.PageTables(s.host, server)}
		o.Record = outage.Record{Instance: s.instance, Timeout: s.step.Timeout}
		o.commitPath = s.noteCommitPath(ctx)
		o.commandsHold = len(s.step.Clients.Before) > 0 && len(s.step.Clients.After) > 0
		s.outages = append(s.outages, o)
	}
	if o.watchdog != nil {
		return o, nil
	}
	var err error
	o.watchdog, err = s.startWatchdog(s.instance, s.step.Timeout)
	return o, err
}

// holdsAt lists the holds of some stages. There are none for a server that is down already.
func (o *openOutage) holdsAt(stages []hold.Stage) []hold.Hold {
	if o.sent || o.old == nil {
		return nil
	}
	return slices.DeleteFunc(o.All(), func(h hold.Hold) bool { return !slices.Contains(stages, h.Stage()) })
}

func (s *sequence) target(o *openOutage) hold.Target {
	clients := s.step.Clients
	options := hold.Options{
		Drain: clients.Drain, Before: clients.Before, After: clients.After, Repmgr: s.step.Repmgr,
		HoldConnections: clients.HoldConnections, DrainSessions: clients.DrainSessions,
	}
	return hold.Target{Control: s.control, Server: o.old, Options: options}
}

func (s *sequence) prepare(ctx context.Context, o *openOutage, stages ...hold.Stage) gate.Verdict {
	for _, h := range o.holdsAt(stages) {
		if err := h.Prepare(ctx, s.target(o)); err != nil {
			return s.withMoment(gate.Say(gate.Decline, "%v", err))
		}
	}
	return gate.Pass()
}

func (s *sequence) engage(ctx context.Context, o *openOutage, stages ...hold.Stage) gate.Verdict {
	for _, h := range o.holdsAt(stages) {
		if !slices.Contains(o.engaged, h) {
			o.engaged = append(o.engaged, h)
		}
		o.noteEngaged(h)
		err := h.Engage(ctx, s.target(o))
		// If the watchdog has ended what was being engaged, the error is its doing.
		v := s.judgeWatchdog(o)
		if v.Passes() && err != nil {
			v = gate.Say(gate.Decline, "%v", err)
		}
		if !v.Passes() {
			return s.withMoment(v)
		}
	}
	if ctx.Err() != nil {
		return gate.Say(gate.Decline, "%v", context.Cause(ctx))
	}
	return gate.Pass()
}

func (o *openOutage) noteEngaged(h hold.Hold) {
	if !h.Open() || h.Stage() == hold.BeforeGate {
		return
	}
	if o.held.IsZero() {
		o.held = time.Now()
	}
	if o.holdsClients(h) {
		o.waits.begin()
	}
	if h == &o.Connections {
		o.doorClosed = time.Now()
	}
}

// recordStop is the last write to the journal's disk before the release.
func (s *sequence) recordStop(o *openOutage) (err error) {
	if o.sent {
		return nil
	}
	if o.Stop, err = outage.PlanStop(s.host, s.instance); err != nil {
		return s.notRecorded(err)
	}
	if err := s.save(); err != nil {
		return s.notRecorded(err)
	}
	return nil
}

func (s *sequence) notRecorded(err error) error {
	return fmt.Errorf("%s was not stopped, since that could not be recorded: %w", s.instance.Name, err)
}

// confirmStop marks the moment at which the server is told to stop.
func (s *sequence) confirmStop(o *openOutage) error {
	if o.sent {
		return nil
	}
	if err := outage.ConfirmStop(s.host, s.instance); err != nil {
		return s.notRecorded(err)
	}
	o.sent = true
	o.activated = s.seen.activated
	o.waits.begin()
	o.abandoned = s.abandoned
	if unfinished := s.cancelRewarm(s.instance); unfinished != nil {
		o.cache = unfinished
	}
	o.cost = &plan.Restart{Cluster: s.instance.Name, Began: clockTime(o.firstWait()), PageTablesBefore: o.pageTables}
	if o.cache != nil {
		o.cost.BlocksNoted = new(o.cache.Blocks())
	}
	s.costs = append(s.costs, o.cost)
	return nil
}

// abandon ends an outage that has not come to its stop, and returns for how long it has held the clients.
// A server that is down since an earlier stop stays ours to start.
func (s *sequence) abandon(ctx context.Context, why gate.Verdict) (held time.Duration) {
	o := s.outageOf(s.instance)
	if o == nil || o.sent {
		return 0
	}
	for _, h := range o.All() {
		if !slices.Contains(o.engaged, h) {
			h.Discard()
		}
	}
	s.end(ctx, s.instance, s.readyServer(s.instance))
	if !o.waits.began.IsZero() {
		s.abandoned = append(s.abandoned, o.waits)
	}
	if o.held.IsZero() {
		return 0
	}
	held = time.Since(o.held)
	if why.Why != "" {
		s.findings.Warn(finding.HoldAbandoned, s.instance.Name, "",
			"at %s its clients were held for %.2f s, %d of them in PgBouncer, and released without a restart: %s",
			o.held.UTC().Format(time.TimeOnly+" MST"), held.Seconds(), o.clientsHeld, why.Why)
	}
	return held
}

// release closes the engaged holds of some stages, the last first. server is nil if none is ready.
func (r *Restarter) release(ctx context.Context, o *openOutage, server *cluster.Server, stages ...hold.Stage) {
	r.releaseIf(ctx, o, server, func(h hold.Hold) bool { return slices.Contains(stages, h.Stage()) })
}

func (r *Restarter) releaseIf(ctx context.Context, o *openOutage, server *cluster.Server, due func(hold.Hold) bool) {
	t := hold.Target{Control: r.control(o.Instance, "", o.Timeout), Server: server, BrokeOff: o.adopted && !o.sent}
	t.Report = func(f finding.Finding) { o.met = append(o.met, f) }
	for _, h := range slices.Backward(o.engaged) {
		if due(h) {
			stats := h.Release(context.WithoutCancel(ctx), t)
			r.noteReleased(o, h, stats)
		}
	}
	o.engaged = slices.DeleteFunc(o.engaged, due)
}

// end closes a server's outages. server is nil if it is not ready. The journal is written last, and only if it can be.
func (r *Restarter) end(ctx context.Context, i cluster.Instance, server *cluster.Server) {
	for o := r.outageOf(i); o != nil; o = r.outageOf(i) {
		r.resume(ctx, o, server)
		r.release(ctx, o, server, hold.AroundRestart, hold.BeforeGate)
		r.forget(o)
		staysOurs := o.sent && server == nil && r.host.Root.Exists(i.DataDir)
		if !staysOurs {
			o.Stop = nil
		}
		if !o.Empty() {
			r.unreleased = append(r.unreleased, o.Record)
		}
		if err := r.save(); err != nil {
			r.log.Warn("the end of an outage is not recorded, so the next run releases its clients again", "error", err)
		}
		o.watchdog.dismiss()
		r.account(o, server)
	}
}

// admit opens the server's own door. PgBouncer's clients go on waiting.
func (r *Restarter) admit(ctx context.Context, o *openOutage) {
	r.releaseIf(ctx, o, nil, func(h hold.Hold) bool { return h.Stage() == hold.AroundOutage && h != &o.Pooler })
}

// resume releases the holds that make clients wait.
func (r *Restarter) resume(ctx context.Context, o *openOutage, server *cluster.Server) {
	r.release(ctx, o, server, hold.AroundOutage)
	if o.waits.resumed.IsZero() {
		o.waits.resumed = time.Now()
	}
}

func (r *Restarter) forget(o *openOutage) {
	r.outages = slices.DeleteFunc(r.outages, func(other *openOutage) bool { return other == o })
}

// account completes the cost of an outage that has ended, and queues the re-warm.
func (r *Restarter) account(o *openOutage, server *cluster.Server) {
	r.findings = append(r.findings, o.met...)
	if o.cost == nil {
		return
	}
	o.cost.ClientsHeld = o.clientsHeld
	o.cost.Cut = o.cut
	if server == nil {
		return
	}
	o.fillInWait()
	if o.old == nil || o.old.PID != server.PID { // a stop that failed has activated nothing
		o.cost.Activated = o.activated
	}
	r.returned = append(r.returned, returned{server, o.cost})
	if o.cache != nil {
		r.rewarms = append(r.rewarms, &rewarm{instance: o.Instance, timeout: o.Timeout, server: server, cache: o.cache, cost: o.cost})
	}
}

// save puts all that is open in the journal.
func (r *Restarter) save() error {
	records := slices.Clone(r.unreleased)
	for _, o := range r.outages {
		if !o.Empty() {
			records = append(records, o.Record)
		}
	}
	return r.history.SaveOutages(records)
}
