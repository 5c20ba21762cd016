package host

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// startContained runs a server in a PID namespace of its own.
func startContained(t *testing.T, c *rig.Cluster, options ...string) (pid int, stop func()) {
	t.Helper()
	server := c.Command("postgres", options...)
	server.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID
	rig.Must(t, server.Start())
	stop = func() {
		if server.ProcessState == nil {
			_, _ = server.Process.Signal(os.Interrupt), server.Wait()
		}
	}
	t.Cleanup(stop)
	rig.Await(t, "the container's server is up", func() bool { return c.Run("psql", "-c", "select") == nil })
	return server.Process.Pid, stop
}

func TestAServerInAContainerIsSizedExactlyAndKeepsItsPages(t *testing.T) {
	rig.Real(t)
	contained := rig.NewCluster(t)
	files := rig.Read(t, contained.Config)
	look := func() rig.ContainerReport { return rig.Pghuge(t, "status").Containers[0] }

	pid, stop := startContained(t, contained)
	need := look().PagesNeeded
	rig.Equal(t, "its page size", look().PageSizeActual, int64(os.Getpagesize()))
	wantCheck(t, 1).WantFinding("warning", "container-fallback", "try has fallen back", fmt.Sprint(need, " pages")).WantHas("no-cluster", false)
	_, text, _ := rig.Text(t, "status")
	wantText(t, text, fmt.Sprint("the container of process ", pid), fmt.Sprintf("hugepages-2Mi: %dMi", 2*need))
	stop()

	_, stop = startContained(t, contained, "-c", "huge_pages=off")
	wantCheck(t, 0)
	stop()

	for _, pages := range []int{need - 1, need} {
		stop()
		rig.SetPool(t, pages)
		pid, stop = startContained(t, contained)
		rig.Equal(t, fmt.Sprint("being on huge pages with ", pages), look().OnHugePages, pages == need)
		rig.Equal(t, "its need", look().PagesNeeded, need)
	}
	wantCheck(t, 0)

	own := rig.NewCluster(t).Start()
	ownNeed := apply(t).Want(0, "applied").WantFinding("info", "in-container").Cluster(own.DataDir).PagesNeeded
	rig.Equal(t, "the pool", rig.Pool(t), need+ownNeed)
	restart(t).Want(0, "unchanged")
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the pool after the rollback", rig.Pool(t), need)
	rig.Equal(t, "its mapping", strings.Contains(rig.Read(t, fmt.Sprintf("/proc/%d/maps", pid)), "/anon_hugepage"), true)
	rig.Equal(t, "its configuration", rig.Read(t, contained.Config), files)
}
