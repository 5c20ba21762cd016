package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

func wantCleanStart(t *testing.T, c *rig.Cluster) {
	t.Helper()
	rig.Equal(t, "a crash recovery in the log", strings.Contains(rig.Read(t, c.Log), "not properly shut down"), false)
	rig.Equal(t, "an immediate shutdown in the log", strings.Contains(rig.Read(t, c.Log), "immediate shutdown"), false)
}

func TestAStopBehindALogicalClientIsEndedAndItsChangesAreKept(t *testing.T) {
	for _, major := range []int{12, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rig.Real(t)
			c := rig.NewClusterOf(t, major, "wal_level = logical", "wal_sender_timeout = 0").Start()
			c.SQL("create table kept (n int); create publication everything for all tables")
			c.SQL("select pg_create_logical_replication_slot('s', 'pgoutput')")
			client := c.Command("pg_recvlogical", "-d", "postgres", "-S", "s", "--start", "-f", os.DevNull,
				"-o", "proto_version=1", "-o", "publication_names=everything")
			rig.Must(t, client.Start())
			defer func() { _, _ = client.Process.Kill(), client.Wait() }()
			rig.Await(t, "it streams", func() bool {
				return c.SQL("select state from pg_stat_replication") == "streaming"
			})
			rig.Must(t, client.Process.Signal(syscall.SIGSTOP))
			c.SQL("insert into kept values (1)")

			wantRestarted := restarted(t, c)
			forceRestart(t, c, "--when-busy", "proceed").Want(0, "applied").WantFinding("warning", "stop-stalled", "logical")
			wantRestarted()
			wantCleanStart(t, c)
			rig.Equal(t, "the inserts that wait in the slot", c.SQL(`select count(*) from pg_logical_slot_peek_binary_changes(
				's', null, null, 'proto_version', '1', 'publication_names', 'everything') where get_byte(data, 0) = ascii('I')`), "1")
		})
	}
}

// freezeReceiver keeps a standby from reading until resume is called.
func freezeReceiver(t *testing.T, standby *rig.Cluster) (resume func()) {
	return freezeProcess(t, standby, "select pid from pg_stat_wal_receiver")
}

func TestAStopBehindAStandbyThatHasStoppedReadingIsEnded(t *testing.T) {
	// With much WAL unsent the shutdown stalls before its checkpoint, and with little after it.
	for rows, where := range map[string]string{"1": "after its shutdown checkpoint", "100000": "before its checkpoint"} {
		t.Run(rows, func(t *testing.T) {
			primary, standby := replicated(t, rig.DebianMajor(t))
			primary.Set("wal_sender_timeout = 0", "wal_keep_size = 64MB")
			primary.SQL("select pg_reload_conf()")
			resume := freezeReceiver(t, standby)
			primary.SQL("insert into beats select generate_series(1, " + rows + ")")

			forceRestart(t, primary, "--when-busy", "proceed").Want(0, "applied").
				WantFinding("warning", "stop-stalled", where, "standby")
			wantCleanStart(t, primary)
			resume()
			wantReplicates(t, primary, standby)
		})
	}
}

func TestAStandbyThatIsSlowToTakeTheLastWALIsWaitedFor(t *testing.T) {
	primary, standby := replicated(t, rig.DebianMajor(t))
	primary.Set("wal_keep_size = 64MB")
	primary.SQL("select pg_reload_conf()")
	resume := freezeReceiver(t, standby)
	primary.SQL("insert into beats select generate_series(1, 100000)")
	position := primary.SQL("select pg_current_wal_lsn()")

	resumeLate := func() {
		time.Sleep(3 * time.Second)
		resume()
	}
	whenProgressSays(t, "waits for a standby", resumeLate, forced(primary)...).Want(0, "applied").
		WantHas("stop-stalled", false)
	wantCleanStart(t, primary)
	rig.Equal(t, "the standby having the WAL", standby.SQL("select pg_last_wal_receive_lsn() >= '"+position+"'"), "t")
	wantReplicates(t, primary, standby)
}

// freezeCheckpointer holds up every checkpoint until resume is called.
func freezeCheckpointer(t *testing.T, c *rig.Cluster) (resume func()) {
	return freezeProcess(t, c, "select pid from pg_stat_activity where backend_type = 'checkpointer'")
}

