// Package managers is the list of failover managers, and finds those of a cluster.
package managers

import (
	"cmp"
	"context"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/failover"
	"github.com/pghuge/pghuge/internal/failover/efm"
	"github.com/pghuge/pghuge/internal/failover/pgpool"
	"github.com/pghuge/pghuge/internal/failover/repmgr"
)

// all is every failover manager. Of those that give a name, the first counts.
var all = []failover.Manager{
	repmgr.Manager{},
	efm.Manager{},
	pgpool.Manager{},
}

// Detect is nil for a cluster that is stopped, or that no manager watches.
func Detect(ctx context.Context, s failover.Search, c *cluster.Cluster) *cluster.Failover {
	if c.Server == nil {
		return nil
	}
	var named cluster.Failover
	var inFront *cluster.PgpoolRisk
	for _, manager := range all {
		found := manager.Detect(ctx, s, c)
		inFront = cmp.Or(inFront, found.Pgpool)
		if named.Name == "" {
			named = found
		}
	}
	named.Pgpool = inFront
	if named == (cluster.Failover{}) {
		return nil
	}
	return &named
}
