package host

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/test/rig"
)

func onOldestAndNewest(t *testing.T, test func(t *testing.T, major int)) {
	for _, major := range []int{12, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rig.Real(t)
			test(t, major)
		})
	}
}

// pooled starts a server behind a PgBouncer of another user's, which calls its database shop.
func pooled(t *testing.T, major int) (*rig.Cluster, *rig.PgBouncer) {
	c := rig.NewClusterOf(t, major).Start()
	c.SQL("create table orders (n int)")
	return c, rig.StartPgBouncer(t, "nobody", []string{c.Entry("shop")})
}

// sending has clients send a statement to each of the databases of a PgBouncer.
func sending(t *testing.T, statement string, p *rig.PgBouncer, databases ...string) *rig.Load {
	return rig.Workload{
		Clients: 2 * len(databases), Think: 2 * time.Millisecond, Next: func(*rand.Rand) string { return statement },
		Connect: func(ctx context.Context, client int) (*pgconn.PgConn, error) {
			return rig.Connect(ctx, p.Dir, p.Port, databases[client%len(databases)])
		},
	}.Start(t)
}

func writers(t *testing.T, p *rig.PgBouncer, databases ...string) *rig.Load {
	return sending(t, "insert into orders values (1)", p, databases...)
}

// wantUnnoticed ends the clients once they are served, and returns their commits. None may have had an error.
func wantUnnoticed(t *testing.T, p *rig.PgBouncer, load *rig.Load) (commits int) {
	t.Helper()
	load.AwaitCommits()
	seen := load.Stop()
	rig.Must(t, seen.FirstError)
	// After such a failure PgBouncer would have waited for server_login_retry.
	log := rig.Read(t, p.Dir+"/log")
	if strings.Contains(log, "connect failed") || strings.Contains(log, "server conn crashed") {
		t.Fatalf("PgBouncer has noticed:\n%s", log)
	}
	return seen.Commits
}

func wantNothingHeld(t *testing.T, p *rig.PgBouncer) {
	t.Helper()
	rig.Equal(t, "the paused databases", p.Paused(), "")
	_, err := os.Stat("/var/lib/pghuge/debts.json")
	rig.Equal(t, "the debts being paid", os.IsNotExist(err), true)
}

