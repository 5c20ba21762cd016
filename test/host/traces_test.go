package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

func TestBootWithNothingToDoPrintsNothing(t *testing.T) {
	running(t)
	apply(t).WantSuccess()
	code, stdout, stderr := rig.Text(t, "boot")
	rig.Equal(t, "the output", fmt.Sprint(code, stdout, stderr), "0")

	rig.SetPool(t, rig.Pool(t)+2)
	_, stdout, _ = rig.Text(t, "boot")
	rig.Equal(t, "a change is shown", strings.Contains(stdout, "shrink the 2MB pool"), true)
}

func TestALaterRunRemovesTheScratchDirectoryOfAKilledProbe(t *testing.T) {
	running(t)
	scratches := func() int {
		dirs, _ := filepath.Glob("/dev/shm/pghuge-scratch-*")
		return len(dirs)
	}
	rig.Await(t, "a kill meets a probe", func() bool {
		run := rig.Command(t, nil, "plan")
		rig.Must(t, run.Start())
		ended := make(chan error, 1)
		go func() { ended <- run.Wait() }()
		for scratches() == 0 && len(ended) == 0 {
			time.Sleep(time.Millisecond)
		}
		_ = run.Process.Kill()
		<-ended
		return scratches() > 0
	})
	plan(t).WantSuccess()
	rig.Equal(t, "the scratch directories", scratches(), 0)
}

// Each package's own script runs after a real apply, and after its rollback.
func TestRemovalWarnsOnlyWhileSomethingIsApplied(t *testing.T) {
	running(t)
	const (
		usual, moved = "/var/lib/prometheus/node-exporter/pghuge.prom", "/var/lib/prometheus/moved.prom"
		dropIns      = "/etc/systemd/system/pghuge-check.service.d"
	)
	t.Cleanup(func() { rig.Sh(t, `rm -rf /var/lib/prometheus "$1"`, dropIns) })
	rig.Write(t, dropIns+"/override.conf", "[Service]\nEnvironment=\"PGHUGE_METRICS="+moved+"\"\n")
	rig.Must(t, os.MkdirAll(filepath.Dir(usual), 0o755))
	remove := func(when string, warns bool) {
		rig.Text(t, "check", "--format", "prometheus", "--out", usual)
		metrics := rig.Read(t, usual)
		for _, script := range []string{"deb/postrm.sh remove", "rpm/postun.sh 0"} {
			rig.Write(t, usual, metrics)
			rig.Write(t, moved, metrics)
			out := rig.Sh(t, `sh "$1"/packaging/`+script, rig.Repo())
			rig.Equal(t, script+" warns "+when, strings.Contains(out, "the resize protection is gone"), warns)
			rig.Equal(t, script+" says anything "+when, out != "", warns)
			rig.Equal(t, "the metrics left", rig.Sh(t, "find /var/lib/prometheus -type f"), "")
		}
	}
	remove("before an apply", false)
	rig.Policy(t, "[boot]\nreserve = \"none\"\n") // so that only the state shows the apply
	apply(t).WantSuccess()
	remove("after an apply", true)
	rig.Sh(t, "mv /var/lib/pghuge/state.json /var/lib/pghuge.saved")
	remove("without the state", true)
	rig.Sh(t, "mv /var/lib/pghuge.saved /var/lib/pghuge/state.json")
	rollback(t, "--all").WantSuccess()
	remove("after the rollback", false)

	rig.Policy(t, "")
	elsewhere := "--state-dir=/var/lib/pghuge/elsewhere"
	apply(t, elsewhere).WantSuccess()
	remove("with the state elsewhere", true)
	rollback(t, "--all", elsewhere).WantSuccess()
	remove("after that rollback", false)
}
