package offer

import (
	"context"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// The time for logins to databases: before a stop, after a start, and in a check.
const (
	noteBudget  = 4 * time.Second
	proofBudget = 5 * time.Second
	checkBudget = 200 * time.Millisecond
)

// Note is what a server gives, with what else the same look has found.
type Note struct {
	cluster.Noted
	Followers []cluster.Follower
	// Behind has the standbys that are left out, since they have stopped reading, or will not ask for WAL until they
	// have replayed what they have.
	Behind []cluster.Service
	// Untried counts the databases that there was no time for.
	Untried int
}

// Take notes what a ready server gives.
func Take(ctx context.Context, h machine.Host, c *cluster.Cluster) Note {
	l := lookAt(ctx, h, c, false)
	l.seeListeners(ctx)
	note := Note{Followers: followers(l.said), Behind: l.behind(ctx)}
	note.Untried = l.seeDatabases(ctx, func(string) bool { return true }, noteBudget)
	note.Noted = cluster.Noted{
		DataDir: c.DataDir, SystemID: c.Replication.SystemID, Route: c.Route, NoLogin: sql.IsDenied(l.said.loginErr),
		Standby: c.Replication.Standby, PID: c.Server.PID, Started: c.Server.Started.UTC(),
	}
	_, sendersVisible := l.said.senders()
	note.Services = slices.DeleteFunc(l.given(), func(s cluster.Service) bool {
		isStandIn := s.Kind == cluster.SenderService && sendersVisible
		return isStandIn || slices.Contains(note.Behind, s)
	})
	if slices.Contains(note.Services, cluster.Service{Kind: cluster.ReceiverService}) {
		note.ReplayTime = replayTime(replayOf(c, ask(ctx, l.login, backlogQuery)))
	}
	return note
}

// comeAndGo are the kinds that may end at any time, with no restart.
var comeAndGo = []cluster.ServiceKind{
	cluster.StandbyService, cluster.SubscriberService, cluster.SubscriptionService, cluster.SlotService, cluster.WorkerService,
}

// Still leaves out of some services those that have gone away since they were noted.
func Still(ctx context.Context, h machine.Host, c *cluster.Cluster, services []cluster.Service) []cluster.Service {
	mayHaveGone := func(s cluster.Service) bool { return slices.Contains(comeAndGo, s.Kind) }
	if c.Server == nil || !slices.ContainsFunc(services, mayHaveGone) {
		return services
	}
	l := lookAt(ctx, h, c, false)
	return slices.DeleteFunc(slices.Clone(services), func(s cluster.Service) bool {
		return mayHaveGone(s) && l.of(s).status != given && l.of(s).status != unseen
	})
}

// replayTime is 0 for a standby that can be waited for. A backlog is taken to be replayed at a slow disk's pace.
func replayTime(r cluster.Replay) time.Duration {
	const bytesPerSecond = 5 << 20
	if !r.Late() {
		return 0
	}
	return r.Delay + time.Duration(r.Backlog/bytesPerSecond)*time.Second + time.Minute
}

// keepsUp reports whether a standby has since replayed what it had, and has taken some of what was on its way.
func (s sender) keepsUp(then sender) bool {
	takesWAL := s.flushed >= then.sent || s.flushed > then.flushed
	return s.pid == then.pid && takesWAL && s.replayed >= then.flushed
}

// behind finds the standbys that do not keep up for a moment. One that does says so at once.
func (l *look) behind(ctx context.Context) (behind []cluster.Service) {
	all, _ := l.said.senders()
	all = slices.DeleteFunc(all, func(s sender) bool {
		kind, lasts := s.kind()
		return kind != cluster.StandbyService || !lasts
	})
	lagging := slices.DeleteFunc(slices.Clone(all), func(s sender) bool { return s.keepsUp(s) })
	for deadline := time.Now().Add(time.Second); len(lagging) > 0 && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
		now, _ := ask(ctx, l.login, senderQuery).senders()
		lagging = slices.DeleteFunc(lagging, func(then sender) bool {
			return slices.ContainsFunc(now, func(s sender) bool { return s.keepsUp(then) })
		})
	}
	// Of the standbys that share a name only the count is known, so the last numbers go.
	count := map[string]int{}
	for _, s := range all {
		count[s.application]++
	}
	for _, s := range lagging {
		behind = append(behind, cluster.Service{Kind: cluster.StandbyService, Name: numbered(s.application, count[s.application])})
		count[s.application]--
	}
	return behind
}
