package host

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

const (
	archiveDir  = "/var/lib/postgresql/archive"
	archiveGate = "/var/lib/postgresql/archive-gate"
)

// gatedArchive returns an archive command that, like the manual's, never overwrites a file. While archiveGate exists,
// it stays half way through its copy, until there is a file of the same name with .go.
func gatedArchive(t *testing.T) string {
	const script = "/var/lib/postgresql/archive.sh"
	rig.Sh(t, `install -d -o postgres "$1"`, archiveDir)
	rig.Write(t, script, `test ! -f "$2" || exit
		head -c 8192 "$1" >"$2"
		while [ -e `+archiveGate+` -a ! -e "$2.go" ]; do sleep 0.05; done
		tail -c +8193 "$1" >>"$2"`)
	return "STORAGE_ID=" + rig.Secret + " sh " + script + " %p " + archiveDir + "/%f"
}

func archiving(t *testing.T, major int) *rig.Cluster {
	return rig.NewClusterOf(t, major, "archive_mode = on", "archive_command = '"+gatedArchive(t)+"'").Start()
}

// finishSegment gives the archiver a file, and returns its name.
func finishSegment(c *rig.Cluster) string {
	c.SQL("create table if not exists kept (n int); insert into kept values (1)")
	return c.SQL("select pg_walfile_name(pg_switch_wal())")
}

func archiveAll(t *testing.T, c *rig.Cluster) {
	t.Helper()
	finishSegment(c)
	rig.Await(t, "no file waits for the archiver", func() bool {
		return c.SQL("select count(*) from pg_ls_archive_statusdir() where name like '%.ready'") == "0"
	})
}

// holdArchiver returns once the archive command is half way through a file.
func holdArchiver(t *testing.T, c *rig.Cluster) (segment string) {
	archiveAll(t, c)
	rig.Write(t, archiveGate, "")
	segment = finishSegment(c)
	rig.Await(t, "the copy has begun", func() bool { return exists(archiveDir + "/" + segment) })
	return segment
}

