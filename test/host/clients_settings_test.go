package host

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/test/rig"
)

// neverAgain makes a pool that waits for server_login_retry wait for longer than any test.
const neverAgain = "server_login_retry = 3600"

// otherServer is an entry for another server, to which nothing connects.
const otherServer = "other = host=/nowhere"

// preparedHold is all that a restart does in PgBouncer before the pause.
func preparedHold(t *testing.T, c *rig.Cluster, p *rig.PgBouncer) *pgbouncer.Hold {
	t.Helper()
	search := pgbouncer.Search{PIDs: []int{p.Process.Pid}, Postmaster: c.PID(), Databases: []string{"postgres"}}
	hold, unreachable := search.Open(t.Context())
	t.Cleanup(hold.Close)
	rig.Equal(t, "what cannot be held", fmt.Sprint(unreachable), "[]")
	hold.Prepare(t.Context(), time.Hour)
	return hold
}

// pausePgBouncer pauses a PgBouncer, and returns what resumes it. That must leave all its settings as they were.
func pausePgBouncer(t *testing.T, c *rig.Cluster, p *rig.PgBouncer) (resume func()) {
	t.Helper()
	settings := p.Settings()
	hold := preparedHold(t, c, p)
	_, errs := hold.Pause(t.Context(), time.Hour)
	rig.Equal(t, "the errors of the pause", fmt.Sprint(errs), "[]")
	return func() {
		t.Helper()
		_, errs := hold.Resume(t.Context())
		rig.Equal(t, "the errors of the resume", fmt.Sprint(errs), "[]")
		rig.Equal(t, "the settings", p.Settings(), settings)
	}
}

func awaitPooledWaiting(t *testing.T, p *rig.PgBouncer, clients int) {
	t.Helper()
	rig.Await(t, fmt.Sprint(clients, " clients wait"), func() bool { return p.Count("cl_waiting") == clients })
}

// awaitHeldFor returns once a client has been held for some seconds. PgBouncer looks after its pools three times in each.
func awaitHeldFor(t *testing.T, p *rig.PgBouncer, seconds int) {
	t.Helper()
	rig.Await(t, "a client has been held for long", func() bool { return p.Count("maxwait") >= seconds })
}

func TestNoPoolWaitsForServerLoginRetry(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t).Start()
	c.SQL("create role newcomer login; create role looked_up login password '" + rig.Secret + "'")
	shop := c.Entry("shop")
	fallback := fmt.Sprint("* = host=/run/postgresql port=", c.Port, " auth_user=postgres")
	for _, test := range []struct {
		name      string
		databases []string
		setting   string
		// failsLogins says that the pause cannot keep the pool of shop from trying to log in.
		failsLogins bool
	}{
		{"min_pool_size", []string{shop, fallback}, "min_pool_size = 2", false},
		{"min_pool_size beside another server", []string{shop, fallback, otherServer}, "min_pool_size = 2", false},
		{"a database's min_pool_size", []string{shop + " min_pool_size=2", fallback}, "", false},
		{"a database's min_pool_size beside another server", []string{shop + " min_pool_size=2", fallback, otherServer}, "", true},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := rig.StartPgBouncer(t, "nobody", test.databases, neverAgain, "auth_type = scram-sha-256", test.setting)
			p.AddUsers("newcomer")
			idle := p.Session("shop", "select")
			rig.Await(t, "the pool is full", func() bool { return p.Count("sv_idle")+p.Count("sv_used") >= 2 })

			resume := pausePgBouncer(t, c, p)
			c.Restart()
			clients := []func() error{
				p.Send("postgres", "shop", "select"), p.Send("newcomer", "shop", "select"),
				p.Send("newcomer", "postgres", "select"), p.Send("looked_up", "postgres", "select"),
			}
			awaitPooledWaiting(t, p, len(clients))
			awaitHeldFor(t, p, 1)
			resume()
			if !test.failsLogins {
				rig.Equal(t, "the logins that the pause has ended", endedLogins(t, p, "shop/postgres"), 0)
			}
			for _, result := range clients {
				rig.Must(t, result())
			}
			rig.Must(t, idle.Exec(t.Context(), "select").Close())
		})
	}

	t.Run("a login under way", func(t *testing.T) {
		p := rig.StartPgBouncer(t, "nobody", []string{shop + " connect_query='select pg_advisory_xact_lock(1)'"}, neverAgain)
		locker, err := rig.Connect(t.Context(), "/run/postgresql", c.Port, "postgres")
		rig.Must(t, err)
		rig.Must(t, locker.Exec(t.Context(), "select pg_advisory_lock(1)").Close())
		result := p.Send("postgres", "shop", "select")
		rig.Await(t, "the login is under way", func() bool { return p.Count("sv_login") == 1 })
		resume := pausePgBouncer(t, c, p)
		c.Restart()
		_ = locker.Close(t.Context())
		resume()
		rig.Must(t, result())
	})
}

