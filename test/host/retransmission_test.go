package host

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/test/rig"
)

func TestTheOutageLastsUntilAHeldClientSendsItsSYNAgain(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "listen_addresses = '127.0.0.1'").Start()
	run, resume := stopsSlowly(t, c, forced(c, "--yes")...)
	result := request(t, func(ctx context.Context) (*pgconn.PgConn, error) {
		return rig.Connect(ctx, "127.0.0.1", c.Port, "postgres")
	})
	rig.Await(t, "it waits, or the hold is over", func() bool { return waitingIn(t, "", c.Port) == 1 || !isHolding(t) })
	resume()
	cost := run.Report().Want(0, "applied").Restarts[0]
	<-result
	rig.Equal(t, "the outage including a retransmission", cost.OutageSeconds >= 1, true)
	rig.Equal(t, "the clients held in PgBouncer", cost.ClientsHeld, 0)
	t.Logf("the outage is %.2f s", cost.OutageSeconds)
}