func openArchiveGate(t *testing.T) { rig.Must(t, os.Remove(archiveGate)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// wantArchivingGoesOn asserts that a new file reaches the archive, and that all before it are whole.
func wantArchivingGoesOn(t *testing.T, c *rig.Cluster) {
	t.Helper()
	archiveAll(t, c)
	rig.Equal(t, "the short files", rig.Sh(t, `find "$1" -name '????????????????????????' ! -size 1024k`, archiveDir), "")
	rig.Equal(t, "the failures", c.SQL("select failed_count from pg_stat_archiver"), "0")
}

func archiverPID(t *testing.T, c *rig.Cluster) string {
	return rig.Sh(t, `pgrep -P "$1" -f archiver || true`, fmt.Sprint(c.PID()))
}

func TestASlowArchiveCommandEndsWhileTheServerStillServes(t *testing.T) {
	onOldestAndNewest(t, func(t *testing.T, major int) {
		c := archiving(t, major)
		c.SQL("create table dead with (autovacuum_enabled = off) as select generate_series(1, 1000) n")
		c.SQL("delete from dead")
		const deadRows = "select n_dead_tup from pg_stat_user_tables where relname = 'dead'"
		rig.Await(t, "the dead rows are counted", func() bool { return c.SQL(deadRows) == "1000" })
		pid, first := c.PID(), holdArchiver(t, c)
		second := finishSegment(c)
		wantRestarted := restarted(t, c)

		whenProgressSays(t, "archive_command", func() {
			rig.Equal(t, "the postmaster", c.PID(), pid)
			c.SQL("insert into kept values (2)")
			// This ends the command that runs. The next would stay half way, and keep a stop waiting.
			rig.Write(t, archiveDir+"/"+first+".go", "")
		}, forced(c)...).Want(0, "applied").WantHas("stop-stalled", false)
		wantRestarted()
		wantCleanStart(t, c)
		rig.Equal(t, "the dead rows", c.SQL(deadRows), "1000")
		openArchiveGate(t)
		wantArchivingGoesOn(t, c)
		rig.Equal(t, "the file that waited", exists(archiveDir+"/"+second), true)
	})
}

func TestAnArchiveCommandThatHangsLeavesTheRestartPending(t *testing.T) {
	rig.Real(t)
	c := archiving(t, 18)
	pid, archiver, segment := c.PID(), archiverPID(t, c), holdArchiver(t, c)
	rig.Policy(t, "[restart]\ntimeout = \"2s\"")
	report := forceRestart(t, c, "--detailed-exitcode", "--when-busy", "proceed").Want(3, "unchanged").
		WantFinding("warning", "restart-owed", "archive_command", "postgresql.conf:", segment)
	wantNoSecret(t, report)
	rig.Equal(t, "the postmaster", c.PID(), pid)
	openArchiveGate(t)
	wantArchiverReplaced(t, c, archiver)
}

// wantArchiverReplaced asserts that the archiver which was told to rest makes way for one that works.
func wantArchiverReplaced(t *testing.T, c *rig.Cluster, old string) {
	t.Helper()
	// Left to itself it would stay for a minute.
	for deadline := time.Now().Add(45 * time.Second); archiverPID(t, c) == old; time.Sleep(20 * time.Millisecond) {
		rig.Equal(t, "the archiver having been left to rest", time.Now().After(deadline), false)
	}
	wantArchivingGoesOn(t, c)
}

func TestArchivingGoesOnWhenTheRunIsKilled(t *testing.T) {
	rig.Real(t)
	c := archiving(t, 12)
	pid, archiver := c.PID(), archiverPID(t, c)
	holdArchiver(t, c)
	run := runUntilProgressSays(t, "archive_command", forced(c)...)
	run.Kill()
	rig.Await(t, "the watchdog has ended", func() bool { return rig.Watchdogs(t) == nil })
	openArchiveGate(t)
	wantArchiverReplaced(t, c, archiver)
	rig.Equal(t, "the postmaster", c.PID(), pid)
}

func TestAServerThatComesBackWithoutArchivingArchivesAllFirst(t *testing.T) {
	rig.Real(t)
	c := archiving(t, 18)
	holdArchiver(t, c)
	finishSegment(c)
	c.SQL("insert into kept values (2)")
	last := c.SQL("select pg_walfile_name(pg_current_wal_lsn())")
	c.Set("archive_mode = off")
	whenProgressSays(t, "archive_command", func() { openArchiveGate(t) }, forced(c, "--accept", "archive_mode")...).
		Want(0, "applied")
	rig.Equal(t, "the size of the last file", rig.Sh(t, `stat -c %s "$1"`, archiveDir+"/"+last), "1048576")
}

func TestASwitchoversOldLeaderArchivesAllThatItHas(t *testing.T) {
	rig.Real(t)
	etcd := rig.StartEtcd(t)
	leader := rig.NewMember(t, etcd, "a", true)
	// Each file takes 5 s while the gate file is there.
	command := "test ! -e " + archiveGate + " || sleep 5; cp %p " + archiveDir + "/%f"
	rig.Sh(t, `install -d -o postgres "$1"`, archiveDir)
	leader.SetDCS(`{"postgresql": {"parameters": {"archive_mode": "on", "archive_command": "`+command+`"}}}`, "archive_command")
	rig.Await(t, "it archives", func() bool {
		return leader.Call("POST", "/restart", "{}") != "" && leader.SQL("show archive_mode") == "on"
	})
	rig.NewMember(t, etcd, "b", false)
	rig.Await(t, "the replica streams", func() bool { return strings.Contains(leader.Call("GET", "/patroni", ""), "streaming") })
	archiveAll(t, leader.Cluster)
	rig.Write(t, archiveGate, "")
	leader.SQL("insert into kept values (2)")

	wantRestarted := restarted(t, leader.Cluster)
	forceRestart(t, leader.Cluster, "--patroni-leader", "switchover").Want(0, "applied")
	wantRestarted()
	rig.Equal(t, "the old leader being a standby", leader.SQL("select pg_is_in_recovery()"), "t")
	// The old timeline ends just behind its shutdown checkpoint, which begins a WAL file.
	var timeline, end int
	_, err := fmt.Sscanf(rig.Sh(t, `cat "$1"/pg_wal/*.history | tail -n 1`, leader.DataDir), "%d 0/%X", &timeline, &end)
	rig.Must(t, err)
	last := fmt.Sprintf("%08X%016X", timeline, end>>20-1)
	rig.Equal(t, "the size of the old timeline's last whole file", rig.Sh(t, `stat -c %s "$1"`, archiveDir+"/"+last), "1048576")
}

func TestTheUndoAfterCtrlCRestartsAServerThatArchives(t *testing.T) {
	rig.Real(t)
	c := archiving(t, 18)
	run, resume := stopsSlowly(t, c, "apply", "--yes")
	rig.Must(t, run.Process.Signal(os.Interrupt))
	resume()
	run.Report().Want(1, "undone").WantError("interrupted")
	c.WantHuge(false)
	wantArchivingGoesOn(t, c)
}

func TestAStandbyThatArchivesLetsItsCommandFinishToo(t *testing.T) {
	rig.Real(t)
	primary := rig.NewClusterOf(t, 18).Start()
	standby := streamingCopy(t, 18, primary, "archive_mode = always", "archive_command = '"+gatedArchive(t)+"'")
	rig.Write(t, archiveGate, "")
	segment := finishSegment(primary)
	primary.SQL("insert into kept values (2)")
	rig.Await(t, "the copy has begun", func() bool { return rig.Sh(t, `ls "$1"`, archiveDir) != "" })
	pid := standby.PID()
	whenProgressSays(t, "archive_command", func() {
		rig.Equal(t, "the postmaster", standby.PID(), pid)
		openArchiveGate(t)
	}, forced(standby)...).Want(0, "applied")
	wantCleanStart(t, standby)
	awaitRow(t, standby, "pg_stat_archiver where last_archived_wal >= '"+segment+"' and failed_count = 0")
}
