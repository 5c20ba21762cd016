package restart

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres/offer"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/gate"
)

// losses is what one server is without since a restart.
type losses struct {
	dataDir  string
	findings finding.List
	// binding is false for what an earlier restart has lost, in a rollback. The way back stays open.
	binding bool
}

// snapshot is the server as it is now, with what only the plan has looked for. It is nil unless the server is ready.
func (r *Restarter) snapshot(i cluster.Instance, planned *cluster.Cluster) *cluster.Cluster {
	c := postmaster.Snapshot(r.host, i)
	if c.Server == nil || !c.Server.Ready() {
		return nil
	}
	if planned != nil {
		c.Patroni = planned.Patroni
		c.Failover = planned.Failover
		c.SupervisorPromotes = planned.SupervisorPromotes
		c.Changes = planned.Changes
	}
	return c
}

func (s *sequence) current() *cluster.Cluster {
	return s.snapshot(s.instance, s.Planned.Cluster(s.instance.DataDir))
}

// noteOffer reads all that the server gives. It comes before the checkpoint, which could remove a standby's WAL.
func (s *sequence) noteOffer(ctx context.Context) gate.Verdict {
	s.note = nil
	c := s.current()
	if c == nil {
		return gate.Pass()
	}
	s.waiting("noting what it offers")
	s.note = new(offer.Take(ctx, s.host, c))
	return s.withMoment(gate.KeepsWAL(s.note.Followers, s.Request.Options))
}

// recordOffer stores the note, so that a watchdog or a check can go by it too. What has gone away by itself during
// the checkpoint is left out.
func (s *sequence) recordOffer(ctx context.Context) {
	c := s.current()
	if c == nil || s.note == nil {
		return
	}
	noted := s.note.Noted
	noted.Services = offer.Still(ctx, s.host, c, noted.Services)
	noted = s.expect(ctx, c, noted, s.Request.Options)
	if s.step.Method == cluster.Switchover {
		noted.Services = offer.InAnyRole(noted.Services)
	}
	s.store(noted)
}

// expect turns a note into what the next server has to give. That includes what this one has lost, or has yet to show.
func (r *Restarter) expect(ctx context.Context, c *cluster.Cluster, noted cluster.Noted, o config.Options) cluster.Noted {
	noted.Services = offer.Expect(ctx, r.host, c, noted.Services, o.Accepts)
	earlier := r.history.Noted(c.DataDir)
	if earlier.Standby == noted.Standby && earlier.SystemID == noted.SystemID {
		noted.Lost = earlier.Lost
		noted.Services = slices.Concat(noted.Services, earlier.Awaited(c.Server))
		if len(earlier.Awaited(c.Server)) > 0 {
			noted.ReplayTime = max(noted.ReplayTime, earlier.ReplayTime)
		}
	}
	return noted
}

func (r *Restarter) store(noted cluster.Noted) {
	if err := r.history.SaveNoted(noted); err != nil {
		r.log.Warn("what the server offers is not recorded, so `pghuge check` cannot go by it", "error", err)
	}
}

// proveOffer waits until the new server gives all that the old one did. A loss fails no step: the server is up, and no
// undo would cure it. It is a Harm, and keeps the run from stopping another server.
func (s *sequence) proveOffer(ctx context.Context, server *cluster.Server) *plan.Proof {
	noted := s.history.Noted(s.instance.DataDir)
	c := s.current()
	if c == nil || c.Server.PID != server.PID || noted.IsOf(server) {
		return proofOf(server, nil, offer.Comparison{})
	}
	found := offer.Await(s.untilInterrupted(ctx), s.control, c, noted, s.Request.Options.Accepts, time.Now())
	found = s.excuseStalled(found)
	// A rollback answers only for what it has lost itself.
	isNew := func(loss cluster.Loss) bool { return slices.Contains(noted.Services, loss.Service) }
	binding := s.Entry.Role != plan.Rollback || slices.ContainsFunc(found.Lost, isNew)
	s.settle(c, noted, found, binding)
	s.reportLeftOut(found)
	waived := func(service cluster.Service) bool { return service.Waived(s.Request.Options.Accepts) }
	return proofOf(server, slices.DeleteFunc(noted.Due(server), waived), found)
}

