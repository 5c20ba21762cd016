package host

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func filesOf(clusters ...*rig.Cluster) (files string) {
	for _, c := range clusters {
		files += c.Files()
	}
	return files
}

// wantNothingLeft asserts that the pool is empty, the files are as filesOf saw them, and no rollback has more to do.
func wantNothingLeft(t *testing.T, files string, clusters ...*rig.Cluster) {
	t.Helper()
	rig.Equal(t, "the sysctl files", rig.Sh(t, "ls -A /etc/sysctl.d"), "")
	rig.Equal(t, "the files", filesOf(clusters...), files)
	rig.Equal(t, "the pool", rig.Pool(t), 0)
	rollback(t, "--all").Want(0, "unchanged")
}

// wantReserved asserts the pool of now and that of the next boot.
func wantReserved(t *testing.T, pages int) {
	t.Helper()
	rig.Equal(t, "the pool", rig.Pool(t), pages)
	rig.Equal(t, "the persisted count", rig.Sh(t, `sed -n 's/^vm.nr_hugepages = //p' "$1"`, persistedPool),
		fmt.Sprint(pages))
}

func TestRollbacksAfterAResizeLeaveNothing(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "include 'size'")
	c.Write("size", "shared_buffers = 16MB")
	unit := c.AddUnit()
	files := c.Start().Files()
	for _, test := range []struct {
		buffers   string
		refit     []string
		rollbacks int
	}{
		{"24MB", []string{"apply", "--yes"}, 2},
		{"8MB", []string{"apply", "--yes"}, 2},
		{"16MB", []string{"boot"}, 1},
		{"24MB", []string{"boot", "--unit", unit}, 1},
	} {
		t.Logf("%+v", test)
		apply(t).Want(0, "applied")
		c.Write("size", "shared_buffers = "+test.buffers)
		rig.Pghuge(t, test.refit...).Want(0, "applied")
		for range test.rollbacks {
			rollback(t).WantSuccess()
		}
		c.WantHuge(false)
		wantNothingLeft(t, files, c)
	}
}

// threeClusters begins a test with three running clusters of different sizes that write to one log.
func threeClusters(t *testing.T, settings ...string) (a, b, c *rig.Cluster) {
	rig.Real(t)
	start := func(buffers string) *rig.Cluster {
		c := rig.NewCluster(t, append(settings, "shared_buffers = "+buffers, "max_connections = 20")...)
		c.Log = "/var/lib/postgresql/shared.log"
		return c.Start()
	}
	return start("2MB"), start("6MB"), start("10MB")
}

func TestOneServerIsDownAtATime(t *testing.T) {
	a, b, c := threeClusters(t)
	files := filesOf(a, b, c)
	for _, command := range []string{"apply", "rollback"} {
		rig.Write(t, a.Log, "")
		rig.Pghuge(t, command, "--yes").Want(0, "applied")
		events := regexp.MustCompile(`shutdown request|ready to accept`).FindAllString(rig.Read(t, a.Log), -1)
		rig.Equal(t, "the order in the "+command, strings.Join(events, ", ")+", ",
			strings.Repeat("shutdown request, ready to accept, ", 3))
		for _, each := range []*rig.Cluster{a, b, c} {
			each.WantHuge(command == "apply")
		}
	}
	wantNothingLeft(t, files, a, b, c)
}

func TestAStopThatHangsInARollbackLeavesTheOthersRunning(t *testing.T) {
	a, hung, c := threeClusters(t, "huge_pages = off")
	files := filesOf(a, hung, c)
	apply(t).Want(0, "applied")
	rig.Policy(t, "[restart]\ntimeout = \"3s\"")
	resume := hung.HangStop()
	rollback(t).Want(4, "needs_attention").WantError("server-busy", hung.DataDir)
	a.WantHuge(false)
	c.WantHuge(true)

	rollback(t, "--pgdata", c.DataDir).Want(0, "applied")
	c.WantHuge(false)

	resume()
	rig.Policy(t, "")
	rollback(t).Want(0, "applied")
	for _, each := range []*rig.Cluster{a, hung, c} {
		each.WantHuge(false)
	}
	wantNothingLeft(t, files, a, hung, c)
}

