package observe

import (
	"context"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/activity"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

// Busy is one cluster with what it is in the middle of. It is quick enough to ask for every second.
func (h Observer) Busy(ctx context.Context, i cluster.Instance) *cluster.Cluster {
	c := postmaster.Snapshot(h.Host, i)
	c.Activity = activity.Read(ctx, h.Host, c)
	return c
}
