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
	progress, err := os.Create(t.TempDir() + "/progress")
	rig.Must(t, err)
	defer func() { _ = progress.Close() }()
	run := rig.Command(t, nil, command, "--yes", "--detailed-exitcode")
	run.Stderr = progress
	rig.Must(t, run.Start())
	rig.Await(t, "the "+command+" says what it waits for", func() bool {
		return strings.Contains(rig.Read(t, progress.Name()), "waiting: "+work)
	})
	end()
	return run.Report()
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

	t.Log("a rollback waits too")
	var dump string
	readDump := dumpHalfway(t, c)
	whileWaiting(t, "rollback", "pg_dump is running", func() { dump = readDump() }).Want(0, "applied")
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
	c := running(t, "fsync = off")
	rig.Must(t, c.Run("pgbench", "--initialize", "--quiet"))
	inBackground(t, c.Command("pgbench", "--no-vacuum", "--client=8", "--time=600"))
	awaitRow(t, c, "pgbench_history")
	apply(t, "--detailed-exitcode").Want(0, "applied").WantHas("work-running", false)
	c.WantHuge(true)
	rig.Equal(t, "clients at the stop", strings.Contains(rig.Read(t, c.Log), "terminating connection"), true)
}
