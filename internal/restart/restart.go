// Package restart owns every stop and start of a server, for every command and every launcher.
//
// This file is the sequence, from top to bottom. gate.go asks whether the stop may happen, outage.go keeps the record
// of what must be released, watchdog.go has a second process end an outage that this one cannot, offer.go holds the
// new server to what the old one offered, and rewarm.go reads the cache back. replication.go sees to standbys,
// switchover.go to a new leader, rescue.go to a server that pghuge has not stopped, and waits.go adds up what the clients have waited.
package restart

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/postgres/archiving"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/offer"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/gate"
)

// sequence is one step that stops or starts a server.
type sequence struct {
	*Restarter
	Terms
	step     *actions.Service
	instance cluster.Instance
	control  control.Control
	seen     seen
	// note is nil until the server's offer has been read.
	note *offer.Note
	// abandoned has the clients' waits for the tries that came to no stop.
	abandoned []span
}

// Run carries out a stop, a start or a restart. A stop that may not happen now is plan.Postponed.
func (r *Restarter) Run(ctx context.Context, step *actions.Service, terms Terms) error {
	s := &sequence{Restarter: r, Terms: terms, step: step, instance: step.Instance}
	s.control = r.control(step.Instance, step.Method, step.Timeout)

	if step.Verb != actions.Start {
		if why := r.lossElsewhere(step.Instance); why != "" {
			return plan.Postponed(why)
		}
		r.startRewarms(terms.Interrupted, step.Instance.DataDir)
		if err := s.awaitTurn(ctx); err != nil {
			return err
		}
	}
	if step.Rescue {
		return s.rescue(ctx)
	}
	o := r.outageOf(step.Instance)
	if o == nil || !o.sent {
		return nil // this is a start, and the server runs or someone else has stopped it
	}

	// From here on an interruption waits: a server half way down or up must get to either end.
	return s.explain(s.stopAndStart(context.WithoutCancel(ctx), o))
}

// explain turns the failure of a stop or a start into the step's error.
func (s *sequence) explain(err error) error {
	switch {
	case errors.Is(err, control.ErrStillBusy):
		return fmt.Errorf("cannot %s %s: %w, so %w", s.step.Verb, s.instance.Name, err, plan.ErrHandsOff)
	case err != nil:
		return fmt.Errorf("cannot %s %s: %w", s.step.Verb, s.instance.Name, err)
	}
	return nil
}

// awaitTurn returns nil once the clients are held and the stop is to be sent at once.
func (s *sequence) awaitTurn(ctx context.Context) error {
	deadline := time.Now().Add(s.step.Timeout)
	var retry backoff
	for {
		v := s.quickLook(ctx)
		if v.Passes() {
			var err error
			if v, err = s.try(ctx, &retry); err != nil {
				return err
			}
		}
		switch {
		case v.Passes():
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !v.Waits():
			return s.giveUp(v)
		case s.Undo || s.Interrupted.Err() != nil: // neither an undo nor an interrupted rollback waits
			return plan.Postponed(v.Why)
		case !time.Now().Before(deadline):
			return plan.Postponed(fmt.Sprintf("it has waited %s, and %s", s.step.Timeout, v.Why))
		}
		s.waiting("waiting: " + v.Why)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(time.Second, time.Until(deadline))):
		}
	}
}

// try approaches the stop, and releases all that it has opened unless it gets there. A try costs checkpoints and may
// hold clients. So after one has failed, the next waits for a while, and until the full gate passes.
func (s *sequence) try(ctx context.Context, retry *backoff) (gate.Verdict, error) {
	if retry.waits() {
		return retry.verdict, nil
	}
	if retry.failures > 0 {
		if v := s.fullGate(ctx); !v.Passes() {
			retry.fail(v, 0)
			return v, nil
		}
	}
	v, err := s.approach(ctx)
	if err != nil || !v.Passes() {
		retry.fail(v, s.abandon(ctx, v))
	}
	return v, err
}

// approach does all that comes just before a stop. What is slow or can fail comes first, and no client waits for it.
func (s *sequence) approach(ctx context.Context) (gate.Verdict, error) {
	// Whatever comes between the checkpoint and the stop adds to the shutdown's own checkpoint.
	// The cache comes first, since the offer's logins fill it with every database's catalogs.
	cache := s.noteCache(ctx)
	if v := s.noteOffer(ctx); !v.Passes() {
		return v, nil
	}
	if v := s.checkpoint(ctx); !v.Passes() {
		return v, nil
	}
	s.shortenReplay(ctx)

	o, err := s.beginOutage(ctx, cache)
	if err != nil {
		return gate.Say(gate.Decline, "its watchdog could not be started: %v", err), nil
	}
	if v, err := s.prepareHolds(ctx, o); err != nil || !v.Passes() {
		return v, err
	}
	s.recordOffer(ctx)
	if v := s.fullGate(ctx); !v.Passes() {
		return v, nil
	}
	if err := s.recordStop(o); err != nil {
		return gate.Verdict{}, err
	}

	// From here until the release, nothing waits for the journal's disk or for the output.
	if v := s.engage(ctx, o, hold.AroundRestart, hold.AroundOutage); !v.Passes() {
		return v, nil
	}
	if v := s.lastLook(ctx, o); !v.Passes() {
		return v, nil
	}
	return gate.Pass(), s.confirmStop(o)
}

