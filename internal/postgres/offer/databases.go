package offer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/redact"
)

// The SQLSTATE codes and classes of a login's failure that say nothing against the database.
const (
	tooManyConnections   = "53300"
	authorizationClass   = "28"
	interventionClass    = "57"
	lockNotAvailable     = "55P03"
	databaseLoginTimeout = 3 * time.Second
)

const (
	// spareConnections is how many free connections it takes for pghuge to use a second one.
	spareConnections = 20
	// mostDenials bounds the logins that pg_hba.conf turns away, each of which the server logs.
	mostDenials = 24
)

// tryDatabase logs in and out. The name is "" for pghuge's own database.
func (l *look) tryDatabase(ctx context.Context, name string) sighting {
	if l.login.StandIn != nil || l.login.Refusal != nil {
		return sighting{status: unseen}
	}
	ctx, cancel := context.WithTimeout(ctx, databaseLoginTimeout)
	defer cancel()
	conn, err := l.login.Connect(ctx, name, map[string]string{"lock_timeout": "1s"})
	if err == nil {
		_ = conn.Close(ctx)
		return sighting{status: given}
	}
	why := redact.Line(err.Error())
	refusal, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case ctx.Err() != nil:
		return sighting{unseen, why}
	case !answered:
		return sighting{absent, why}
	case refusal.Code == tooManyConnections || refusal.Code == lockNotAvailable:
		return sighting{unseen, why}
	case strings.HasPrefix(refusal.Code, interventionClass):
		return sighting{unseen, why}
	case strings.HasPrefix(refusal.Code, authorizationClass):
		return sighting{denied, why}
	}
	return sighting{absent, redact.Line(strings.TrimSpace(err.Error() + " " + refusal.Detail))}
}

// seeDatabases logs in to the databases that wanted picks: to one of each kind, and then to the rest for as long as
// the budget lasts. It returns how many it has left out. Those are taken to be like the one of their kind.
func (l *look) seeDatabases(ctx context.Context, wanted func(name string) bool, budget time.Duration) (untried int) {
	all, known := l.said.databases()
	if !known {
		return 0
	}
	l.others[cluster.DatabaseService] = sighting{status: retired}
	all = slices.DeleteFunc(all, func(d database) bool { return !wanted(d.name) })
	firsts, rest := oneOfEachKind(all)
	queue := slices.Concat(firsts, rest)
	found := make([]sighting, len(queue))

	server, _ := l.said.server()
	sessions := 1
	if server.freeConnections > spareConnections {
		sessions = 2
	}
	deadline := time.Now().Add(budget)
	var mutex sync.Mutex
	var next, denials int
	// take accounts for the last login, and picks the next.
	take := func(last sighting) (i int, more bool) {
		mutex.Lock()
		defer mutex.Unlock()
		if last.status == denied {
			denials++
		}
		mayGoOn := time.Now().Before(deadline) && denials < mostDenials && server.freeConnections > 0
		outOfTime := next >= len(firsts) && !mayGoOn
		if next == len(queue) || ctx.Err() != nil || outOfTime {
			return 0, false
		}
		next++
		return next - 1, true
	}
	var group sync.WaitGroup
	for range sessions {
		group.Go(func() {
			for i, more := take(sighting{}); more; i, more = take(found[i]) {
				found[i] = l.tryDatabase(ctx, queue[i].name)
			}
		})
	}
	group.Wait()

	ofKind := map[databaseKind]sighting{}
	for i, d := range queue {
		if i < len(firsts) {
			ofKind[d.kind] = found[i]
		}
		if i >= next {
			found[i] = presume(ofKind[d.kind])
		}
		l.see(cluster.DatabaseService, d.name, found[i])
	}
	return len(queue) - next
}

// presume is what stands for a database that was not tried, given the one of its kind that was.
func presume(tried sighting) sighting {
	if tried.status == unseen {
		return tried
	}
	return sighting{status: retired}
}

func oneOfEachKind(all []database) (firsts, rest []database) {
	met := map[databaseKind]bool{}
	for _, d := range all {
		if met[d.kind] {
			rest = append(rest, d)
		} else {
			firsts = append(firsts, d)
		}
		met[d.kind] = true
	}
	return firsts, rest
}
