package host

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/test/rig"
)

const callLog = "/var/lib/postgresql/calls"

// logCalls has restart.before log its call and run a script, and restart.after log its own.
func logCalls(t *testing.T, before string) {
	rig.Write(t, callLog, "")
	rig.Policy(t, fmt.Sprintf("[restart]\nbefore = ['sh', '-c', 'echo before >>%s; %s']\n"+
		"after = ['sh', '-c', 'echo after >>%[1]s']", callLog, before))
}

func calls(t *testing.T) string { return strings.Join(strings.Fields(rig.Read(t, callLog)), " ") }

func awaitWatchdogsEnd(t *testing.T) {
	t.Helper()
	rig.Await(t, "no watchdog is left", func() bool { return rig.Watchdogs(t) == nil })
}

func TestTheWatchdogEndsTheOutageOfARunThatIsSuspended(t *testing.T) {
	rig.Real(t)
	c, p := pooled(t, rig.DebianMajor(t))
	files, load := c.Files(), writers(t, p, "shop")
	suspended := func(command string) rig.Report {
		logCalls(t, "")
		old := c.PID()
		run, resume := stopsSlowly(t, c, command, "--yes")
		rig.Must(t, run.Process.Signal(syscall.SIGSTOP))
		resume()
		awaitWatchdogsEnd(t)
		load.AwaitCommits()
		started := c.PID()
		rig.Equal(t, "a new postmaster", started != old, true)
		wantNothingHeld(t, p)

		rig.Must(t, run.Process.Signal(syscall.SIGCONT))
		report := run.Report()
		rig.Equal(t, "the postmaster after the run has gone on", c.PID(), started)
		rig.Equal(t, "the calls", calls(t), "before after")
		return report
	}
	suspended("apply").Want(0, "applied")
	c.WantHuge(true)
	// The watchdog has started the server before the pool could shrink.
	suspended("rollback").Want(4, "needs_attention").WantError("failed", "suspended")
	rollback(t).Want(0, "applied")
	wantUnnoticed(t, p, load)
	wantNothingLeft(t, files, c)
}

func TestARunThatIsSuspendedBeforeTheStopHoldsNobodyAndTriesAgain(t *testing.T) {
	c := running(t)
	pid := c.PID()
	wantRestarted := restarted(t, c)
	logCalls(t, "[ -e "+callLog+".once ] || { touch "+callLog+".once; sleep 600; }")
	run := runUntilProgressSays(t, "restart.before", forced(c)...)
	rig.Must(t, run.Process.Signal(syscall.SIGSTOP))
	awaitWatchdogsEnd(t)
	rig.Equal(t, "the calls and the postmaster", fmt.Sprint(calls(t), c.PID()), fmt.Sprint("before after", pid))
	rig.Must(t, run.Process.Signal(syscall.SIGCONT))
	run.Report().Want(0, "applied")
	rig.Equal(t, "the calls", calls(t), "before after before after")
	wantRestarted()
}

func TestOutputThatNobodyReadsKeepsNoServerDown(t *testing.T) {
	c := running(t)
	apply(t).Want(0, "applied")
	old := c.PID()
	reader, writer, err := os.Pipe()
	rig.Must(t, err)
	room, err := unix.FcntlInt(writer.Fd(), unix.F_SETPIPE_SZ, 1)
	rig.Must(t, err)
	_, err = writer.Write(make([]byte, room))
	rig.Must(t, err)

	run := rig.Command(t, nil, "rollback", "--yes", "--log-level", "debug")
	run.Stderr = writer
	rig.Must(t, run.Start())
	rig.Await(t, "a new server answers", func() bool { return c.PID() != old && c.Run("psql", "-Xc", "select") == nil })
	rig.Must(t, reader.Close())
	run.Report().Want(0, "applied")
	c.WantHuge(false)
}

func TestAServerIsStartedAndReleasedThoughTheJournalsDiskIsFull(t *testing.T) {
	for _, by := range []string{"the watchdog", "the next run"} {
		t.Run(by, func(t *testing.T) {
			rig.Real(t)
			c, p := pooled(t, rig.DebianMajor(t))
			load := writers(t, p, "shop")
			rig.Sh(t, "mkdir /var/lib/pghuge; mount -t tmpfs -o size=256k,mode=700 small /var/lib/pghuge")
			t.Cleanup(func() { rig.Sh(t, "umount /var/lib/pghuge") })
			run, resume := stopsSlowly(t, c, "apply", "--yes")
			rig.Sh(t, "cat /dev/zero >/var/lib/pghuge/filler 2>/dev/null || true")
			if by == "the next run" {
				rig.KillWatchdogs(t)
			}
			run.Kill()
			resume()
			if by == "the next run" {
				rig.Equal(t, "a rollback without a journal succeeding", rollback(t).Code == 0, false)
			}
			awaitWatchdogsEnd(t)
			c.WantHuge(true)
			wantUnnoticed(t, p, load)
			wantNothingHeld(t, p)
		})
	}
}

