package bench

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/test/rig"
)

// longestWait is the longest that a client went without a commit while disturb ran. The client commits every 5 ms,
// on the first of the clusters and after each error on the next.
func longestWait(b *testing.B, disturb func(), clusters ...*rig.Cluster) []time.Duration {
	try := -1
	load := rig.Workload{
		Clients: 1, Think: 5 * time.Millisecond,
		Next: func(*rand.Rand) string { return "update heartbeat set beats = beats + 1" },
		Connect: func(ctx context.Context, _ int) (*pgconn.PgConn, error) {
			try++
			return rig.Connect(ctx, "/run/postgresql", clusters[try%len(clusters)].Port, "postgres")
		},
	}.Start(b)
	disturb()
	load.AwaitCommits()
	return []time.Duration{load.Stop().LongestWait}
}
