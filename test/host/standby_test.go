package host

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// replicated returns a primary, and its streaming standby, whose data directory sorts later.
func replicated(t *testing.T, major int) (primary, standby *rig.Cluster) {
	rig.Real(t)
	primary, standby = rig.NewClusterOf(t, major, "wal_retrieve_retry_interval = 100ms").Start(),
		rig.NewClusterOf(t, major)
	rig.Must(t, os.RemoveAll(standby.DataDir))
	rig.Must(t, primary.Run("pg_basebackup", "-R", "-c", "fast", "--no-sync", "-D", standby.DataDir))
	standby.Set(fmt.Sprint("port = ", standby.Port))
	wantReplicates(t, primary, standby.Start())
	return primary, standby
}

func wantReplicates(t *testing.T, primary, standby *rig.Cluster) {
	t.Helper()
	primary.SQL("create table if not exists beats (n int); insert into beats values (1)")
	position := primary.SQL("select pg_current_wal_lsn()")
	rig.Await(t, "the standby has replayed", func() bool {
		return standby.SQL("select pg_last_wal_replay_lsn() >= '"+position+"'") == "t"
	})
}

// lastLogged is the time of the last line of a server's log that has some text.
func lastLogged(t *testing.T, c *rig.Cluster, text string) string {
	return rig.Sh(t, `grep -F "$2" "$1" | tail -n 1 | cut -c 1-23`, c.Log, text)
}

func TestAStandbyGoesFirstAndStreamsBeforeItsPrimaryStops(t *testing.T) {
	for major, login := range map[int]bool{12: false, 18: true} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			primary, standby := replicated(t, major)
			primary.SQL("alter system set synchronous_standby_names = '*'")
			primary.SQL("select pg_reload_conf()")
			hba := rig.Read(t, standby.DataDir+"/pg_hba.conf")
			if !login {
				standby.Write("pg_hba.conf", "local all all reject\n")
				rig.Must(t, standby.Run("pg_ctl", "reload"))
			}
			plan(t).WantFinding("warning", "standby", primary.DataDir, "commits will wait")

			for _, command := range []string{"apply", "rollback"} {
				rig.Write(t, standby.Log, "")
				rig.Pghuge(t, command, "--yes").Want(0, "applied")
				log := rig.Read(t, standby.Log)
				_, afterStart, _ := strings.Cut(log, "starting PostgreSQL")
				streamed := rig.Sh(t, `grep -m 1 'started streaming' <<<"$1" | cut -c 1-23`, afterStart)
				if stopped := lastLogged(t, primary, "fast shutdown request"); streamed > stopped {
					t.Fatalf("in the %s the primary stopped at %s, and the standby streamed at %s", command, stopped,
						streamed)
				}
			}
			standby.Write("pg_hba.conf", hba)
			standby.Restart()
			wantReplicates(t, primary, standby)
		})
	}
}

func TestAStandbyThatDoesNotStreamAgainKeepsItsPrimaryUp(t *testing.T) {
	primary, standby := replicated(t, rig.DebianMajor(t))
	pid := primary.PID()
	standby.Write("postgresql.auto.conf", "primary_conninfo = 'host=/run/postgresql port=1'\n")
	rig.Policy(t, "[restart]\ntimeout = \"2s\"")
	apply(t, "--accept", "primary_conninfo").Want(4, "needs_attention").WantError("service-lost", "stream", "could not connect")
	rig.Equal(t, "the primary's postmaster", primary.PID(), pid)
}

func TestAPrimaryDoesNotComeBackWithLimitsAboveItsStandbys(t *testing.T) {
	primary, standby := replicated(t, 13)
	config := rig.Read(t, primary.Config)
	for _, setting := range []string{
		"max_worker_processes = 9", "max_wal_senders = 11", "max_prepared_transactions = 1",
		"max_locks_per_transaction = 65", "max_connections = 150",
	} {
		rig.Write(t, primary.Config, config+setting+"\n")
		same := untouched(t, primary)
		apply(t).WantRefusal("standby-would-fail", setting, standby.DataDir)
		same()
	}

	t.Log("the standby's files are not enough while it is not restarted")
	standby.Set("max_connections = 150")
	apply(t, "--pgdata", primary.DataDir).WantRefusal("standby-would-fail")
	apply(t).Want(0, "applied")
	wantReplicates(t, primary, standby)
	rig.Equal(t, "the primary's starts", strings.Count(rig.Read(t, primary.Log), "ready to accept connections"), 2)

	t.Log("of a standby that pghuge cannot see, the plan names the risk")
	receiver := primary.Command("pg_receivewal", "-D", "/var/lib/postgresql")
	rig.Must(t, receiver.Start())
	defer func() { _, _ = receiver.Process.Kill(), receiver.Wait() }()
	rig.Await(t, "both stream", func() bool {
		return primary.SQL("select count(*) from pg_stat_replication where state = 'streaming'") == "2"
	})
	primary.Set("max_connections = 160")
	standby.Set("max_connections = 160")
	rollback(t, "--dry-run").Want(0, "planned").WantFinding("warning", "standby-would-fail", "from 150 to 160",
		"another host")
}
