package restart

import (
	"context"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

const (
	// leaderPatience is for how long after the old leader has gone its clients wait for a new one.
	leaderPatience = 30 * time.Second
	// replicaPatience is for how long PgBouncer then waits for the old leader, to which some of its entries may still lead.
	replicaPatience = 5 * time.Second
)

// releaseAtNewLeader lets the clients in, from another goroutine, once a leader takes writes. The old one's being ready
// says nothing of that: it comes back as a replica. end waits for the release, unless the switchover has failed, and
// reports whether there was one.
func (s *sequence) releaseAtNewLeader(ctx context.Context, o *openOutage, driver control.Switcher) (end func(failed bool) bool) {
	ctx, cancel := context.WithCancel(ctx)
	takesWrites := driver.WatchLeader(s.control, o.old)
	released := false
	var group sync.WaitGroup
	group.Go(func() {
		found := s.awaitLeader(ctx, o, takesWrites)
		if ctx.Err() != nil {
			return
		}
		if !found {
			o.met.Warn(finding.ClientsNotHeld, s.instance.Name, "See `patronictl list`, and the log of the candidate's Patroni.",
				"no leader was seen to take writes within %s of the switchover, so its clients were released without one",
				min(leaderPatience, s.step.Timeout))
		}
		s.admit(ctx, o)
		if o.Pooler.Open() {
			s.awaitQuietly(ctx, replicaPatience, func() bool { return s.readyServer(s.instance).Succeeds(o.old) })
		}
		s.resume(ctx, o, nil)
		released = true
	})
	return func(failed bool) bool {
		defer cancel()
		if failed {
			cancel()
		}
		group.Wait()
		return released
	}
}

// awaitLeader also looks during the old leader's shutdown, which Patroni does not wait out if only the archiver is left.
func (s *sequence) awaitLeader(ctx context.Context, o *openOutage, takesWrites func(context.Context) bool) (found bool) {
	s.awaitQuietly(ctx, s.step.Timeout, func() bool {
		server := postmaster.Find(s.host, s.instance)
		if server == nil || server.Succeeds(o.old) {
			return true
		}
		found = !server.Ready() && takesWrites(ctx)
		return found
	})
	return found || s.awaitQuietly(ctx, leaderPatience, func() bool { return takesWrites(ctx) })
}

// awaitQuietly waits for a condition beside the sequence, and so prints no progress. It reports whether that came true.
func (s *sequence) awaitQuietly(ctx context.Context, patience time.Duration, done func() bool) bool {
	const closest, furthest = 20 * time.Millisecond, 200 * time.Millisecond
	began := time.Now()
	for !done() {
		waited := time.Since(began)
		if waited > min(patience, s.step.Timeout) {
			return false
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(min(closest+waited/20, furthest)):
		}
	}
	return true
}