// endedLogins counts a pool's server connections that were opened after the pause and closed by it.
func endedLogins(t *testing.T, p *rig.PgBouncer, pool string) (count int) {
	_, log, _ := strings.Cut(rig.Read(t, p.Dir+"/log"), "PAUSE 'shop'")
	log, _, _ = strings.Cut(log, "RESUME")
	for line := range strings.Lines(log) {
		if strings.Contains(line, pool+"@") && strings.Contains(line, "new connection to server") {
			count++
		}
	}
	return count
}

func TestNoLimitOfPgBouncersEndsAHeldClient(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t).Start()
	c.SQL("create role newcomer login")
	neighbour := rig.NewCluster(t).Start()
	p := rig.StartPgBouncer(t, "nobody", []string{c.Entry("shop"), neighbour.Entry("other")}, neverAgain,
		"query_wait_timeout = 3", "query_timeout = 3", "client_login_timeout = 3", "max_client_conn = 2")
	p.AddUsers("newcomer")
	rig.Must(t, p.Send("postgres", "shop", "select")())

	resume := pausePgBouncer(t, c, p)
	clients := []func() error{p.Send("newcomer", "shop", "select")}
	awaitPooledWaiting(t, p, 1)
	for range 3 {
		clients = append(clients, p.Send("postgres", "shop", "select pg_sleep(0.4)"))
	}
	awaitPooledWaiting(t, p, len(clients))
	rig.Must(t, p.Send("postgres", "other", "select")())
	awaitHeldFor(t, p, 4)
	resume()
	for _, result := range clients {
		rig.Must(t, result())
	}
}

func TestOnlyWhatCanEndIsWaitedForInPgBouncer(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t).Start()
	c.SQL("create role reports login")
	databases := []string{c.Entry("shop"), c.Entry("legacy") + " pool_mode=session", c.Entry("forced") + " user=reports pool_mode=session"}
	p := rig.StartPgBouncer(t, "nobody", databases, "[users]", "reports = pool_mode=session")
	p.AddUsers("reports")
	p.Session("legacy", "set application_name = 'old app'")
	p.Session("forced", "set application_name = 'cron'")
	p.Session("shop", "select")
	p.Session("shop", "select")
	report, err := pgconn.Connect(t.Context(),
		fmt.Sprintf("host=%s port=%d user=reports dbname=shop application_name=report", p.Dir, p.Port))
	rig.Must(t, err)
	defer func() { _ = report.Close(t.Context()) }()
	rig.Must(t, report.Exec(t.Context(), "select").Close())

	_, text, _ := rig.Text(t, "plan", "--pgdata", c.DataDir)
	wantText(t, text, `waiting in PgBouncer: 2 unnamed from [local]`+"\n",
		`cut off, in session mode: 1 "cron" from [local], 1 "old app" from [local], 1 "report" from [local]`+"\n", "clients-cut")

	t.Log("an hour's drain does not wait for sessions, and their pools' new clients are held")
	resume := pausePgBouncer(t, c, p)
	result := p.Send("postgres", "legacy", "select")
	awaitPooledWaiting(t, p, 1)
	c.Restart()
	resume()
	rig.Must(t, result())

	t.Log("a statement has its drain before anyone is held")
	result = p.Send("postgres", "shop", "select pg_sleep(0.5)")
	rig.Await(t, "the statement runs, or has run", func() bool {
		return c.SQL("select count(*) from pg_stat_activity where query = 'select pg_sleep(0.5)'") != "0"
	})
	hold := preparedHold(t, c, p)
	hold.AwaitStatements(t.Context(), time.Hour, func() {})
	rig.Equal(t, "the statements that still run", c.SQL("select count(*) from pg_stat_activity where wait_event = 'PgSleep'"), "0")
	rig.Must(t, result())
}

