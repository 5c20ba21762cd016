package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

const persistedPool = "/etc/sysctl.d/zz-pghuge.conf"

func wantCheck(t *testing.T, code int) rig.Report {
	t.Helper()
	return rig.Pghuge(t, "check").Want(code, "unchanged")
}

// applied begins a test with a cluster on a pool that cannot grow on demand, and check content with it.
func applied(t *testing.T) *rig.Cluster {
	t.Helper()
	c := running(t)
	rig.Policy(t, noneOnDemand)
	wantCheck(t, 1).WantFinding("warning", "silent-fallback")
	rig.Equal(t, "the verdict after the apply", apply(t).Want(0, "applied").Cluster(c.DataDir).Verdict, "protected")
	wantCheck(t, 0)
	return c
}

func TestCheckForeseesACrashRecoveryThatFails(t *testing.T) {
	c := applied(t)
	pages := rig.Pool(t)
	shrink := func() { rig.Write(t, "/proc/sys/vm/nr_hugepages", strconv.Itoa(pages-1)) }
	shrink()
	same := untouched(t, c)
	wantCheck(t, 2).WantFinding("blocker", "recovery-would-fail", fmt.Sprintf("to %d pages while %d", pages-1, pages))
	same()
	apply(t).Want(0, "applied").WantSteps("pool")
	wantCheck(t, 0)

	shrink()
	writer, err := strconv.Atoi(c.SQL("select pid from pg_stat_activity where backend_type = 'background writer'"))
	rig.Must(t, err)
	rig.Must(t, syscall.Kill(writer, syscall.SIGKILL))
	rig.Await(t, "the recovery has failed", func() bool { return c.PID() == 0 })
	rig.Equal(t, "the cause in the log",
		strings.Contains(rig.Read(t, c.Log), "could not map anonymous shared memory"), true)
	wantCheck(t, 2).WantFinding("blocker", "start-would-fail")
}

func TestCheckForeseesAStartThatFails(t *testing.T) {
	c := applied(t)
	for _, broken := range []string{"shared_preload_libraries = absent", "shared_buffers = ="} {
		config := rig.Read(t, c.Config)
		c.Set(broken)
		wantCheck(t, 2).WantFinding("blocker", "start-would-fail")
		rig.Write(t, c.Config, config)
	}

	c.SQL("alter system set shared_buffers = '24MB'")
	wantCheck(t, 2).WantFinding("blocker", "start-would-fail", "no start hook", "apply --no-restart")
	c.Stop("fast")
	rig.Equal(t, "the start failing", c.TryStart() != nil, true)
	apply(t, "--no-restart", "--pgdata", c.DataDir).Want(0, "applied")
	wantCheck(t, 0)
	c.Start().WantHuge(true)

	c.Set("huge_pages = off")
	c.Restart()
	wantCheck(t, 1).WantFinding("warning", "huge-pages-off").WantFinding("warning", "idle-pages")
}

func TestCheckForeseesABootThatFails(t *testing.T) {
	applied(t)
	ours, short := rig.Read(t, persistedPool), fmt.Sprintf("vm.nr_hugepages = %d\n", rig.Pool(t)-1)
	rig.Write(t, persistedPool, short)
	wantCheck(t, 2).WantFinding("blocker", "boot-would-fail", persistedPool)
	rig.Must(t, os.Remove(persistedPool))
	wantCheck(t, 2).WantFinding("blocker", "boot-would-fail", "nothing reserves")

	rig.Write(t, persistedPool, ours)
	rig.Write(t, "/etc/sysctl.d/10-earlier.conf", short)
	wantCheck(t, 0)
	rig.Write(t, "/etc/sysctl.d/zzz-later.conf", short)
	wantCheck(t, 2).WantFinding("blocker", "boot-would-fail", "zzz-later.conf:1")
	apply(t).Want(0, "applied")
	wantCheck(t, 0)
}

func TestCheckFollowsAPolicyThatOnlyTheApplyWasGiven(t *testing.T) {
	running(t)
	rig.Write(t, "/etc/pghuge/once.toml", "[pool]\nheadroom = \"4MB\"\n")
	apply(t, "--policy", "/etc/pghuge/once.toml", "--no-restart").Want(0, "applied")
	report := wantCheck(t, 1).WantFinding("warning", "restart-owed")
	rig.Equal(t, "restart_pending", report.RestartPending, true)
	rig.Must(t, os.Remove("/etc/pghuge/once.toml"))
	rig.Equal(t, "the headroom taken for waste", report.Has("idle-pages") || wantCheck(t, 1).Has("idle-pages"), false)
}

func TestCheckDoesNotCountOnASysctlConfThatNoBootReads(t *testing.T) {
	rig.Real(t)
	rig.SetPool(t, 20)
	rig.NewCluster(t, "huge_pages = on").Start()
	rig.Write(t, "/etc/sysctl.conf", "vm.nr_hugepages = 20\n")
	rig.Pghuge(t, "check").WantFinding("blocker", "boot-would-fail")
	rig.Sh(t, "ln -s ../sysctl.conf /etc/sysctl.d/99-sysctl.conf")
	rig.Equal(t, "a failing boot, with the link", rig.Pghuge(t, "check").Has("boot-would-fail"), false)
}
