// Package login finds a socket, a role and a database with which pghuge can log in to a server, from the server's own files.
package login

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// mostTries bounds the failed logins that one search adds to the server's log.
const mostTries = 24

// template is the one database that every server has. A session in it holds up CREATE DATABASE, so it comes last.
const template = "template1"

// slowFailure is how long a failed login may take for the search to go on. A server that hangs would hang for all.
const slowFailure = 2 * time.Second

// Find returns the best route, which is the first that sees every session. What given sets is not searched for.
// The result leaves out what is as usual, and so is zero for a stock server.
func Find(ctx context.Context, h machine.Host, c *cluster.Cluster, given cluster.Route) cluster.Route {
	if c.Server == nil || c.Closed || !c.Server.Ready() {
		return given
	}
	all := candidates(ctx, h, c, given)
	if len(all) == 0 {
		return given
	}
	s := search{host: h, cluster: c, tries: mostTries}
	best := s.best(ctx, all)
	switch {
	case best.outcome == denied && given.User == "":
		// The denial that is shown should be of a role that exists.
		best.route.User = cmp.Or(bootstrapSuperuser(h.Files(c.Instance), c.DataDir), best.route.User)
	case best.route.Database == template && given.Database == "":
		best.route = s.leaveTemplate(ctx, best)
	}
	return s.unusual(best.route)
}

// outcome is how a login went. Greater is better.
type outcome int

const (
	denied outcome = iota
	// failed may pass, as a connection limit may. The gate then waits, as it would on any login.
	failed
	seesSomeSessions
	seesAllSessions
)

type attempt struct {
	route   cluster.Route
	outcome outcome
	// databases are a few that are for use.
	databases []string
}

type search struct {
	host    machine.Host
	cluster *cluster.Cluster
	tries   int
}

func (s *search) best(ctx context.Context, routes []cluster.Route) attempt {
	best := attempt{route: routes[0]}
	loggedIn := map[string]bool{}
	for _, route := range routes {
		if loggedIn[route.User] {
			continue // it would see no more by another way
		}
		began := time.Now()
		a := s.try(ctx, route)
		loggedIn[route.User] = a.outcome > failed
		if a.outcome > best.outcome {
			best = a
		}
		hangs := a.outcome == failed && time.Since(began) > slowFailure
		if hangs || a.outcome == seesAllSessions {
			break
		}
	}
	return best
}

const query = `
select 'sees', pg_has_role('pg_read_all_stats', 'usage')::text
union all (select 'database', datname from pg_database where datallowconn and not datistemplate order by oid limit 5)`

func (s *search) try(ctx context.Context, route cluster.Route) attempt {
	if s.tries == 0 {
		return attempt{route: route}
	}
	s.tries--
	instance := s.cluster.Instance
	instance.Route = route
	rows, err := s.host.Login(ctx, instance, s.cluster.Server).Query(ctx, query)
	a := attempt{route: route, outcome: seesSomeSessions, databases: slices.Concat(rows.Of("database")...)}
	switch {
	case sql.IsDenied(err):
		a.outcome = denied
	case err != nil:
		a.outcome = failed
	case slices.Contains(slices.Concat(rows.Of("sees")...), "true"):
		a.outcome = seesAllSessions
	}
	return a
}

func (s *search) leaveTemplate(ctx context.Context, found attempt) cluster.Route {
	s.tries += len(found.databases)
	for _, name := range found.databases {
		other := found.route
		other.Database = name
		if s.try(ctx, other).outcome == found.outcome {
			return other
		}
	}
	return found.route
}

func (s *search) unusual(route cluster.Route) cluster.Route {
	if route.Socket == s.cluster.Server.Socket {
		route.Socket = ""
	}
	if route.User == s.cluster.Owner.Name {
		route.User = ""
	}
	if route.Database == sql.DefaultDatabase {
		route.Database = ""
	}
	return route
}