// freezeProcess suspends the server's process whose id the query gives, until resume or the end of the test.
func freezeProcess(t *testing.T, c *rig.Cluster, query string) (resume func()) {
	pid, err := strconv.Atoi(c.SQL(query))
	rig.Must(t, err)
	rig.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	resume = func() { _ = syscall.Kill(pid, syscall.SIGCONT) }
	t.Cleanup(resume)
	return resume
}

func TestACheckpointThatTimesOutLeavesTheRestartOwed(t *testing.T) {
	c := running(t)
	pid, files := c.PID(), c.Files()
	rig.Policy(t, "[restart]\ntimeout = \"1s\"")
	resume := freezeCheckpointer(t, c)
	apply(t, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file setting").
		WantFinding("warning", "restart-owed", "checkpoint has not finished")
	rig.Equal(t, "the postmaster", c.PID(), pid)
	resume()
	rig.Policy(t, "")
	apply(t, "--detailed-exitcode").Want(0, "applied").WantSteps("restart")

	// A rollback that may not stop the server keeps its pages, and puts the rest back.
	pid, pool := c.PID(), rig.Pool(t)
	rig.Policy(t, "[restart]\ntimeout = \"1s\"")
	resume = freezeCheckpointer(t, c)
	rollback(t, "--detailed-exitcode").Want(3, "applied").WantSteps("setting file").WantFinding("warning", "restart-owed")
	rig.Equal(t, "the postmaster and the pool", [2]int{c.PID(), rig.Pool(t)}, [2]int{pid, pool})
	resume()
	rig.Policy(t, "")
	rollback(t).Want(0, "applied").WantSteps("stop pool start")
	wantNothingLeft(t, files, c)
}

func TestTheGateSeesWhatChangesBetweenThePlanAndTheStop(t *testing.T) {
	// heldApply returns once the apply has passed the gate, and waits for its checkpoint.
	heldApply := func(t *testing.T, c *rig.Cluster) (run *rig.Run, resume func()) {
		resume, run = freezeCheckpointer(t, c), rig.Command(t, nil, "apply", "--yes")
		rig.Must(t, run.Start())
		rig.Await(t, "it checkpoints", func() bool {
			return c.SQL("select count(*) from pg_stat_activity where query = 'CHECKPOINT'") == "1"
		})
		return run, resume
	}
	t.Run("a backup begins", func(t *testing.T) {
		c := running(t)
		pid := c.PID()
		rig.Policy(t, "[restart]\ntimeout = \"5s\"")
		run, resume := heldApply(t, c)
		backup := c.Command("pg_basebackup", "--max-rate=32k", "-X", "none", "-c", "fast", "-D",
			"/var/lib/postgresql/backup")
		rig.Must(t, backup.Start())
		defer func() { _, _ = backup.Process.Kill(), backup.Wait() }()
		rig.Await(t, "the backup runs", func() bool { return c.SQL("select state from pg_stat_replication") == "backup" })
		resume()
		run.Report().Want(0, "applied").WantFinding("warning", "restart-owed", "backup")
		rig.Equal(t, "the postmaster", c.PID(), pid)
	})
	for name, test := range map[string]struct{ file, line, id string }{
		"a file is broken":    {"pg_hba.conf", "nonsense", "start-would-fail"},
		"the buffers grow":    {"postgresql.auto.conf", "shared_buffers = 64MB", "drift"},
		"the pages are taken": {"", "", "drift"},
	} {
		t.Run(name, func(t *testing.T) {
			c := running(t)
			pid := c.PID()
			run, resume := heldApply(t, c)
			if test.file == "" {
				rig.Hold(t, 1)
			} else {
				c.Write(test.file, test.line+"\n")
			}
			resume()
			run.Report().Want(1, "undone").WantError(test.id, "not stopped")
			rig.Equal(t, "the postmaster", c.PID(), pid)
		})
	}
}

func TestAServerComesBackByItselfWhenItsRunIsKilled(t *testing.T) {
	c := running(t)
	files := c.Files()
	for _, command := range []string{"apply", "rollback"} {
		old, resume := c.PID(), c.HangStop()
		run := rig.Command(t, nil, command, "--yes")
		run.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		rig.Must(t, run.Start())
		rig.Await(t, "the stop has begun", func() bool {
			return strings.Contains(rig.Read(t, c.DataDir+"/postmaster.pid"), "stopping")
		})
		rig.Equal(t, "the watchdogs", len(rig.Watchdogs(t)), 1)
		_, _ = syscall.Kill(-run.Process.Pid, syscall.SIGKILL), run.Wait()
		resume()

		rig.Await(t, "the watchdog has ended", func() bool { return rig.Watchdogs(t) == nil })
		rig.Equal(t, "a new postmaster", c.PID() != old, true)
		c.WantHuge(true) // the rollback had not shrunk the pool yet
		runs := rig.Pghuge(t, "history").Runs
		rig.Equal(t, "the last runs", fmt.Sprint(runs[len(runs)-2].Outcome, " ", runs[len(runs)-1].Command),
			"interrupted watchdog")
	}
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the watchdogs after a run that ended", len(rig.Watchdogs(t)), 0)
	wantNothingLeft(t, files, c)
}

func TestAShutdownThatOutlastsItsRunStillEndsInAStart(t *testing.T) {
	c := running(t)
	rig.Policy(t, "[restart]\ntimeout = \"1s\"")
	resume := c.HangStop()
	apply(t).Want(4, "needs_attention").WantError("server-busy")
	rig.Policy(t, "")
	resume()
	rig.Await(t, "the watchdog has ended", func() bool { return rig.Watchdogs(t) == nil })
	c.WantHuge(true)
}

func TestAServerThatStartsNeitherWayRunsWithItsOldValues(t *testing.T) {
	for _, command := range []string{"apply", "rollback"} {
		t.Run(command, func(t *testing.T) {
			rig.Real(t)
			c := rig.NewCluster(t, "restore_command = 'exit 1'")
			c.Write("standby.signal", "")
			c.Start()
			files, config := c.Files(), rig.Read(t, c.Config)
			if command == "rollback" {
				apply(t).Want(0, "applied")
			}
			// No rehearsal runs this command, and its exit status is fatal to the startup process.
			const pending = "restore_command = 'exit 127'\nmax_files_per_process = 900\n"
			auto := rig.Read(t, c.DataDir+"/postgresql.auto.conf")
			c.Write("postgresql.auto.conf", pending)

			rig.Pghuge(t, command, "--yes", "--accept", "restore_command").Want(4, "needs_attention").
				WantError("last-resort", "restore_command", "could not restore")
			rig.Equal(t, "the values",
				c.SQL("select current_setting('restore_command'), current_setting('max_files_per_process')"),
				"exit 1|1000")
			rig.Equal(t, "the files", rig.Read(t, c.Config)+rig.Read(t, c.DataDir+"/postgresql.auto.conf"),
				config+pending)
			wantCheck(t, 2).WantFinding("blocker", "start-would-fail", "restore_command")
			pid := c.PID()
			apply(t).WantRefusal("start-would-fail")
			rig.Equal(t, "the postmaster", c.PID(), pid)

			c.Write("postgresql.auto.conf", auto)
			wantCheck(t, 1).WantFinding("warning", "last-resort")
			apply(t).Want(0, "applied")
			wantCheck(t, 0)
			rollback(t, "--all").Want(0, "applied")
			wantNothingLeft(t, files, c)
		})
	}
}

func TestAServerThatWasMovedIsNotRestartedAgainForAnothersFailure(t *testing.T) {
	moved := running(t)
	failing := rig.NewCluster(t).Start()
	files := filesOf(moved, failing)
	// This pg_ctl keeps the second server off huge pages.
	rig.Sh(t, `mkdir -p /var/lib/picky; cd /var/lib/picky; ln -sf "$1"/{postgres,psql} .
		printf '#!/bin/sh\n[ "$PGDATA" = %s ] && set -- "$@" -o --huge_pages=off\nexec %s/pg_ctl "$@"\n' "$2" "$1" >pg_ctl
		chmod 755 pg_ctl`, moved.BinDir, failing.DataDir)
	apply(t, "--bindir", "/var/lib/picky").Want(4, "needs_attention").WantError("failed",
		moved.DataDir+" stays on huge pages")
	rig.Equal(t, "the starts of the healthy server", strings.Count(rig.Read(t, moved.Log), "ready to accept"), 2)
	moved.WantHuge(true)
	rig.Equal(t, "the setting of the other", rig.Pghuge(t, "status").Cluster(failing.DataDir).Configured, "off")
	rig.Pghuge(t, "check", "--pgdata", moved.DataDir).Want(0, "unchanged")

	failing.Restart()
	rollback(t).Want(0, "applied")
	wantNothingLeft(t, files, moved, failing)
}
