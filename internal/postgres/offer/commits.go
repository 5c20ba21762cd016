package offer

import (
	"context"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// Commits follows whether a primary's commits have the synchronous standbys that they wait for.
type Commits struct {
	machine.Host
	Instance cluster.Instance
	// denied is kept, so that the server logs one failed login and not one for each look.
	denied bool
}

// Wait reports whether a commit would wait now. It goes by the processes' titles where SQL does not show that.
func (m *Commits) Wait(ctx context.Context) bool {
	c := postmaster.Snapshot(m.Host, m.Instance)
	if c.Server == nil {
		return true
	}
	l := &look{seen: map[cluster.Service]sighting{}}
	if !m.denied {
		l.said = ask(ctx, m.Login(ctx, c.Instance, c.Server), serverQuery, senderQuery)
		m.denied = sql.IsDenied(l.said.loginErr)
	}
	l.seeCommits()
	if s := l.of(cluster.Service{Kind: cluster.CommitService}); s.status != unseen {
		return s.status == absent
	}

	level := c.Config.Enum("synchronous_commit", "on")
	needs := standbysNeeded(c.Config.Value("synchronous_standby_names", ""), level != "off" && level != "local")
	for _, child := range postmaster.Children(m.Host, c.Server.PID) {
		if senderInTitle.MatchString(child.Title) {
			needs--
		}
	}
	return needs > 0
}
