package host

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestThousandsOfDatabasesAreHeldAndResumedHoweverARunEnds(t *testing.T) {
	c := running(t)
	c.SQL("create table orders (n int)")
	var entries []string
	for i := range 3000 {
		entries = append(entries, c.Entry(fmt.Sprintf("tenant_%04d", i)))
	}
	first := rig.StartPgBouncer(t, "nobody", entries)
	second := rig.StartPgBouncer(t, "postgres", entries[:300])
	loads := []*rig.Load{writers(t, first, "tenant_0000", "tenant_1500", "tenant_2999"), writers(t, second, "tenant_0299")}

	run, resume := stopsSlowly(t, c, "apply", "--yes")
	rig.Equal(t, "the first one's pauses", len(strings.Fields(first.Paused())), 3000)
	rig.Equal(t, "the second one's pauses", len(strings.Fields(second.Paused())), 300)
	resume()
	report := run.Report().Want(0, "applied").WantHas("clients-not-held", false)
	rig.Equal(t, "the clients held", report.Restarts[0].ClientsHeld, 8)
	wantNothingHeld(t, first)
	wantNothingHeld(t, second)

	t.Log("the run and its watchdog are killed, and the next run has only the record")
	run, resume = stopsSlowly(t, c, "rollback", "--yes")
	rig.KillWatchdogs(t)
	run.Kill()
	resume()
	wantCheck(t, 2).WantFinding("blocker", "clients-paused", "2990 more")
	rollback(t).Want(0, "applied")
	wantNothingHeld(t, first)
	wantNothingHeld(t, second)
	commits := wantUnnoticed(t, first, loads[0]) + wantUnnoticed(t, second, loads[1])
	rig.Equal(t, "the rows", c.SQL("select count(*) from orders"), fmt.Sprint(commits))
}
