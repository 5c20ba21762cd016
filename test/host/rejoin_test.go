package host

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/test/rig"
)

// synchronousPair has a standby that, once it is refused, tries again only after longer than any test waits.
func synchronousPair(t *testing.T, major int) (primary, standby *rig.Cluster) {
	primary = rig.NewClusterOf(t, major, "max_wal_size = 1GB").Start()
	primary.SQL("create table orders (n int)")
	standby = streamingCopy(t, major, primary, "wal_retrieve_retry_interval = 10min")
	primary.SQL("alter system set synchronous_standby_names = '*'")
	primary.SQL("select pg_reload_conf()")
	awaitRow(t, primary, "pg_stat_replication where sync_state = 'sync'")
	return primary, standby
}

// wantOutageCovers asserts that the one outage of a run includes some moments, and is as long as its times say.
func wantOutageCovers(t *testing.T, report rig.Report, moments ...time.Time) {
	t.Helper()
	var times struct {
		Restarts []struct{ Began, Ended time.Time }
	}
	rig.Must(t, json.Unmarshal([]byte(report.Stdout), &times))
	const rounding = 5 * time.Millisecond
	outage := times.Restarts[0]
	for _, moment := range moments {
		if moment.Before(outage.Began.Add(-rounding)) || moment.After(outage.Ended.Add(rounding)) {
			t.Fatalf("clients waited at %s, and the outage is from %s to %s", moment.UTC(), outage.Began, outage.Ended)
		}
	}
	reported := time.Duration(report.Restarts[0].OutageSeconds * float64(time.Second))
	if length := outage.Ended.Sub(outage.Began); (length - reported).Abs() > rounding+length/100 {
		t.Fatalf("the outage is given as %s, and its times are %s apart", reported, length)
	}
}

// freezeUntilThawed stops a process until thaw is called, or the test ends.
func freezeUntilThawed(t *testing.T, pid int) (thaw func()) {
	rig.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	thaw = func() { _ = syscall.Kill(pid, syscall.SIGCONT) }
	t.Cleanup(thaw)
	return thaw
}

func TestAStandbyIsWokenAndItsCommitsWaitIsCounted(t *testing.T) {
	rig.Real(t)
	primary, standby := synchronousPair(t, 18)
	pooler := rig.StartPgBouncer(t, "nobody", []string{primary.Entry("shop")})
	load := writers(t, pooler, "shop")

	t.Log("an edit that the standby has not read stays unread")
	standby.Set("work_mem = 77MB", "wal_receiver_create_temp_slot = on")
	standby.Write("pg_hba.conf", "local all all reject\n")
	forceRestart(t, primary).Want(0, "applied")
	load.AwaitCommits()
	rig.Equal(t, "the standby's work_mem", standby.SQL("show work_mem"), "4MB")
	rig.Equal(t, "its slots", primary.SQL("select count(*) from pg_replication_slots"), "0")
	rig.Equal(t, "its replay being paused", standby.SQL("select pg_is_wal_replay_paused()"), "f")

	t.Log("the outage lasts for as long as the standby stays away")
	startup := standby.SQL("select pid from pg_stat_activity where backend_type = 'startup'")
	thaw := freezeUntilThawed(t, int(parse.Int(startup)))
	run := rig.Command(t, nil, forced(primary, "--yes")...)
	old := primary.PID()
	rig.Must(t, run.Start())
	rig.Await(t, "a commit on the new server waits", func() bool {
		const waiting = "select count(*) > 0 from pg_stat_activity where wait_event = 'SyncRep'"
		restarted := primary.PID() != old
		out, _ := primary.Command("psql", "-XAtc", waiting).Output()
		return restarted && string(out) == "t\n"
	})
	waiting := time.Now()
	thaw()
	wantOutageCovers(t, run.Report().Want(0, "applied"), waiting)
	wantUnnoticed(t, pooler, load)
}

func TestTheOldestStandbyIsWokenWithoutALogin(t *testing.T) {
	rig.Real(t)
	primary, standby := synchronousPair(t, 12)
	standby.Write("pg_hba.conf", "local all all reject\n")
	standby.Restart()
	awaitRow(t, primary, "pg_stat_replication where sync_state = 'sync'")
	forceRestart(t, primary).Want(0, "applied")
	awaitRow(t, primary, "pg_stat_replication where sync_state = 'sync'")
}

// relay leads to a server from a port that is not its own, so that it seems to be on another host.
func relay(t *testing.T, c *rig.Cluster) (port int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("unix", fmt.Sprint("/run/postgresql/.s.PGSQL.", c.Port))
			if err != nil {
				_ = client.Close()
				continue
			}
			go pass(client, server)
			go pass(server, client)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func TestAStandbyRestartsFromANewCheckpointOfItsPrimary(t *testing.T) {
	rig.Real(t)
	primary, standby := synchronousPair(t, 18)
	primary.SQL("create role copier login replication password '" + rig.Secret + "'")
	primary.Write("pg_hba.conf", "local all,replication copier scram-sha-256\nlocal all,replication all trust\n")
	primary.SQL("select pg_reload_conf()")
	write := func() (end string) {
		primary.SQL("select count(pg_logical_emit_message(false, '', repeat('x', 1 << 20))) from generate_series(1, 20)")
		wantReplicates(t, primary, standby)
		return standby.SQL("select pg_last_wal_replay_lsn()")
	}
	startedBehind := func(position string) string {
		redo := rig.Sh(t, `grep -o 'redo starts at .*' "$1" | tail -n 1`, standby.Log)
		return standby.SQL(fmt.Sprintf("select pg_lsn '%s' >= '%s'", strings.TrimPrefix(redo, "redo starts at "), position))
	}

	t.Log("on this host")
	end := write()
	report := forceRestart(t, standby).Want(0, "applied").WantFinding("info", "standby", "MiB of WAL to replay")
	rig.Equal(t, "the start having skipped that WAL", startedBehind(end), "t")
	streamed := primary.SQL("select (extract(epoch from backend_start) * 1e6)::bigint from pg_stat_replication")
	wantOutageCovers(t, report, time.UnixMicro(parse.Int(streamed)))

	t.Log("elsewhere, with a role that may not checkpoint")
	standby.SQL(fmt.Sprintf("alter system set primary_conninfo = 'host=127.0.0.1 port=%d user=copier password=%s'",
		relay(t, primary), rig.Secret))
	standby.Restart()
	end = write()
	wantNoSecret(t, forceRestart(t, standby).Want(0, "applied"))
	rig.Equal(t, "the start having skipped that WAL", startedBehind(end), "f")
	rig.Equal(t, "an error on the primary", strings.Contains(rig.Read(t, primary.Log), "ERROR"), false)

	t.Log("elsewhere, with one that may")
	primary.SQL("grant pg_checkpoint to copier")
	end = write()
	wantNoSecret(t, forceRestart(t, standby).Want(0, "applied"))
	rig.Equal(t, "the start having skipped that WAL", startedBehind(end), "t")
}
