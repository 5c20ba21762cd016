package observe

import (
	"context"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/login"
)

// findLogins gives a route to each server whose activity is to be read.
func (h Observer) findLogins(ctx context.Context, clusters []*cluster.Cluster, s survey) {
	given := cluster.Route{User: s.options.Policy.LoginUser, Database: s.options.Policy.LoginDatabase}
	var tasks []func()
	for _, c := range clusters {
		if s.chosen(c) || c.Replication.Standby {
			tasks = append(tasks, func() { c.Route = login.Find(ctx, h.Host, c, given) })
		}
	}
	inParallel(tasks)
}