// The file is not reloaded, since only the newest PgBouncers take such an entry.
func TestAHoldFitsTheTimeoutOfAUserOrTheRestartStaysPending(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t).Start()
	p := rig.StartPgBouncer(t, "nobody", []string{c.Entry("shop")})
	config := rig.Read(t, p.Dir+"/pgbouncer.ini")
	rig.Write(t, p.Dir+"/pgbouncer.ini", config+"[users]\npostgres = query_wait_timeout=1\n")
	rig.Pghuge(t, "plan", "--pgdata", c.DataDir).
		WantFinding("warning", "restart-owed", `query_wait_timeout of "postgres"`, "is 1s", "move it to [pgbouncer]")

	rig.Write(t, p.Dir+"/pgbouncer.ini", config+"[users]\npostgres = query_wait_timeout=2\n")
	open := p.Session("shop", "begin; select")
	hold := preparedHold(t, c, p)
	rig.Equal(t, "the whole being paused though no login can come", hold.Pauses()[0].Whole, false)
	stillOpen, _ := hold.Pause(t.Context(), time.Hour)
	rig.Equal(t, "the open transactions, and the drain being cut short", fmt.Sprint(stillOpen, hold.CutShort()), "1 true")
	hold.Resume(t.Context())
	rig.Must(t, open.Exec(t.Context(), "commit").Close())
}

func TestAnApplyFitsPgBouncerAsItIsConfigured(t *testing.T) {
	c := running(t)
	c.SQL("create table orders (n int); create role newcomer login")
	databases := []string{c.Entry("shop"), c.Entry("legacy") + " pool_mode=session"}
	p := rig.StartPgBouncer(t, "nobody", databases, neverAgain, "min_pool_size = 3", "query_wait_timeout = 30")
	p.AddUsers("newcomer")
	settings := p.Settings()
	load := writers(t, p, "shop")
	p.Session("legacy", "select")
	longRead := p.Send("postgres", "shop", "select pg_sleep(3600)")
	rig.Await(t, "the read runs", func() bool {
		return c.SQL("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "1"
	})
	rig.Policy(t, "[pgbouncer]\ndrain_timeout = \"1s\"")

	run, resume := stopsSlowly(t, c, "apply", "--yes")
	newcomer := p.Send("newcomer", "shop", "select")
	awaitPooledWaiting(t, p, 3)
	resume()
	run.Report().Want(0, "applied").WantFinding("warning", "drain-timeout", "1 of its connections")
	rig.Must(t, newcomer())
	rig.Equal(t, "the long read having been cut", longRead() != nil, true)
	load.AwaitCommits()
	rig.Equal(t, "the settings", p.Settings(), settings)

	t.Log("the run and its watchdog are killed, and the next run has only the record")
	run, resume = stopsSlowly(t, c, "rollback", "--yes")
	rig.KillWatchdogs(t)
	run.Kill()
	resume()
	rig.Equal(t, "the settings being changed", p.Settings() != settings, true)
	rollback(t).Want(0, "applied")
	load.AwaitCommits()
	rig.Must(t, load.Stop().FirstError)
	rig.Equal(t, "the settings", p.Settings(), settings)
	wantNothingHeld(t, p)
}
