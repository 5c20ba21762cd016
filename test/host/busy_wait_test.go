package host

import (
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// whileWaiting runs a command that has to wait, and calls end once its progress names the work.
func whileWaiting(t *testing.T, command, work string, end func()) rig.Report {
	t.Helper()
	return whenProgressSays(t, "waiting: "+work, end, command)
}

// whenProgressSays runs a command, and calls then once its progress has some text.
func whenProgressSays(t *testing.T, text string, then func(), args ...string) rig.Report {
	t.Helper()
	run := runUntilProgressSays(t, text, args...)
	then()
	return run.Report()
}

func runUntilProgressSays(t *testing.T, text string, args ...string) *rig.Run {
	t.Helper()
	progress, err := os.Create(t.TempDir() + "/progress")
	rig.Must(t, err)
	defer func() { _ = progress.Close() }()
	run := rig.Command(t, nil, append(args, "--yes", "--detailed-exitcode")...)
	run.Stderr = progress
	rig.Must(t, run.Start())
	t.Cleanup(func() { _ = run.Process.Kill() })
	rig.Await(t, "the "+args[0]+" says "+text, func() bool { return strings.Contains(rig.Read(t, progress.Name()), text) })
	return run
}

func TestARestartWaitsForABackupAndIsOwedAtTheTimeout(t *testing.T) {
	c := running(t, "fsync = off")
	start, stop := backupCalls(rig.DebianMajor(t))
	backup, pid := connect(t, c, start), c.PID()
	finish := func() {
		rig.Equal(t, "the postmaster", c.PID(), pid)
		rig.Equal(t, "a label from the backup", strings.Contains(backup.run(stop), "START WAL LOCATION"), true)
	}

	rig.Policy(t, "[restart]\ntimeout = \"1s\"")
	apply(t, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file setting").
		WantFinding("warning", "restart-owed", "has waited 1s", "started a backup")
	finish()

	rig.Policy(t, "")
	backup.run(start)
	whileWaiting(t, "apply", "a session has started a backup", finish).Want(0, "applied").WantSteps("restart")
	c.WantHuge(true)

	t.Log("a rollback waits too, and leaves a job the time to begin its next dump")
	var dump, lastSeenRunning string
	readDump := dumpHalfway(t, c)
	whileWaiting(t, "rollback", "pg_dump is running", func() {
		lastSeenRunning = c.SQL("select now()")
		dump = readDump()
	}).Want(0, "applied")
	rig.Equal(t, "a quiet time", c.SQL("select pg_postmaster_start_time() - '"+lastSeenRunning+"' >= '5 s'"), "t")
	rig.Equal(t, "a whole dump", strings.Contains(dump, "database dump complete"), true)
}

func TestWhenBusyProceedRestartsInTheMiddleOfABackup(t *testing.T) {
	c := running(t, "fsync = off")
	start, _ := backupCalls(rig.DebianMajor(t))
	connect(t, c, start)
	apply(t, "--when-busy", "proceed", "--detailed-exitcode").Want(0, "applied").
		WantFinding("warning", "backup-running", "does not wait, as asked")
	c.WantHuge(true)
}

func TestAServerUnderLoadGetsItsRestart(t *testing.T) {
	c := running(t, "fsync = off", "autovacuum_naptime = 1")
	connect(t, c).send("select count(*) from pg_class, pg_sleep(600)")
	connect(t, c, "begin isolation level repeatable read", "select count(*) from pg_class")
	connect(t, c, "begin", "select count(*) from pg_class")
	connect(t, c, "set application_name = pg_dump", "select 1")
	connect(t, c, "set application_name = barman", "select 1")
	slowAutovacuum(t, c, "")
	rig.Must(t, c.Run("pgbench", "--initialize", "--quiet"))
	inBackground(t, c.Command("pgbench", "--no-vacuum", "--client=8", "--rate=300", "--time=600"))
	awaitRow(t, c, "pgbench_history")
	awaitRow(t, c, "pg_stat_activity where wait_event = 'PgSleep' and query_start < now() - interval '10 s'")
	wantRestarted := restarted(t, c)
	report := forceRestart(t, c, "--detailed-exitcode").Want(0, "applied").WantHas("work-running", false).WantHas("backup-running", false).
		WantFinding("warning", "work-cut", "has ended a long query")
	rig.Equal(t, "a wait for quiet", strings.Contains(report.Stderr, "more may follow"), false)
	wantRestarted()
	rig.Equal(t, "clients at the stop", strings.Contains(rig.Read(t, c.Log), "terminating connection"), true)
}

func TestWithoutTrackActivitiesALastingWriteIsWaitedForAndShortOnesAreNot(t *testing.T) {
	c := running(t, "fsync = off", "track_activities = off")
	rig.Must(t, c.Run("pgbench", "--initialize", "--quiet"))
	writer := connect(t, c, "create table kept (n int)", "begin", "insert into kept values (1)")
	inBackground(t, c.Command("pgbench", "--no-vacuum", "--client=4", "--rate=300", "--time=600"))
	awaitRow(t, c, "pg_stat_activity where application_name = 'pgbench' and backend_start < now() - interval '10 s'")
	wantRestarted := restarted(t, c)
	whenProgressSays(t, "waiting: a session that does not show its age", func() { writer.run("commit") }, forced(c)...).
		Want(0, "applied")
	rig.Equal(t, "the rows written", c.SQL("select count(*) from kept"), "1")
	wantRestarted()
}
