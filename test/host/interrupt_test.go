package host

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/test/rig"
)

// gated returns a running standby whose every start stays in recovery while hold is in force.
func gated(t *testing.T) (c *rig.Cluster, hold, awaitHeld, open func()) {
	rig.Real(t)
	c = rig.NewCluster(t, "restore_command = 'while [ -e gate ]; do touch held; sleep 0.02; done; exit 1'")
	c.Write("standby.signal", "")
	c.Start()
	return c, func() { c.Write("gate", "") }, func() {
		rig.Await(t, "the new server is in recovery", func() bool {
			lock, _ := os.ReadFile(c.DataDir + "/postmaster.pid")
			return strings.Contains(string(lock), "starting")
		})
	}, func() { rig.Must(t, os.Remove(c.DataDir+"/gate")) }
}

// stalledApply starts an apply, and returns once its restart is held up.
func stalledApply(t *testing.T, hold, awaitHeld func()) *rig.Run {
	hold()
	run := rig.Command(t, nil, "apply", "--yes")
	rig.Must(t, run.Start())
	awaitHeld()
	return run
}

func TestAServerThatIsStillReplayingIsLeftToFinish(t *testing.T) {
	c, hold, _, open := gated(t)
	rig.Policy(t, "[restart]\ntimeout = \"3s\"")
	hold()
	apply(t).Want(4, "needs_attention").WantError("server-busy", "replaying WAL")
	pid := c.PID()
	rig.Policy(t, "[restart]\ntimeout = \"1s\"")
	apply(t).Want(4, "needs_attention")
	rollback(t).Want(4, "needs_attention")

	rig.Policy(t, "")
	whenProgressSays(t, "starting up or replaying WAL (", open, "apply").WantSuccess()
	rig.Equal(t, "the postmaster", c.PID(), pid)
	c.WantHuge(true)
}

func TestCtrlCUndoesTheRun(t *testing.T) {
	c, hold, awaitHeld, open := gated(t)
	files := c.Files()
	run := stalledApply(t, hold, awaitHeld)
	rig.Must(t, run.Process.Signal(os.Interrupt))
	open()
	run.Report().Want(1, "undone").WantError("interrupted")
	c.WantHuge(false)
	rig.Equal(t, "the files", c.Files(), files)
	rig.Equal(t, "the pool", rig.Pool(t), 0)
}

func TestTheOldPagesAreFreedAfterTheOutage(t *testing.T) {
	_, hold, awaitHeld, open := gated(t)
	run := stalledApply(t, hold, awaitHeld)
	held := rig.Sh(t, `find "/proc/$1/fd" -lname '/dev/zero*' -exec stat -Lc %b {} +`, strconv.Itoa(run.Process.Pid))
	open()
	run.Report().Want(0, "applied")
	blocks, _ := strconv.Atoi(held)
	rig.Equal(t, "the old segment having pages while the new server starts", blocks > 0, true)
}

func TestASecondApplyIsTurnedAway(t *testing.T) {
	c, hold, awaitHeld, open := gated(t)
	first := stalledApply(t, hold, awaitHeld)
	apply(t).Want(75, "refused").WantError("locked")
	rollback(t).Want(75, "refused")
	rig.Equal(t, "the run", rig.Pghuge(t, "history").Runs[0].Outcome, "running")
	open()
	first.Report().Want(0, "applied")
	c.WantHuge(true)
}

// terminal is a pghuge on a pseudo-terminal.
type terminal struct {
	*exec.Cmd
	master *os.File
	mutex  sync.Mutex
	shown  strings.Builder
}

func (term *terminal) Write(p []byte) (int, error) {
	term.mutex.Lock()
	defer term.mutex.Unlock()
	return term.shown.Write(p)
}

func (term *terminal) await(t *testing.T, text string) {
	rig.Await(t, "the terminal shows "+text, func() bool {
		term.mutex.Lock()
		defer term.mutex.Unlock()
		return strings.Contains(term.shown.String(), text)
	})
}

func (term *terminal) answer(t *testing.T, text string) {
	term.await(t, "Go ahead? [y/N]")
	_, err := term.master.WriteString(text)
	rig.Must(t, err)
}

func (term *terminal) exit() int {
	_ = term.Wait()
	return term.ProcessState.ExitCode()
}

func onTerminal(t *testing.T, args ...string) *terminal {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	rig.Must(t, err)
	rig.Must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	rig.Must(t, err)
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	rig.Must(t, err)

	term := &terminal{Cmd: exec.Command("pghuge", args...), master: os.NewFile(uintptr(fd), "terminal")}
	term.Stdin, term.Stdout, term.Stderr, term.Env = slave, slave, slave, []string{"TERM=xterm"}
	term.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	rig.Must(t, term.Start())
	rig.Must(t, slave.Close())
	go func() { _, _ = io.Copy(term, term.master) }()
	t.Cleanup(func() { _ = term.master.Close() })
	return term
}

