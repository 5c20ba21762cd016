package observe

import (
	"context"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/authchange"
	"github.com/pghuge/pghuge/internal/postgres/programs"
)

// authTasks compare the rules for logins, the program and the libraries of the next start with the running server's.
func (s survey) authTasks(ctx context.Context, c *cluster.Cluster) []func() {
	if !s.chosen(c) || !s.look.Activity && !s.look.Changes {
		return nil
	}
	return []func(){
		func() { c.Changes.Auth = authchange.Find(ctx, s.Host, c) },
		func() { c.Changes.Programs = programs.Find(ctx, s.Host, c) },
	}
}