func TestARollbackOfOneClusterLeavesTheOthers(t *testing.T) {
	a, b, c := threeClusters(t, "huge_pages = off")
	name, files, config := b.AddUnit(), filesOf(a, b, c), rig.Read(t, b.Config)
	report := apply(t).Want(0, "applied")
	need := func(c *rig.Cluster) int { return report.Cluster(c.DataDir).PagesNeeded }
	first, last := a.PID(), c.PID()

	same := untouched(t, b)
	rollback(t, "--cluster", name, "--dry-run").Want(0, "planned")
	rollback(t, "--cluster", "17/mian").Want(1, "refused").WantError("cluster-not-found")
	same()

	rollback(t, "--cluster", name).Want(0, "applied")
	b.WantHuge(false)
	rig.Equal(t, "its configuration", rig.Read(t, b.Config), config)
	rig.Equal(t, "the other postmasters", [2]int{a.PID(), c.PID()}, [2]int{first, last})
	wantReserved(t, need(a)+need(c))
	rig.Equal(t, "the apply being rolled back", rig.Pghuge(t, "history").Runs[0].RolledBack, false)
	rollback(t, "--cluster", name).Want(0, "unchanged")
	rig.Pghuge(t, "boot").Want(0, "unchanged")
	rig.Pghuge(t, "boot", "--unit", name).Want(0, "unchanged")
	rig.Pghuge(t, "check", "--pgdata", a.DataDir, "--pgdata", c.DataDir).Want(0, "unchanged")

	rollback(t, "--pgdata", a.DataDir).Want(0, "applied")
	a.WantHuge(false)
	c.WantHuge(true)
	wantReserved(t, need(c))

	pid := b.PID()
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the postmaster that was rolled back first", b.PID(), pid)
	wantNothingLeft(t, files, a, b, c)
}

func TestRollingBackEachClusterInTurnLeavesNothing(t *testing.T) {
	a, b := running(t), rig.NewCluster(t).Start()
	files, config := filesOf(a, b), rig.Read(t, a.Config)
	apply(t).Want(0, "applied")
	pages := rig.Pool(t)
	rollback(t, "--pgdata", a.DataDir).Want(0, "applied")
	rig.Equal(t, "its configuration", rig.Read(t, a.Config), config)
	// Back on try it takes whatever pages are free, so without room for it its neighbour could not start.
	wantReserved(t, pages)

	rollback(t, "--pgdata", b.DataDir).Want(0, "applied")
	b.WantHuge(false)
	rollback(t).WantSuccess()
	a.WantHuge(false)
	wantNothingLeft(t, files, a, b)
}

func TestALostStateIsRebuiltFromTheRuns(t *testing.T) {
	rig.Real(t)
	const found = 3
	rig.SetPool(t, found)
	c := rig.NewCluster(t, "include 'size'")
	c.Write("size", "")
	unit := c.AddUnit()
	files := c.Start().Files()
	lose := func() { rig.Must(t, os.RemoveAll("/var/lib/pghuge/state.json")) }
	apply(t).Want(0, "applied")

	lose()
	for _, command := range []string{"status", "check", "plan"} {
		rig.Pghuge(t, command).WantHas("state-rebuilt", true)
	}
	rig.Equal(t, "a state from the dry runs", rig.Sh(t, "find /var/lib/pghuge -name state.json"), "")
	apply(t).Want(0, "unchanged").WantHas("state-rebuilt", true)
	wantCheck(t, 0).WantHas("state-rebuilt", false)

	lose()
	c.Stop("fast")
	c.Write("size", "shared_buffers = 24MB")
	rig.Pghuge(t, "boot", "--unit", unit).Want(0, "applied")
	c.Start().WantHuge(true)

	lose()
	rollback(t).Want(0, "applied")
	c.WantHuge(false)
	rig.Equal(t, "the pool", rig.Pool(t), found)
	rig.Equal(t, "the files", c.Files(), files)

	// Only an apply takes back a rollback.
	lose()
	rig.Pghuge(t, "boot").Want(0, "unchanged")
}

func TestAnApplyAfterALostStateKeepsTheFirstPool(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t)
	files := c.Files()
	apply(t, "--pgdata", c.DataDir).Want(0, "applied")
	rig.Must(t, os.Remove("/var/lib/pghuge/state.json"))
	apply(t, "--pgdata", c.DataDir).Want(0, "unchanged")
	rollback(t).Want(0, "applied")
	wantNothingLeft(t, files, c)
}