func TestWritersBehindPgBouncerSeeNoErrorInAnApplyOrARollback(t *testing.T) {
	onOldestAndNewest(t, func(t *testing.T, major int) {
		c, p := pooled(t, major)
		load := writers(t, p, "shop")
		_, text, _ := rig.Text(t, "plan")
		wantText(t, text, fmt.Sprintf("holds the clients of: shop in PgBouncer (pid %d)", p.Process.Pid), "up to 16MB")
		rig.Equal(t, "a dry run's pause", strings.Contains(rig.Read(t, p.Dir+"/log"), "command issued"), false)

		report := apply(t).Want(0, "applied")
		wantNoSecret(t, report)
		cost := report.Restarts[0]
		rig.Equal(t, "the cluster and the clients held", fmt.Sprint(cost.Cluster, cost.ClientsHeld), fmt.Sprint(c.DataDir, 2))
		rig.Equal(t, "an outage having been measured", cost.OutageSeconds > 0, true)
		rig.Equal(t, "the cost in the history", rig.Pghuge(t, "history").Runs[0].Restarts[0], cost)
		c.WantHuge(true)
		load.AwaitCommits()

		code, text, _ := rig.Text(t, "rollback", "--yes")
		rig.Equal(t, "the rollback's exit code", code, 0)
		wantText(t, text, "away for ", "2 clients held in PgBouncer", "cached blocks re-warmed")
		c.WantHuge(false)
		commits := wantUnnoticed(t, p, load)
		rig.Equal(t, "the rows", c.SQL("select count(*) from orders"), fmt.Sprint(commits))
		wantNothingHeld(t, p)

		rig.Policy(t, "[pgbouncer]\nhold = false\n[restart]\nprewarm = false")
		pauses := strings.Count(rig.Read(t, p.Dir+"/log"), "PAUSE")
		rig.Equal(t, "the blocks noted", apply(t).Want(0, "applied").Restarts[0].BlocksNoted, 0)
		rig.Equal(t, "the pauses", strings.Count(rig.Read(t, p.Dir+"/log"), "PAUSE"), pauses)
	})
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

func TestAPauseThatDoesNotCompleteIsBounded(t *testing.T) {
	onOldestAndNewest(t, func(t *testing.T, major int) {
		c, p := pooled(t, major)
		open, load := p.Session("shop", "begin; select count(*) from orders"), writers(t, p, "shop")
		rig.Policy(t, "[pgbouncer]\ndrain_timeout = \"300ms\"")
		wantRestarted := restarted(t, c)
		forceRestart(t, c).Want(0, "applied").WantFinding("warning", "drain-timeout", "300ms", "1 of its connections", "an error")
		wantRestarted()
		rig.Equal(t, "the open transaction having failed", open.Exec(t.Context(), "commit").Close() != nil, true)
		load.AwaitCommits()
		rig.Must(t, load.Stop().FirstError)
		wantNothingHeld(t, p)
	})
}

func TestOnlyThisServersDatabasesAreHeldAndOtherPeoplesPausesStay(t *testing.T) {
	onOldestAndNewest(t, func(t *testing.T, major int) {
		c := rig.NewClusterOf(t, major, "listen_addresses = '0.0.0.0'").Start()
		other := rig.NewClusterOf(t, major, "listen_addresses = '127.0.0.1'").Start()
		c.SQL("create database idle")
		const odd = `we"ird; RESUME`
		c.SQL(`create database "we""ird; RESUME"`)
		databases := []string{
			c.Entry("shop"), c.Entry("theirs"), other.Entry("elsewhere"),
			fmt.Sprintf("named = host=localhost port=%d dbname=postgres", c.Port),
			fmt.Sprintf("linked = host=/var/run/postgresql port=%d dbname=postgres", c.Port),
			fmt.Sprintf("neighbour = host=127.0.0.1 port=%d dbname=postgres", other.Port),
			// Nothing connects to it. Its address is one that is reserved for documentation.
			fmt.Sprintf("remote = host=192.0.2.1 port=%d", c.Port),
			fmt.Sprintf("* = host=127.0.0.1 port=%d", c.Port),
		}
		_, port, _ := strings.Cut(rig.FreeAddress(t), ":")
		shared := []string{"listen_addr = 127.0.0.1", "listen_port = " + port, "so_reuseport = 1"}
		first := rig.StartPgBouncer(t, "postgres", databases, shared...)
		second := rig.StartPgBouncer(t, "postgres", databases, shared...)
		first.Admin("PAUSE theirs")
		names := []string{"shop", "named", "linked", odd, "elsewhere", "neighbour"}
		loads := []*rig.Load{sending(t, "select", first, names...), sending(t, "select", second, names...)}

		run, resume := stopsSlowly(t, c, forced(c, "--yes")...)
		// PgBouncer lists a database of the fallback entry that has no client only for a moment after it was named.
		wantPaused := func(p *rig.PgBouncer, want string) {
			t.Helper()
			for tries := 0; p.Paused() != want; tries++ {
				rig.Equal(t, "giving up on the pauses "+p.Paused(), tries < 20, true)
				p.Admin("RECONNECT idle")
				p.Admin("RECONNECT postgres")
			}
		}
		wantPaused(first, "idle linked named postgres shop theirs "+odd)
		wantPaused(second, "idle linked named postgres shop theirs "+odd)
		loads[0].AwaitCommits() // those of the other server
		resume()
		run.Report().Want(0, "applied").WantHas("clients-not-held", false)
		wantUnnoticed(t, first, loads[0])
		wantUnnoticed(t, second, loads[1])
		first.Session("idle", "select")
		rig.Equal(t, "the operator's pause", first.Paused(), "theirs")
		wantNothingHeld(t, second)
	})
}

// stopsSlowly returns once a run has told the server to stop, which it does not do until resume is called.
func stopsSlowly(t *testing.T, c *rig.Cluster, args ...string) (run *rig.Run, resume func()) {
	resume, run = c.HangStop(), rig.Command(t, nil, args...)
	rig.Must(t, run.Start())
	rig.Await(t, "the server is stopping", func() bool {
		return strings.Contains(rig.Read(t, c.DataDir+"/postmaster.pid"), "stopping")
	})
	return run, resume
}

func TestAPgBouncerThatCannotBeReachedIsAFinding(t *testing.T) {
	c, p := pooled(t, rig.DebianMajor(t))
	_, port, _ := strings.Cut(rig.FreeAddress(t), ":")
	rig.StartPgBouncer(t, "nobody", []string{c.Entry("shop")}, "unix_socket_dir =", "listen_addr = 127.0.0.1",
		"listen_port = "+port)
	load := writers(t, p, "shop")
	apply(t).Want(0, "applied").WantFinding("warning", "clients-not-held", "no Unix socket", "restart.before")
	wantUnnoticed(t, p, load)

	t.Log("it hangs while it has our pause")
	run, resume := stopsSlowly(t, c, "rollback", "--yes")
	rig.Must(t, p.Process.Signal(syscall.SIGSTOP))
	resume()
	run.Report().Want(4, "needs_attention").WantError("clients-paused", "shop")
	rig.Must(t, p.Process.Signal(syscall.SIGCONT))
	wantCheck(t, 2).WantFinding("blocker", "clients-paused", "shop").
		Fix("clients-paused").Says("`pghuge rollback` does that first")
	wantWayOut(t, rollback(t).Want(0, "unchanged"), c)
	wantNothingHeld(t, p)
}

func TestClientsAreReleasedHoweverARunEnds(t *testing.T) {
	onOldestAndNewest(t, func(t *testing.T, major int) {
		c, p := pooled(t, major)
		load, calls := writers(t, p, "shop"), "/var/lib/postgresql/calls"
		// commands logs each call, and has restart.before do something more.
		commands := func(before string) {
			rig.Write(t, calls, "")
			rig.Policy(t, fmt.Sprintf("[restart]\nbefore = ['sh', '-c', 'echo before >>%s; %s']\n"+
				"after = ['sh', '-c', 'echo after $PGHUGE_READY >>%[1]s']", calls, before))
		}
		released := func(wantCalls string) {
			t.Helper()
			rig.Await(t, "no watchdog is left", func() bool { return rig.Watchdogs(t) == nil })
			wantNothingHeld(t, p)
			rig.Equal(t, "the calls", strings.Join(strings.Fields(rig.Read(t, calls)), " "), wantCalls)
			load.AwaitCommits()
		}

		t.Log("the start fails")
		commands("echo 0 | tee /proc/sys/vm/nr_hugepages /proc/sys/vm/nr_overcommit_hugepages")
		rig.Equal(t, "the outages", len(apply(t).Want(1, "undone").Restarts), 1)
		released("before after true")

		t.Log("Ctrl-C")
		commands("")
		run, resume := stopsSlowly(t, c, "apply", "--yes")
		rig.Must(t, run.Process.Signal(syscall.SIGINT))
		resume()
		run.Report().Want(1, "undone")
		released("before after true before after true")

		t.Log("SIGKILL while the server is down")
		commands("")
		run, resume = stopsSlowly(t, c, "apply", "--yes")
		p.AwaitWaiting()
		run.Kill()
		resume()
		released("before after true")
		c.WantHuge(true)

		t.Log("SIGKILL while the pause waits for a transaction")
		commands("")
		pid, open := c.PID(), p.Session("shop", "begin; select")
		run = rig.Command(t, nil, "rollback", "--yes")
		rig.Must(t, run.Start())
		p.AwaitWaiting()
		run.Kill()
		released("before after true")
		rig.Must(t, open.Exec(t.Context(), "commit").Close())
		rig.Equal(t, "the postmaster", c.PID(), pid)

		t.Log("the watchdog is killed too")
		commands("")
		run, resume = stopsSlowly(t, c, "rollback", "--yes")
		rig.KillWatchdogs(t)
		run.Kill()
		resume()
		wantCheck(t, 2).WantFinding("blocker", "clients-paused", "shop")
		rollback(t).Want(0, "applied")
		released("before after true")
		c.WantHuge(false)
		commits := wantUnnoticed(t, p, load)
		rig.Equal(t, "the rows", c.SQL("select count(*) from orders"), fmt.Sprint(commits))
	})
}

func TestClientsAreReleasedWhenTheServerIsReadyAndNotWhenItsLauncherIsDone(t *testing.T) {
	rig.Real(t)
	major := fmt.Sprint(rig.DebianMajor(t))
	rig.Sh(t, `LC_ALL=C pg_createcluster "$1" main --port 5999 -o shared_buffers=16MB -o listen_addresses= --start -- --no-sync`, major)
	t.Cleanup(func() { rig.Sh(t, `pg_ctlcluster "$1" main stop -m immediate`, major) })
	p := rig.StartPgBouncer(t, "postgres", []string{"shop = host=/run/postgresql port=5999 dbname=postgres"})
	load := sending(t, "select", p, "shop")
	const gate = "/var/lib/postgresql/gate"
	rig.Write(t, "/run/pg_ctlcluster", `#!/bin/sh
		/usr/bin/pg_ctlcluster "$@" || exit
		touch `+gate+`; while [ -e `+gate+` ]; do sleep 0.1; done`)
	rig.Sh(t, "mount -t tmpfs programs /usr/local/sbin; install /run/pg_ctlcluster /usr/local/sbin")
	t.Cleanup(func() { rig.Sh(t, "umount /usr/local/sbin") })

	run := rig.Command(t, nil, "restart", "--yes", "--force", "--cluster", major+"/main")
	rig.Must(t, run.Start())
	rig.Await(t, "the launcher lingers", func() bool { _, err := os.Stat(gate); return err == nil })
	wantUnnoticed(t, p, load)
	rig.Must(t, os.Remove(gate))
	rig.Equal(t, "the clients held", run.Report().Want(0, "applied").Restarts[0].ClientsHeld, 2)
	wantNothingHeld(t, p)
}
