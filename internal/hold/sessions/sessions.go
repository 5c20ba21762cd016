// Package sessions lets the open transactions of direct sessions end before a stop.
//
// outwait.go waits for the slower transactions while every client is still served. drain.go comes once new connections
// are held, and ends each session between two transactions. It sees them through titles.go, or else views.go.
package sessions

import (
	"context"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/hold/connections"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/postgres/activity"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/plan"
)

// Sessions is the drain of one outage. It leaves nothing to release, so it has no record.
type Sessions struct {
	// census is nil unless there is to be a drain.
	census *activity.Census
	// earlier is the server from before the gate, and processes are its own. Both are nil if it had no direct session then.
	processes map[int]bool
	earlier   *cluster.Cluster
	// usual is how long the clients' transactions have been seen to take.
	usual time.Duration

	// cut is all that the stop costs, and ended counts the sessions that have not waited for it.
	cut   []plan.Sessions
	ended int
}

// Stage implements hold.Hold.
func (*Sessions) Stage() hold.Stage { return hold.AroundOutage }

// Prepare implements hold.Hold.
func (s *Sessions) Prepare(ctx context.Context, t hold.Target) error {
	if t.Options.DrainSessions == 0 {
		return nil
	}
	all, _ := proc.List(t.Root) // the pause of PgBouncer reports that
	s.census = &activity.Census{Host: t.Host, Postmaster: t.Server.PID, PgBouncers: all[pgbouncer.ProcessName]}
	if !s.mayHaveClients(t) {
		return nil
	}
	login := t.Login(ctx, t.Instance, t.Server)
	if len(activity.Direct(s.census.Take(ctx, login))) == 0 {
		return nil
	}
	s.processes = map[int]bool{}
	for _, pid := range proc.Of(t.Root, t.Server.PID).Children() {
		s.processes[pid] = true
	}
	s.earlier = postmaster.Snapshot(t.Host, t.Instance)
	s.earlier.Activity = activity.Read(ctx, t.Host, s.earlier)
	if isAtWork(s.earlier) {
		return nil
	}
	began := time.Now()
	s.usual = outwait(ctx, t, func() []activity.Client { return s.census.Take(ctx, login) })
	if time.Since(began) > time.Second {
		_ = t.Checkpoint(ctx) // buffers have become dirty meanwhile; if it fails, the shutdown writes them
	}
	return nil
}

// Engage implements hold.Hold.
func (s *Sessions) Engage(ctx context.Context, t hold.Target) error {
	if s.census == nil {
		return nil
	}
	if !s.mayHaveClients(t) {
		return nil
	}
	began := time.Now()
	clients := activity.Direct(s.census.Take(ctx, t.Login(ctx, t.Instance, t.Server)))
	if len(clients) == 0 {
		return nil
	}
	d := drain{Target: t, limits: limitsFor(s.usual, time.Since(began), t.Options.DrainSessions)}
	d.admit(clients, connections.ReachOf(t))
	if d.wouldEndAny() && s.stopMayBeAbandoned(ctx, t, clients, d.limits) {
		d.endNone()
	}
	d.run(ctx)
	s.cut, s.ended = d.cost()
	return nil
}

// mayHaveClients takes no login, and reads the title of no session that is known not to be direct.
func (s *Sessions) mayHaveClients(t hold.Target) bool {
	return slices.ContainsFunc(proc.Of(t.Root, t.Server.PID).Children(), func(pid int) bool {
		return !s.census.IsIndirect(pid) && postmaster.Child{PID: pid, Title: proc.Of(t.Root, pid).Title()}.IsSession()
	})
}

// stopMayBeAbandoned looks for what the last look will, which comes too late for a session that has been ended.
// Work that was there before the gate is work that the gate was told to pass.
func (s *Sessions) stopMayBeAbandoned(ctx context.Context, t hold.Target, clients []activity.Client, l limits) bool {
	now := postmaster.Snapshot(t.Host, t.Instance)
	switch {
	case now.Server == nil || now.Server.PID != t.Server.PID:
		return true
	case s.earlier != nil && !slices.Equal(s.earlier.Config.Settings, now.Config.Settings):
		return true
	case s.earlier != nil && isAtWork(s.earlier):
		return false
	case slices.ContainsFunc(clients, func(c activity.Client) bool { return c.BecomesLongWork(l.total()) }):
		return true
	}
	// A login and its questions keep the held clients waiting, so they take a sign.
	hasNewClient := slices.ContainsFunc(clients, func(c activity.Client) bool { return !s.processes[c.PID] })
	if !hasNewClient && !activity.MayHaveBegun(t.Host, now, proc.Of(t.Root, t.Server.PID).Children()) {
		return false
	}
	now.Activity = activity.Read(ctx, t.Host, now)
	return now.Activity.NoLogin != nil || isAtWork(now)
}

func isAtWork(c *cluster.Cluster) bool {
	return slices.ContainsFunc(c.Activity.Busy, cluster.Work.IsWaitedFor)
}

// Release implements hold.Hold.
func (s *Sessions) Release(_ context.Context, t hold.Target) hold.Stats {
	stats := hold.Stats{Cut: s.cut}
	if s.ended > 0 && t.Server != nil && t.Server.PID == s.census.Postmaster {
		t.Add(finding.Warning, finding.ClientsCut, "",
			"pghuge ended %s between two transactions, for a stop that did not follow", plural.Of(s.ended, "session"))
	}
	s.Discard()
	return stats
}

// Discard implements hold.Hold.
func (s *Sessions) Discard() { *s = Sessions{} }

// Open implements hold.Hold.
func (*Sessions) Open() bool { return false }

// Unreleased implements hold.Hold.
func (*Sessions) Unreleased(string) finding.List { return nil }