// excuseStalled leaves to `check` the clients that may have been disconnected for making no progress during the stop.
func (s *sequence) excuseStalled(found offer.Comparison) offer.Comparison {
	stalled := func(f finding.Finding) bool { return f.ID == finding.StopStalled && f.Cluster == s.instance.Name }
	if !slices.ContainsFunc(s.findings, stalled) {
		return found
	}
	lost := found.Lost
	found.Lost = nil
	for _, loss := range lost {
		if loss.Kind == cluster.SubscriberService || loss.Kind == cluster.SenderService {
			found.Awaited = append(found.Awaited, loss)
		} else {
			found.Lost = append(found.Lost, loss)
		}
	}
	return found
}

// reportLeftOut says what the proof has not covered.
func (s *sequence) reportLeftOut(found offer.Comparison) {
	untried := found.Untried
	if s.note != nil {
		untried += s.note.Untried
		for _, standby := range s.note.Behind {
			s.findings.Note(finding.Standby, s.instance.Name, "",
				"%s was not waited for: it was behind before the stop, and connects again once it has caught up", standby)
		}
	}
	if untried > 0 {
		s.findings.Note(finding.ServiceLost, s.instance.Name, "",
			"%d of its databases were not tried; one with the same locale, tablespace and settings as each was", untried)
	}
}

// settle stores what is still to be seen of a server, and takes its findings in place of any earlier ones.
func (r *Restarter) settle(c *cluster.Cluster, noted cluster.Noted, found offer.Comparison, binding bool) {
	noted.Lost = found.Lost
	if !noted.IsOf(c.Server) {
		noted.Services = nil
		for _, loss := range found.Awaited {
			noted.Services = append(noted.Services, loss.Service)
		}
	}
	r.store(noted)
	r.losses = slices.DeleteFunc(r.losses, func(l losses) bool { return l.dataDir == c.DataDir })
	r.losses = append(r.losses, losses{c.DataDir, gate.Losses(c.Name, found.Lost, found.Awaited), binding})
}

// Recall compares each chosen server with what was noted before a restart that no run has seen to its end: one that someone
// else has made, or one that lost something. binding says that this run answers for such a loss.
func (r *Restarter) Recall(ctx context.Context, f policies.Facts, o config.Options, binding bool) {
	for _, c := range f.Clusters {
		noted := r.history.Noted(c.DataDir)
		if c.Server == nil || !c.Server.Ready() || len(noted.Due(c.Server)) == 0 {
			continue
		}
		if selected, _ := o.Flags.Selects(f.Found, c); !selected {
			continue
		}
		found := offer.Await(ctx, r.control(c.Instance, "", o.Policy.Timeout), c, noted, o.Accepts, c.Server.Started)
		r.settle(c, noted, found, binding)
	}
}

// NotePending notes the offer of each server whose restart is left to someone else, and drops a note that is of no
// more use.
func (r *Restarter) NotePending(ctx context.Context, d policies.Decision, o config.Options) {
	for _, planned := range d.Clusters {
		c := r.snapshot(planned.Instance, planned.Cluster)
		if c == nil || !planned.Selected {
			continue
		}
		noted := r.history.Noted(c.DataDir)
		switch {
		case len(noted.Awaited(c.Server)) > 0:
		case d.WhyPending[c.DataDir] != "" || planned.RestartPending:
			r.store(r.expect(ctx, c, offer.Take(ctx, r.host, c).Noted, o))
		default:
			noted.Services = nil
			noted.Route = planned.Route
			noted.NoLogin = planned.Activity.Denied
			r.store(noted)
		}
	}
}

// firstLoss finds a loss that this run answers for, of any server but the one in a data directory.
func (r *Restarter) firstLoss(except string) (f finding.Finding, found bool) {
	for _, l := range r.losses {
		if blockers := l.findings.Of(finding.Blocker); len(blockers) > 0 && l.binding && l.dataDir != except {
			return blockers[0], true
		}
	}
	return f, false
}

// leavesDrained reports whether a finding is that of a restart.after which has failed.
func leavesDrained(f finding.Finding) bool {
	return f.ID == finding.CommandFailed && f.Severity == finding.Blocker
}

// lossElsewhere says why a server must stay up for another's sake, or is "".
func (r *Restarter) lossElsewhere(i cluster.Instance) string {
	f, found := r.firstLoss(i.DataDir)
	if at := slices.IndexFunc(r.findings, func(f finding.Finding) bool { return leavesDrained(f) && f.Cluster != i.Name }); at >= 0 {
		f = r.findings[at]
		found = true
	}
	if !found || r.readyServer(i) == nil {
		return ""
	}
	return fmt.Sprintf("%s has to be seen to first, as it is not back in full", f.Cluster)
}