func TestWithoutAWatchdogTheRestartIsLeftPending(t *testing.T) {
	c, _, finish := backingUp(t)
	pid, dir := c.PID(), t.TempDir()
	rig.Sh(t, `cp "$(command -v pghuge)" "$1"`, dir)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	whenProgressSays(t, "waiting: a session has started a backup", func() {
		rig.Must(t, os.Chmod(dir+"/pghuge", 0o644))
		finish()
	}, forced(c)...).Want(3, "unchanged").WantFinding("warning", "restart-owed", "watchdog could not be started")
	rig.Equal(t, "the postmaster", c.PID(), pid)
}

func TestWhatRestartBeforeHasLeftRunningEndsBeforeRestartAfter(t *testing.T) {
	c := running(t)
	// One child has a session of its own, and the other has dropped its environment.
	logCalls(t, "setsid sleep 601 & env -i sleep 602 & sleep 603; echo drain >>"+callLog)
	run := runUntilProgressSays(t, "restart.before", forced(c)...)
	rig.Equal(t, "the children", rig.Sh(t, "pgrep -cf '^sleep 60[123]$'"), "3")
	run.Kill()
	rig.Await(t, "restart.after has run", func() bool { return calls(t) == "before after" })
	rig.Equal(t, "the children that are left", rig.Sh(t, "pgrep -cf '^sleep 60[123]$' || true"), "0")
}

func TestClientsAreNotHeldAgainAndAgain(t *testing.T) {
	rig.Real(t)
	c, p := pooled(t, rig.DebianMajor(t))
	pid := c.PID()
	start, stop := backupCalls(rig.DebianMajor(t))
	p.Session("shop", "begin; select count(*) from orders") // a report, for which each pause waits in vain
	backup := connect(t, c, "select")
	rig.Policy(t, "[restart]\ntimeout = \"6s\"\n[pgbouncer]\ndrain_timeout = \"2s\"")
	run := rig.Command(t, nil, forced(c, "--yes", "--detailed-exitcode")...)
	rig.Must(t, run.Start())
	rig.Await(t, "the clients are held", func() bool { return p.Paused() != "" })
	backup.run(start)
	rig.Await(t, "they are released", func() bool { return p.Paused() == "" })
	backup.run(stop)

	run.Report().Want(3, "unchanged").WantFinding("warning", "hold-abandoned", "released without a restart", "backup")
	rig.Equal(t, "the postmaster", c.PID(), pid)
	rig.Equal(t, "the pauses", strings.Count(rig.Read(t, p.Dir+"/log"), "PAUSE"), 1)
	_, record, _ := rig.Text(t, "history", "1")
	wantText(t, record, "its clients were held for")
}

func TestAWaitForPatroniCostsOneRoundOfCheckpoints(t *testing.T) {
	rig.Real(t)
	leader := rig.NewMember(t, rig.StartEtcd(t), "a", true)
	start, stop := backupCalls(rig.DebianMajor(t))
	leader.SQL("alter system set log_statement = 'all'")
	leader.SQL("select pg_reload_conf()")
	backup := connect(t, leader.Cluster, start)
	wantRestarted := restarted(t, leader.Cluster)
	whenProgressSays(t, "waiting: a session has started a backup", func() {
		leader.SetPause(true)
		backup.run(stop)
		checkpoints := func() int { return strings.Count(rig.Read(t, leader.Log), ": CHECKPOINT\n") }
		rig.Await(t, "the first round is over", func() bool { return checkpoints() >= 2 })
		time.Sleep(5 * time.Second)
		rig.Equal(t, "the checkpoints", checkpoints(), 2)
		leader.SetPause(false)
	}, forced(leader.Cluster, "--patroni-leader", "restart")...).Want(0, "applied")
	wantRestarted()
}

func TestWhatRestartBeforePrintsOfItsArgumentsIsHidden(t *testing.T) {
	running(t)
	rig.Policy(t, "[restart]\nbefore = ['ls', '/no/such/AKIAX7Q2M9Z4']")
	report := apply(t).Want(0, "applied").WantFinding("warning", "restart-owed", "cannot access", "[argument 1]")
	rig.Equal(t, "the argument in the output", strings.Contains(report.Stdout+report.Stderr, "AKIAX7Q2M9Z4"), false)
}
