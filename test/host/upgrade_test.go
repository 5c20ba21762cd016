package host

import (
	"os/exec"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// firstRelease is the commit of the release that wrote format 1.
const firstRelease = "2807f47"

// released builds that release, and returns a function that runs it. A saved plan holds digests of paths,
// ports and settings, so a file kept in testdata would fit only the host that it was made on.
func released(t *testing.T) func(args ...string) rig.Report {
	rig.Real(t)
	if exec.Command("git", "-C", rig.Repo(), "cat-file", "-e", firstRelease).Run() != nil {
		rig.Lacks(t, "the git history, back to "+firstRelease)
	}
	// The directory is the sandbox's own, and with a fixed name Go's build cache serves it.
	const dir = "/var/lib/release"
	rig.Sh(t, `mkdir -p "$3"; git -C "$1" archive "$2" | tar -x -C "$3"; cd "$3"
		CGO_ENABLED=0 go build -trimpath -buildvcs=false -o bin/ ./cmd/pghuge`, rig.Repo(), firstRelease, dir)
	return func(args ...string) rig.Report {
		t.Helper()
		return rig.Command(t, []string{"env", "PATH=" + dir + "/bin:/usr/sbin:/usr/bin:/bin"}, args...).Report()
	}
}

func TestAPlanThatTheFirstReleaseSavedStillRuns(t *testing.T) {
	release := released(t)
	c := running(t, "listen_addresses = '127.0.0.1'")
	files, saved := c.Files(), t.TempDir()+"/plan.json"
	for _, test := range []struct {
		flags []string
		steps string
	}{
		{nil, "pool file setting restart"},
		{[]string{"--no-restart", "--pgdata", c.DataDir, "--page-size", "2MB"}, "pool file setting"},
	} {
		release(append([]string{"plan", "--out", saved}, test.flags...)...).Want(0, "planned").WantSteps(test.steps)
		rig.Policy(t, "[restart]\nbefore = ['false']") // which that plan has not shown
		for _, restart := range apply(t, saved).Want(0, "applied").WantSteps(test.steps).Restarts {
			rig.Equal(t, "the blocks noted", restart.BlocksNoted, 0)
		}
		rig.Policy(t, "")
		c.WantHuge(test.flags == nil)
		rollback(t).Want(0, "applied")
		wantNothingLeft(t, files, c)
	}

	release("plan", "--out", saved).Want(0, "planned")
	c.Set("shared_buffers = 24MB")
	apply(t, saved).Want(1, "refused").WantError("plan-stale")
}

func TestWhatTheFirstReleaseLeftOwedIsFinished(t *testing.T) {
	release := released(t)
	a, b := running(t, "huge_pages = off"), rig.NewCluster(t, "huge_pages = off").Start()
	files := filesOf(a, b)
	release("apply", "--yes", "--no-restart").Want(0, "applied")
	rig.Equal(t, "restart_pending", wantCheck(t, 1).RestartPending, true)
	need := apply(t).Want(0, "applied").WantSteps("on-demand file restart restart").Cluster(b.DataDir).PagesNeeded
	wantCheck(t, 0)
	rollback(t, "--pgdata", a.DataDir).Want(0, "applied")
	wantReserved(t, need)
	rollback(t).Want(0, "applied")
	wantNothingLeft(t, files, a, b)

	rig.Sh(t, "rm -r /var/lib/pghuge")
	release("apply", "--yes").Want(0, "applied")
	release("rollback", "--yes", "--no-restart").Want(0, "applied")
	rollback(t).Want(0, "applied")
	wantNothingLeft(t, files, a, b)
}