func TestThePromptTakesOnlyAYesToThePlanThatWasShown(t *testing.T) {
	c := running(t)
	check := untouched(t, c)
	for _, answer := range []string{"\n", "no\n", "\x03", "\x04"} {
		term := onTerminal(t, "apply")
		term.answer(t, answer)
		rig.Equal(t, fmt.Sprintf("the exit after %q", answer), term.exit(), 1)
		check()
	}

	term := onTerminal(t, "apply")
	term.await(t, "\x1b[32m   +huge_pages = on")
	c.Set("shared_buffers = 20MB")
	term.answer(t, "y\n")
	term.await(t, "the plan is stale")
	rig.Equal(t, "the exit", term.exit(), 1)

	term = onTerminal(t, "apply")
	term.answer(t, "YES\n")
	rig.Equal(t, "the exit", term.exit(), 0)
	c.WantHuge(true)
}

func TestADroppedTerminalDoesNotStopTheRun(t *testing.T) {
	c, hold, awaitHeld, open := gated(t)
	hold()
	term := onTerminal(t, "apply", "--yes")
	awaitHeld()
	rig.Must(t, term.master.Close())
	open()
	rig.Equal(t, "the exit", term.exit(), 0)
	c.WantHuge(true)
}

func TestSIGKILLAtAnyMomentIsRecoveredFrom(t *testing.T) {
	c := running(t)
	c.SQL("create table kept (n int)")
	files := c.Files()
	length := map[string]time.Duration{}
	for _, command := range []string{"apply", "rollback"} {
		began := time.Now()
		rig.Pghuge(t, command, "--yes").Want(0, "applied")
		length[command] = time.Since(began) // only to spread the kills over a run
	}

	const moments = 16
	rows, interrupted := 0, 0
	for _, command := range []string{"apply", "rollback"} {
		for moment := range moments {
			if command == "rollback" {
				apply(t).Want(0, "applied")
			}
			c.SQL("insert into kept values (1)")
			rows++
			run := rig.Command(t, nil, command, "--yes")
			rig.Must(t, run.Start())
			time.Sleep(length[command] * time.Duration(moment+2) / (moments + 2))
			run.Kill()

			if moment%2 == 0 {
				apply(t).WantSuccess()
				c.WantHuge(true)
			}
			rollback(t).WantSuccess()
			c.WantHuge(false)
			rig.Equal(t, "the files", c.Files(), files)
			rig.Equal(t, "the pool", rig.Pool(t), 0)
			rig.Equal(t, "the committed rows", c.SQL("select count(*) from kept"), fmt.Sprint(rows))
		}
	}
	for _, run := range rig.Pghuge(t, "history").Runs {
		if run.Outcome == "interrupted" {
			interrupted++
		}
	}
	t.Logf("%d of %d kills fell inside a journalled run", interrupted, rows)
	rig.Equal(t, "some kills inside a run", interrupted > 0, true)
}

func TestAFullOrReadOnlyDiskLeavesEveryFileWhole(t *testing.T) {
	const disk = "/var/lib/postgresql/disk"
	mount := func(t *testing.T, dir string) {
		rig.Sh(t, `mkdir -p "$1"; mount -t tmpfs -o size=256k,mode=755 small "$1"`, dir)
		t.Cleanup(func() { rig.Sh(t, `umount "$1"`, dir) })
	}
	const fill = `cat /dev/zero >"$1/filler" 2>/dev/null || true`
	for name, test := range map[string]struct{ dir, spoil, outcome string }{
		"the journal's is full":       {"/var/lib/pghuge", fill, "refused"},
		"sysctl.d's is full":          {"/etc/sysctl.d", fill, "undone"},
		"sysctl.d's is read-only":     {"/etc/sysctl.d", `mount -o remount,ro "$1"`, "undone"},
		"the configuration's is full": {disk, fill, "undone"},
	} {
		t.Run(name, func(t *testing.T) {
			c := running(t)
			mount(t, test.dir)
			rig.Write(t, disk+"/huge.conf", "huge_pages = try\n")
			rig.Sh(t, `chown -R postgres: "$1"`, disk)
			c.Set("include '" + disk + "/huge.conf'")
			rig.Sh(t, test.spoil, test.dir)
			defer untouched(t, c)()
			apply(t).Want(1, test.outcome).WantError("failed", "cannot write")
			rig.Equal(t, "the included file", rig.Read(t, disk+"/huge.conf"), "huge_pages = try\n")
			rig.Equal(t, "temporary files", rig.Sh(t, `find "$1" -name '.*'`, test.dir), "")
		})
	}
}
