package offer

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/test/rig"
)

func TestMain(m *testing.M) {
	rig.Main(m, "TestEveryStatementRunsOnEveryVersion", "TestOnlyAnAcceptedChangeExcusesWhatItTakesAway")
}

// A statement that fails leaves its kind out of the note, and nothing else would show that.
func TestEveryStatementRunsOnEveryVersion(t *testing.T) {
	rig.Real(t)
	statements := []string{
		serverQuery, databaseQuery, senderQuery, slotQuery, subscriptionQuery, workerQuery, receiverQuery, backlogQuery,
		listenQuery, preloadQuery,
	}
	for _, major := range []int{12, 13, rig.DebianMajor(t), 17, 18, 19} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			c := rig.NewClusterOf(t, major).Start()
			c.SQL("select pg_create_physical_replication_slot('kept', true)")
			login := sql.Login{Files: safefile.Root{}, User: "postgres", Socket: "/run/postgresql", Port: c.Port, Version: major}
			said := ask(t.Context(), login, statements...)
			rig.Must(t, said.loginErr)
			for statement, result := range said.results {
				if result.Err != nil {
					t.Errorf("%s: %v", statement, result.Err)
				}
			}
			databases, _ := said.databases()
			rig.Equal(t, "the databases that take logins", len(databases), 2)
			server, _ := said.server()
			rig.Equal(t, "the free connections", server.freeConnections > spareConnections, true)
			slots, _ := said.rows(slotQuery)
			rig.Equal(t, "the slot", fmt.Sprint(slots[0][:2]), "[kept given]")
		})
	}
}
