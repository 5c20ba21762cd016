package sessions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/hold/connections"
	"github.com/pghuge/pghuge/internal/postgres/activity"
	"github.com/pghuge/pghuge/plan"
)

// A held client sends its SYN again after a second, and then not for another one or two.
// These leave the rest of that second to the restart.
const (
	leastPatience = 300 * time.Millisecond
	leastStay     = 250 * time.Millisecond
)

// longestDrain leaves the restart a part of the longest hold. After that, a client that was ended would be back.
const longestDrain = connections.Bound - 1500*time.Millisecond

// crowd is the number of sessions from which the unused ones are left to the stop. Few of them would be cut inside
// a transaction, and the exits of thousands would take the CPUs from those that are at work.
const crowd = 100

// limits bound a drain.
type limits struct {
	// patience is how long a transaction is waited for.
	patience time.Duration
	// stay is how long a new session gets to leave by itself. It may be for one request, which an end would fail.
	stay time.Duration
}

// limitsFor goes by how long the clients' transactions take, and by how long a question takes, which shows a slow host.
func limitsFor(usual, question, drainTime time.Duration) (l limits) {
	drainTime = min(drainTime, longestDrain)
	l.patience = min(max(leastPatience, 2*usual, 4*question), drainTime)
	l.stay = min(max(leastStay, 4*question), drainTime-l.patience)
	return l
}

func (l limits) total() time.Duration { return l.stay + l.patience }

// state is what a session was last seen doing. The zero value has not been seen.
type state int

const (
	idle state = iota + 1
	inTransaction
	// left is a session that has ended by itself, and ended one that the drain has.
	left
	ended
)

// session is a client in a drain.
type session struct {
	activity.Client
	state state
	// mayEnd says that its client's next connection would wait. Any other would be back at once, and be cut again.
	mayEnd bool
	// It is left alone until from, and waited for until until. Both count from the beginning of the drain.
	from, until time.Duration
}

func (s *session) isOver() bool { return s.state == left || s.state == ended }

// sensor sees the state of sessions.
type sensor interface {
	// sweep notes the state of each, and ends those that are idle and due. It may be called again at once.
	sweep(ctx context.Context, sessions []*session, due func(*session) bool) error
	close()
}

// drain waits for each session to be between two transactions.
type drain struct {
	hold.Target
	limits   limits
	sessions []*session
	// unused are left to the stop.
	unused []*session
}

func (d *drain) admit(clients []activity.Client, reach connections.Reach) {
	slices.SortFunc(clients, func(a, b activity.Client) int { return cmp.Compare(a.Unchanged, b.Unchanged) })
	for i, c := range clients {
		if i >= crowd && c.Transaction == "" && c.Unchanged > recently {
			d.unused = append(d.unused, &session{Client: c, state: idle})
			continue
		}
		isHeld := reach.Holds(c.Port)
		s := &session{Client: c, mayEnd: isHeld && c.Listed && !c.IsTool()}
		if isHeld && c.Connected < 2*d.limits.stay {
			s.from = d.limits.stay
		}
		// A transaction that has lasted for long is likely to last, and has had the drain time if it was open earlier.
		lingers := c.InTransaction > max(d.limits.patience, time.Second)
		if !lingers {
			s.until = s.from + d.limits.patience
		}
		d.sessions = append(d.sessions, s)
	}
}

func (d *drain) wouldEndAny() bool {
	return slices.ContainsFunc(d.sessions, func(s *session) bool { return s.mayEnd })
}

func (d *drain) endNone() {
	for _, s := range d.sessions {
		s.mayEnd = false
	}
}

func (d *drain) run(ctx context.Context) {
	d.Waiting("waiting for the transactions of direct sessions to end")
	eyes := d.sensor(ctx)
	defer eyes.close()
	promptly(func() { d.watch(ctx, eyes) })
}

func (d *drain) watch(ctx context.Context, eyes sensor) {
	began := time.Now()
	var elapsed time.Duration
	due := func(s *session) bool { return s.mayEnd && elapsed >= s.from }
	awaited := func(s *session) bool {
		staysOn := s.state != idle || s.mayEnd || elapsed < s.from
		return !s.isOver() && staysOn && elapsed < s.until
	}
	// A session that is no longer waited for is still ended, if it comes to be idle while others are.
	for watched := slices.Clone(d.sessions); slices.ContainsFunc(watched, awaited) && ctx.Err() == nil; {
		if eyes.sweep(ctx, watched, due) != nil {
			return
		}
		elapsed = time.Since(began)
		watched = slices.DeleteFunc(watched, func(s *session) bool { return s.isOver() || !s.mayEnd && !awaited(s) })
	}
	remaining := slices.DeleteFunc(slices.Clone(d.sessions), (*session).isOver)
	_ = eyes.sweep(ctx, remaining, func(s *session) bool { return due(s) && ctx.Err() == nil }) // else the last states stand
}

func (d *drain) sensor(ctx context.Context) sensor {
	inBackup := func(int) bool { return false }
	if d.wouldEndAny() {
		inBackup = activity.BackupTest(d.Host, d.Server.PID)
	}
	if slices.ContainsFunc(d.sessions, func(s *session) bool { return s.Listed && !s.Titled }) {
		return &views{login: d.Login(ctx, d.Instance, d.Server), inBackup: inBackup}
	}
	return newTitles(d.Root, inBackup)
}

// cost lists the sessions that were ended or that the stop will end, and counts the former.
func (d *drain) cost() (cut []plan.Sessions, endedCount int) {
	for _, s := range slices.Concat(d.sessions, d.unused) {
		entry := plan.Sessions{ApplicationName: s.Application, Address: s.Address, Count: 1}
		switch s.state {
		case left:
			continue
		case ended:
			endedCount++
		case inTransaction:
			entry.InTransaction = 1
		}
		cut = append(cut, entry)
	}
	return plan.Tally(cut), endedCount
}
