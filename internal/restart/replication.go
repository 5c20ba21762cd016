package restart

import (
	"context"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres/offer"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/standby"
)

// shortenReplay gives a standby a recent restartpoint. Without one its restart is only longer.
func (s *sequence) shortenReplay(ctx context.Context) {
	c := s.current()
	if c == nil || !c.Replication.Receives {
		return
	}
	policy := s.Request.Options.Policy
	given := cluster.Route{User: policy.LoginUser, Database: policy.LoginDatabase}
	if err := standby.AdvanceRestartpoint(s.untilInterrupted(ctx), s.control, c, s.Planned.Clusters, given); err != nil {
		s.log.Info("no checkpoint on the primary, so the start has more to replay", "cluster", s.instance.Name, "error", err)
	}
}

// commitPath is what commits go on waiting for once a restarted server is ready. The zero value is nothing.
type commitPath struct {
	// primary has synchronous standbys. It is the server itself, or the one on this host from which that streams.
	primary *offer.Commits
	// elsewhere says that the server streams from one that cannot be asked, whose commits may wait for it.
	elsewhere bool
}

// noteCommitPath leaves out commits that wait already: that is not the restart's doing.
func (s *sequence) noteCommitPath(ctx context.Context) commitPath {
	c := s.current()
	if c == nil || s.step.Method == cluster.Switchover {
		return commitPath{}
	}
	if c.Replication.Receives {
		delayed := c.Config.Milliseconds("recovery_min_apply_delay", 0) > 0
		if c = standby.Upstream(ctx, s.host, c, s.Planned.Clusters); c == nil {
			return commitPath{elsewhere: !delayed}
		}
	}
	if c.Replication.Standby || c.Config.Value("synchronous_standby_names", "") == "" {
		return commitPath{}
	}
	primary := &offer.Commits{Host: s.host, Instance: c.Instance}
	if primary.Wait(ctx) {
		return commitPath{}
	}
	return commitPath{primary: primary}
}

// commitPatience is for how long commits are still watched after the proof, which has waited for the standbys.
const commitPatience = 10 * time.Second

// rejoin follows replication from the moment at which a restarted server is ready. It runs beside the release of the
// clients and the rest of the start, and delays neither.
type rejoin struct {
	*sequence
	outage *openOutage
	// proved ends with the proof, and watching when commits are no longer waited for.
	proved, watching      context.Context
	endProof, endWatching context.CancelFunc
	once                  sync.Once
	group                 sync.WaitGroup

	// committed is when commits stopped waiting, and unwoken has a finding for each standby that was left to wait.
	committed time.Time
	mutex     sync.Mutex
	unwoken   finding.List
}

func (s *sequence) newRejoin(ctx context.Context, o *openOutage) *rejoin {
	r := &rejoin{sequence: s, outage: o}
	r.watching, r.endWatching = context.WithCancel(s.untilInterrupted(ctx))
	r.proved, r.endProof = context.WithCancel(ctx)
	return r
}

// begin wakes the standbys of this host, and watches for the first moment at which a client can commit.
func (r *rejoin) begin(ctx context.Context) {
	r.once.Do(func() {
		r.group.Go(r.watchCommits)
		own := r.Planned.Cluster(r.instance.DataDir)
		for _, c := range r.Planned.Clusters {
			isCopy := own != nil && c != own && c.Replication.SystemID == own.Replication.SystemID
			if isCopy && c.Replication.Standby {
				r.group.Go(func() { r.wake(ctx, c.Instance) })
			}
		}
	})
}

// wake looks again and again, since a WAL receiver that is there now may be about to be refused.
func (r *rejoin) wake(ctx context.Context, i cluster.Instance) {
	const shortest, longest = 50 * time.Millisecond, 2 * time.Second
	for pause := shortest; ; pause = min(2*pause, longest) {
		if err := standby.Wake(ctx, r.host, i); err != nil {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			r.unwoken.Note(finding.Standby, i.Name, "", "it was not woken after the restart of %s, and may have waited for "+
				"its wal_retrieve_retry_interval: %v", r.instance.Name, err)
			return
		}
		select {
		case <-r.proved.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (r *rejoin) watchCommits() {
	switch path := r.outage.commitPath; {
	case path.primary != nil:
		r.awaitQuietly(r.watching, r.step.Timeout, func() bool { return !path.primary.Wait(r.watching) })
		r.committed = time.Now()
	case path.elsewhere:
		if r.awaitQuietly(r.proved, r.step.Timeout, r.receives) {
			r.committed = time.Now()
		}
	}
}

func (r *rejoin) receives() bool {
	server := postmaster.Find(r.host, r.instance)
	return server != nil && postmaster.WALReceiver(r.host, server) != 0
}

// finish adds the wait of commits to the outage's cost. After a failure it waits for nothing.
func (r *rejoin) finish(failed bool) {
	r.endProof()
	defer r.endWatching()
	if failed {
		r.endWatching()
	}
	defer time.AfterFunc(commitPatience, r.endWatching).Stop()
	r.group.Wait()
	r.findings = append(r.findings, r.unwoken.Sorted()...)
	if cost := r.outage.cost; cost != nil && cost.OutageSeconds != nil {
		r.outage.waits.lastUntil(r.committed)
		r.outage.fillInWait()
	}
}
