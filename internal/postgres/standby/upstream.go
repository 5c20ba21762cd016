package standby

import (
	"context"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

// Upstream is the server among a host's clusters from which a standby streams. It is nil if that is elsewhere, or
// cannot be seen. Having the same data is not enough: a restored copy has that too.
func Upstream(ctx context.Context, h machine.Host, c *cluster.Cluster, all []*cluster.Cluster) *cluster.Cluster {
	copies := slices.DeleteFunc(slices.Clone(all), func(other *cluster.Cluster) bool {
		return other.DataDir == c.DataDir || other.Replication.SystemID != c.Replication.SystemID
	})
	if len(copies) == 0 || !c.Replication.Receives {
		return nil
	}
	rows, err := h.Login(ctx, c.Instance, c.Server).Query(ctx, "select sender_host, sender_port from pg_stat_wal_receiver")
	if err != nil || len(rows) != 1 {
		return nil
	}
	sockets := proc.ReadSockets(h.Root)
	for _, other := range copies {
		now := postmaster.Snapshot(h, other.Instance)
		if now.Server == nil {
			continue
		}
		listeners, err := sockets.ListenersOf(proc.Of(h.Root, now.Server.PID))
		if err == nil && listeners.ReachedBy(ctx, h.Files(c.Instance), rows[0][0], rows[0][1]) {
			return now
		}
	}
	return nil
}

// localPrimary follows a cascade to its top. It is nil if the cascade leaves the host.
func localPrimary(ctx context.Context, h machine.Host, c *cluster.Cluster, all []*cluster.Cluster) *cluster.Cluster {
	for range all {
		c = Upstream(ctx, h, c, all)
		if c == nil || !c.Replication.Standby {
			return c
		}
	}
	return nil
}
