package restart

import (
	"context"
	"maps"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/postgres/activity"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/gate"
	"github.com/pghuge/pghuge/policies/state"
)

// Terms is what a step was planned on, and so what its gate goes by.
type Terms struct {
	Request policies.Request
	Planned policies.Facts
	// Scheduled is what was approved, in a run that the window's timer has started.
	Scheduled *state.Scheduled
	// Entry is the run's entry in the journal.
	Entry *history.Run
	// Undo marks the undo of a failure, which waits for nothing and knows no window.
	Undo bool
	// Interrupted ends with Ctrl-C, which the context of a rollback's steps, or an undo's, does not.
	Interrupted context.Context
}

// RefusedError says that a server was not stopped, because it would not have come back.
type RefusedError struct{ Blocker finding.Finding }

func (e *RefusedError) Error() string { return "it was not stopped: " + e.Blocker.Text() }

// seen is what the looks at a server have found so far.
type seen struct {
	// sight is the most that could be seen of its work.
	sight cluster.Sight
	// at is when the full gate last looked, settings the digests that it found, and activated what a restart activates.
	at        time.Time
	settings  map[string]string
	activated *plan.Activated
	// watch follows the work from one look to the next. latest is the last look, and processes those before the full gate.
	watch     gate.Watch
	latest    *cluster.Cluster
	processes []int
	// editedInHold says that the settings have once changed while the clients were held.
	editedInHold bool
}

// quickLook is cheap enough for every second: work in progress, the server's identity and the window.
func (s *sequence) quickLook(ctx context.Context) gate.Verdict {
	if s.Request.Options.ProceedsWhenBusy() {
		return s.withMoment(gate.Pass())
	}
	v := s.outwaitAgeless(ctx)
	if v.Passes() && s.seen.watch.SawWork && !s.Undo {
		v = s.awaitQuiet(ctx)
	}
	return s.withMoment(v)
}

// closeLook is the time between two looks for work that may last only a moment, such as the dump of a small database.
const closeLook = 100 * time.Millisecond

// awaitQuiet passes if no work shows for gate.Quiet. A job of several steps is then over, and not between two of them.
func (s *sequence) awaitQuiet(ctx context.Context) gate.Verdict {
	waits := gate.Say(gate.Wait, "its work has just ended, and more may follow within %s", gate.Quiet)
	s.waiting("waiting: " + waits.Why)
	for end := time.Now().Add(gate.Quiet); time.Now().Before(end); {
		if !s.pause(ctx) {
			return waits
		}
		if v := s.judgeWork(s.observer.Busy(ctx, s.instance)); !v.Passes() {
			return v
		}
	}
	s.seen.watch.SawWork = false
	return gate.Pass()
}

// outwaitAgeless looks at the work. Transactions that do not show their age get a moment to prove short.
func (s *sequence) outwaitAgeless(ctx context.Context) gate.Verdict {
	end := time.Now().Add(gate.Quiet)
	for {
		v := s.judgeWork(s.observer.Busy(ctx, s.instance))
		mayPassSoon := v.Answer == gate.Unknown && s.seen.watch.Doubts() && time.Now().Before(end)
		if !mayPassSoon || !s.pause(ctx) {
			return v
		}
	}
}

// pause waits for closeLook, and reports false if the run is interrupted.
func (s *sequence) pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-s.Interrupted.Done():
	case <-time.After(closeLook):
		return true
	}
	return false
}

