package host

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/test/rig"
)

// backingUp starts a server with a backup that only an SQL login can see. finish asserts that it was not ruined.
func backingUp(t *testing.T, settings ...string) (c *rig.Cluster, session *sqlSession, finish func()) {
	c = running(t, append(settings, "fsync = off")...)
	start, stop := backupCalls(rig.DebianMajor(t))
	session = connect(t, c, start)
	return c, session, func() {
		t.Helper()
		rig.Equal(t, "a label from the backup", strings.Contains(session.run(stop), "START WAL LOCATION"), true)
	}
}

func TestAGateThatCanNoLongerLookGoesOnWaiting(t *testing.T) {
	reload := func(t *testing.T, c *rig.Cluster, line string) {
		c.Write("postgresql.auto.conf", line+"\n")
		rig.Must(t, c.Run("pg_ctl", "reload"))
	}
	const pollsOfTheGate = 2500 * time.Millisecond
	for name, blind := range map[string]func(t *testing.T, c *rig.Cluster){
		"the connection slots are full": func(t *testing.T, c *rig.Cluster) {
			var fillers []*pgconn.PgConn
			rig.Await(t, "the other four slots are taken", func() bool {
				if conn, err := rig.Connect(t.Context(), "/run/postgresql", c.Port, "postgres"); err == nil {
					fillers = append(fillers, conn)
				}
				return len(fillers) == 4
			})
			time.Sleep(pollsOfTheGate)
			for _, conn := range fillers {
				rig.Must(t, conn.Close(t.Context()))
			}
		},
		"a login is slow": func(t *testing.T, c *rig.Cluster) {
			reload(t, c, "pre_auth_delay = 7")
			time.Sleep(11 * time.Second)
			reload(t, c, "")
		},
		"logins are rejected": func(t *testing.T, c *rig.Cluster) {
			withoutLogin(t, c, func() { time.Sleep(pollsOfTheGate) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, _, finish := backingUp(t, "max_connections = 5", "superuser_reserved_connections = 0")
			wantRestarted := restarted(t, c)
			whenProgressSays(t, "waiting: a session has started a backup", func() {
				blind(t, c)
				finish()
			}, forced(c)...).Want(0, "applied")
			wantRestarted()
		})
	}
}

func TestALoginThatFailsFromTheStartIsNoLicenceToRestart(t *testing.T) {
	c, session, finish := backingUp(t, "max_connections = 2", "superuser_reserved_connections = 0")
	rig.Policy(t, "[restart]\ntimeout = \"1s\"")
	filler := connect(t, c, "select")
	apply(t, "--detailed-exitcode").Want(3, "applied").WantFinding("warning", "restart-owed", "too many clients")
	filler.end()

	t.Log("pghuge is not let in at all")
	withoutLogin(t, c, func() {
		apply(t, "--detailed-exitcode").Want(3, "unchanged").
			WantFinding("warning", "restart-owed", "1 client session", "pg_hba.conf")
		finish()
		session.end()
		rig.Await(t, "the session has ended", func() bool { return rig.Sh(t, `pgrep -f '^postgres: .*\[local\]' || true`) == "" })
		apply(t, "--detailed-exitcode").Want(0, "applied")
	})
	c.WantHuge(true)
}

func TestAServerThatItsOperatorStopsWhilePghugeWaitsStaysStopped(t *testing.T) {
	for _, command := range []string{"apply", "rollback"} {
		t.Run(command, func(t *testing.T) {
			c := running(t, "fsync = off")
			if command == "rollback" {
				apply(t).Want(0, "applied")
			}
			start, _ := backupCalls(rig.DebianMajor(t))
			connect(t, c, start)
			whileWaiting(t, command, "a session has started a backup", func() { c.Stop("fast") }).Want(0, "applied").
				WantFinding("warning", "server-gone", "stays stopped")
			rig.Equal(t, "the postmaster", c.PID(), 0)
			rig.Pghuge(t, command, "--yes").WantSuccess()
			rig.Equal(t, "the postmaster after another run", c.PID(), 0)
		})
	}
}

func TestALaterRunStartsNoServerThatPghugeHasNotStopped(t *testing.T) {
	kill := func(t *testing.T, run *rig.Run) {
		rig.KillWatchdogs(t)
		run.Kill()
	}
	for name, breakOff := range map[string]func(t *testing.T, c *rig.Cluster){
		"killed while it waited": func(t *testing.T, c *rig.Cluster) {
			start, _ := backupCalls(rig.DebianMajor(t))
			connect(t, c, start)
			kill(t, runUntilProgressSays(t, "waiting: ", "apply"))
		},
		"killed while it held the clients": func(t *testing.T, _ *rig.Cluster) {
			rig.Policy(t, "[restart]\nbefore = ['sleep', '60']")
			kill(t, runUntilProgressSays(t, "restart.before", "apply"))
		},
		"killed in the outage, and the operator has started it since": func(t *testing.T, c *rig.Cluster) {
			run, resume := stopsSlowly(t, c, "apply", "--yes")
			kill(t, run)
			resume()
			rig.Await(t, "it is down", func() bool { return rig.Sh(t, "pgrep -x postgres || true") == "" })
			c.Start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := running(t, "fsync = off")
			breakOff(t, c)
			c.Stop("fast")
			for _, command := range []string{"apply", "rollback"} {
				rig.Pghuge(t, command, "--yes").WantSuccess().WantHas("left-stopped", false)
				rig.Equal(t, "the postmaster after the "+command, c.PID(), 0)
			}
		})
	}
}