// checkpoint leaves the shutdown little to write.
func (s *sequence) checkpoint(ctx context.Context) gate.Verdict {
	err := s.control.Checkpoint(ctx)
	switch {
	case err == nil:
		return gate.Pass()
	case ctx.Err() != nil:
		return gate.Say(gate.Unknown, "%v", err)
	case s.Request.Options.ProceedsWhenBusy() || sql.IsDenied(err):
		s.log.Warn("no checkpoint ahead of the shutdown, which may take longer", "cluster", s.instance.Name, "error", err)
		return gate.Pass()
	case errors.Is(err, command.ErrTimeout):
		// The shutdown would have to write the same buffers, with every client turned away.
		return gate.Say(gate.Decline, "its checkpoint has not finished within %s", s.step.Timeout)
	}
	return gate.Say(gate.Unknown, "its checkpoint has failed: %v", err)
}

// prepareHolds lets the archiver finish its file, and has the other holds find out what they will have to release.
func (s *sequence) prepareHolds(ctx context.Context, o *openOutage) (gate.Verdict, error) {
	began := time.Now()
	if v := s.prepare(ctx, o, hold.BeforeGate); !v.Passes() {
		return v, nil
	}
	if o.Holding() {
		if err := s.save(); err != nil {
			return gate.Verdict{}, s.notRecorded(err)
		}
	}
	if v := s.engage(s.untilInterrupted(ctx), o, hold.BeforeGate); !v.Passes() {
		return v, nil
	}
	if time.Since(began) > time.Second {
		// Buffers have become dirty meanwhile, and the checkpoint may outlast the archiver's pause.
		if v := s.checkpoint(ctx); !v.Passes() {
			return v, nil
		}
		if v := s.engage(s.untilInterrupted(ctx), o, hold.BeforeGate); !v.Passes() {
			return v, nil
		}
	}
	return s.prepare(ctx, o, hold.AroundRestart, hold.AroundOutage), nil
}

// untilInterrupted lets Ctrl-C end a wait even in a rollback. One that has come already has had its effect.
func (s *sequence) untilInterrupted(ctx context.Context) context.Context {
	if s.Interrupted.Err() != nil {
		return ctx
	}
	return s.Interrupted
}

// stopAndStart does what the step's verb says. After a stop alone, the outage stays open for the start that follows.
func (s *sequence) stopAndStart(ctx context.Context, o *openOutage) error {
	if s.step.FreeLate || s.step.KeepPages {
		unpin := postmaster.PinPages(s.host, s.instance, s.step.KeepPages)
		defer func() {
			s.waiting("freeing the old server's memory")
			unpin()
		}()
	}
	if s.step.Verb == actions.Stop {
		return s.control.Stop(ctx)
	}
	replication := s.newRejoin(ctx, o)
	defer replication.endProof() // or after a panic the standbys would be woken for ever
	server, err := s.startAndRelease(ctx, o, replication)
	if err == nil {
		err = s.prove(server)
	}
	if err == nil {
		proof := s.proveOffer(ctx, server)
		if o.cost != nil {
			o.cost.Proof = proof
		}
	}
	replication.finish(err != nil)
	return err
}

// startAndRelease lets the clients in as soon as the new server is ready.
// pg_ctlcluster goes on for two seconds after that, and Patroni until its next cycle.
func (s *sequence) startAndRelease(ctx context.Context, o *openOutage, replication *rejoin) (server *cluster.Server, err error) {
	letIn := func() {
		s.admit(ctx, o)
		replication.begin(ctx)
		s.resume(ctx, o, nil)
	}
	endWatch := s.whenServing(ctx, o, letIn)
	defer endWatch(true)
	if s.step.Verb == actions.Start {
		server, err = s.start(ctx, o)
	} else {
		server, err = s.control.Restart(ctx)
	}
	wasReady := endWatch(err != nil)

	if s.takenOver(o) {
		return s.startedByWatchdog(ctx, o)
	}
	if err == nil {
		letIn() // the launcher may have been quicker than the watch
		s.end(ctx, s.instance, server)
		return server, nil
	}
	if ready := s.readyServer(s.instance); wasReady && ready != nil {
		s.end(ctx, s.instance, ready) // so that an undo's stop holds the clients anew
		return nil, err
	}
	o.waits.resumed = time.Time{}
	return nil, err
}

// whenServing has the clients let in as soon as they can be served. end reports whether they were.
func (s *sequence) whenServing(ctx context.Context, o *openOutage, letIn func()) (end func(failed bool) bool) {
	if driver, switches := s.control.Driver.(control.Switcher); switches && s.step.Method == cluster.Switchover {
		return s.releaseAtNewLeader(ctx, o, driver)
	}
	endWatch := s.control.OnReady(func() {
		letIn()
		s.waiting(control.ServesAlready)
	})
	return func(bool) bool { return endWatch() }
}

// prove checks that the new server is what the step was for.
func (s *sequence) prove(server *cluster.Server) error {
	if s.step.Prove != 0 && server.Holds(s.step.Prove) == 0 {
		return fmt.Errorf("it started, but its shared memory is on %s pages and not on %s pages",
			server.Segment.PageSize, s.step.Prove)
	}
	if s.step.Method != cluster.Switchover || postmaster.Snapshot(s.host, s.instance).Config.Enum("archive_mode", "off") != "on" {
		return nil
	}
	// A standby archives nothing, and the new leader only what it writes itself.
	left, err := archiving.ReadyWAL(s.host, s.instance)
	if err != nil {
		s.findings.Warn(finding.ArchiveIncomplete, s.instance.Name, "See that the archive has the old timeline's last file.",
			"whether it has archived all its WAL cannot be seen: %v", err)
	} else if len(left) > 0 {
		s.findings.Warn(finding.ArchiveIncomplete, s.instance.Name,
			"Archive them by hand at once, from its pg_wal or the new leader's. Or take a new base backup.",
			"its archiving failed during the switchover, so the archive lacks %s, from %s on",
			plural.Of(len(left), "WAL file"), left[0])
	}
	return nil
}