// fullGate observes the server anew, and puts all the plan's questions again.
func (s *sequence) fullGate(ctx context.Context) gate.Verdict {
	if s.seen.sight == cluster.SomeSessions {
		// After a long checkpoint, no transaction would be known to be young. The look below has the verdict.
		s.outwaitAgeless(ctx)
	}
	if planned := s.Planned.Cluster(s.instance.DataDir); planned != nil && planned.Server != nil {
		s.seen.processes = proc.Of(s.host.Root, planned.Server.PID).Children()
	}
	dataDir := s.instance.DataDir
	look := observe.Options{Only: dataDir, StartCheck: true, Activity: true, NoLoader: true, Measured: s.Planned.Clusters}
	now, err := s.observer.Facts(ctx, s.Request.Options, s.history, look)
	s.seen.at = time.Now()
	if err != nil {
		return s.withMoment(gate.Say(gate.Unknown, "the host cannot be observed: %v", err))
	}
	c := now.Cluster(dataDir)
	if c == nil {
		return s.withMoment(gate.Say(gate.Unknown, "its data directory cannot be found"))
	}
	s.seen.settings = digests(c)
	s.seen.activated = history.Pending(now, dataDir)
	if c.Activity.Running != nil && !s.Undo {
		s.Entry.Before.Running[dataDir] = c.Activity.Running // for the last resort
	}
	v := s.judgeWork(c).And(policies.Regate(s.Planned, now, s.Request, s.step))
	if s.Scheduled != nil && !s.Undo {
		if err := review.Activates(*s.Scheduled, c); err != nil {
			v = gate.Say(gate.Decline, "%v", err)
		}
	}
	return s.withMoment(v)
}

// freshFor is for how long the full gate's answer needs no second login, unless the processes show new work.
const freshFor = 250 * time.Millisecond

// lastLook is all that comes between the hold and the stop.
func (s *sequence) lastLook(ctx context.Context, o *openOutage) gate.Verdict {
	v := gate.Pass()
	if time.Since(s.seen.at) > freshFor || s.workMayHaveBegun() {
		c := s.observer.Busy(ctx, s.instance)
		v = s.judgeWork(c)
		// An edit sends the server back to the full gate. One that comes with every hold is restart.before's own.
		if v.Passes() && !s.seen.editedInHold && !maps.Equal(digests(c), s.seen.settings) {
			s.seen.editedInHold = true
			v = gate.Say(gate.Wait, "its configuration has changed while the clients were held")
		}
	}
	v = s.withMoment(v).And(s.judgeWatchdog(o))
	if v.Passes() {
		s.findings = append(s.findings, gate.Cut(s.seen.latest, "the restart has ended")...)
	}
	return v
}

func (s *sequence) workMayHaveBegun() bool {
	c := s.seen.latest
	return !s.Request.Options.ProceedsWhenBusy() && c.Server != nil && activity.MayHaveBegun(s.host, c, s.seen.processes)
}

func digests(c *cluster.Cluster) map[string]string {
	return policies.ClusterPlan{Cluster: c}.Digests()
}

func (s *sequence) judgeWork(c *cluster.Cluster) gate.Verdict {
	isFirstLook := s.seen.latest == nil
	s.seen.latest = c
	if s.Request.Options.ProceedsWhenBusy() {
		return gate.Pass()
	}
	if planned := s.Planned.Cluster(c.DataDir); planned != nil && isFirstLook {
		s.seen.sight = planned.Activity.Sight
		s.seen.watch.SawWork = gate.HasJob(planned)
	}
	v := gate.Work(c, s.seen.sight).And(s.seen.watch.Look(c, time.Now()))
	s.seen.sight = max(s.seen.sight, c.Activity.Sight)
	return v
}

// withMoment adds to a verdict what can change at any moment: which server runs, and whether the window is open.
func (s *sequence) withMoment(v gate.Verdict) gate.Verdict {
	server := postmaster.Find(s.host, s.instance)
	if planned := s.Planned.Cluster(s.instance.DataDir); planned != nil {
		v = v.And(gate.SameServer(planned.Server, server))
	}
	if s.Undo || server == nil {
		return v
	}
	closed := s.Planned.State.WindowFor(s.Request.Options, s.instance.DataDir).Closed(s.observer.Now())
	switch {
	case closed == "":
		return v
	case v.Waits():
		return gate.Say(gate.Decline, "%s, and %s", v.Why, closed)
	}
	return v.And(gate.Say(gate.Decline, "%s", closed))
}

// giveUp turns a verdict that no wait would change into the step's error.
func (s *sequence) giveUp(v gate.Verdict) error {
	switch v.Answer {
	case gate.Refuse:
		s.findings = append(s.findings, v.Blockers...)
		return &RefusedError{v.Blockers[0]}
	case gate.Gone:
		s.findings.Warn(finding.ServerGone, s.instance.Name, v.Fix, "%s", v.Why)
	}
	return plan.Postponed(v.Why)
}
