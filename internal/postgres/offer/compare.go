package offer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// Comparison is what a server does not give of all that is due.
type Comparison struct {
	Lost []cluster.Loss
	// Awaited may still come, or could not be looked at.
	Awaited []cluster.Loss
	// Untried counts the databases that there was no time for.
	Untried int
}

// patience is how long after a start a service may take. A standby or a subscriber tries again every
// wal_retrieve_retry_interval, and is taken to have this server's.
func patience(c *cluster.Cluster, kind cluster.ServiceKind) time.Duration {
	switch kind {
	case cluster.DatabaseService:
		return 0
	case cluster.LoginService, cluster.TLSService, cluster.ArchiverService, cluster.ArchivingService, cluster.WorkerService:
		return 5 * time.Second
	}
	retry := c.Config.Milliseconds("wal_retrieve_retry_interval", 5*time.Second)
	return 20*time.Second + 2*retry + min(applyDelay(c), cluster.ShortDelay)
}

// undecidedFor is how long a first file in the archiver's hands is watched for a failure.
const undecidedFor = time.Second

// comparer holds a server to a note.
type comparer struct {
	host  machine.Host
	noted cluster.Noted
	// budget is for the logins to databases, and limit bounds every patience.
	budget, limit time.Duration
	// replayed is the standby's position at the last look, and moved is for how long it had run when that last changed.
	replayed string
	moved    time.Duration
}

// Compare looks once, at a ready server that has run for some time. What accepts names is not asked for.
func Compare(ctx context.Context, h machine.Host, c *cluster.Cluster, noted cluster.Noted, accepts func(string) bool) Comparison {
	due := dueOf(c, noted, accepts)
	if len(due) == 0 {
		return Comparison{}
	}
	m := comparer{host: h, noted: noted, budget: checkBudget, limit: time.Hour}
	result, _ := m.once(ctx, c, due, time.Since(c.Server.Started))
	return m.conclude(ctx, c, result)
}

// Await looks at a server until all is back, or has had its time since the server was ready.
func Await(
	ctx context.Context, t control.Control, c *cluster.Cluster, noted cluster.Noted, accepts func(string) bool, ready time.Time,
) (all Comparison) {
	due := dueOf(c, noted, accepts)
	if len(due) == 0 {
		return all
	}
	m := comparer{host: t.Host, noted: noted, budget: proofBudget, limit: t.Timeout}
	for {
		result, soon := m.once(ctx, c, due, time.Since(ready))
		all.Lost = append(all.Lost, result.Lost...)
		all.Untried += result.Untried
		for _, loss := range result.Awaited {
			if ctx.Err() != nil || !slices.Contains(soon, loss.Service) {
				all.Awaited = append(all.Awaited, loss)
			}
		}
		if len(soon) == 0 || ctx.Err() != nil {
			break
		}
		due = soon
		t.Waiting("waiting for " + due[0].String())
		time.Sleep(min(20*time.Millisecond+time.Since(ready)/10, 500*time.Millisecond))
	}
	return m.conclude(context.WithoutCancel(ctx), c, all)
}

// conclude gives the losses their reasons. What was lost before stays lost until it is seen.
func (m *comparer) conclude(ctx context.Context, c *cluster.Cluster, result Comparison) Comparison {
	explain(ctx, m.host, c, result.Lost)
	awaited := result.Awaited
	result.Awaited = nil
	for _, loss := range awaited {
		if at := slices.IndexFunc(m.noted.Lost, func(l cluster.Loss) bool { return l.Service == loss.Service }); at >= 0 {
			result.Lost = append(result.Lost, m.noted.Lost[at])
		} else {
			result.Awaited = append(result.Awaited, loss)
		}
	}
	return result
}

// once judges a server that has been ready for age. soon has what is worth another look.
func (m *comparer) once(
	ctx context.Context, c *cluster.Cluster, due []cluster.Service, age time.Duration,
) (result Comparison, soon []cluster.Service) {
	l, untried := m.lookFor(ctx, c, due)
	result.Untried = untried
	if position := l.replayPosition(); position != m.replayed {
		if m.replayed != "" {
			m.moved = age
		}
		m.replayed = position
	}
	shutOut := l.of(cluster.Service{Kind: cluster.LoginService}).status == denied
	for _, service := range due {
		s := l.of(service)
		loss := cluster.Loss{Service: service, Why: s.why}
		allowed := patience(c, service.Kind)
		if service.Kind == cluster.ReceiverService {
			allowed += m.moved // a standby that replays is slow, and not stuck
		}
		if s.status == unseen {
			allowed = patience(c, cluster.LoginService)
			loss.Why = cmp.Or(s.why, l.said.why())
		}
		hasTime := age < min(allowed, m.limit)
		overdue := s.status == absent && !hasTime
		replaysFirst := service.Kind == cluster.ReceiverService && age < m.noted.ReplayTime
		switch {
		case s.status == given || s.status == retired:
		case s.status == undecided:
			if age < undecidedFor {
				soon = append(soon, service)
			}
		case ctx.Err() != nil:
			result.Awaited = append(result.Awaited, cluster.Loss{Service: service, Why: context.Cause(ctx).Error()})
		case replaysFirst:
			loss.Why = "it first replays the WAL that it has"
			result.Awaited = append(result.Awaited, loss)
		case s.status == gone || s.status == denied || overdue:
			result.Lost = append(result.Lost, loss)
		default:
			result.Awaited = append(result.Awaited, loss)
			waitsInVain := s.status == unseen && shutOut
			if hasTime && !waitsInVain {
				soon = append(soon, service)
			}
		}
	}
	return result, soon
}

// lookFor looks no further than due asks for.
func (m *comparer) lookFor(ctx context.Context, c *cluster.Cluster, due []cluster.Service) (l *look, untried int) {
	wanted := map[cluster.Service]bool{}
	kinds := map[cluster.ServiceKind]bool{}
	for _, service := range due {
		wanted[service] = true
		kinds[service.Kind] = true
	}
	l = m.logIn(ctx, c)
	if kinds[cluster.AddressService] || kinds[cluster.SocketService] || kinds[cluster.TLSService] {
		l.seeListeners(ctx)
	}
	if kinds[cluster.DatabaseService] {
		untried = l.seeDatabases(ctx, func(name string) bool {
			return wanted[cluster.Service{Kind: cluster.DatabaseService, Name: name}]
		}, m.budget)
	}
	return l, untried
}

// logIn goes by the noted route, or else by the first socket: a change that was accepted may have moved the sockets.
func (m *comparer) logIn(ctx context.Context, c *cluster.Cluster) *look {
	routed := *c
	routed.Route = m.noted.Route
	l := lookAt(ctx, m.host, &routed, m.noted.NoLogin)
	if !sql.IsDenied(l.said.loginErr) || m.noted.NoLogin || routed.Route.Socket == "" {
		return l
	}
	routed.Route.Socket = ""
	if moved := lookAt(ctx, m.host, &routed, false); moved.said.loginErr == nil {
		return moved
	}
	return l
}

// replayPosition changes while a standby replays.
func (l *look) replayPosition() string {
	if server, known := l.said.server(); known {
		return server.replayed
	}
	at := slices.IndexFunc(l.children, func(c postmaster.Child) bool { return c.Is("startup recovering") })
	if at < 0 {
		return ""
	}
	return l.children[at].Title
}
