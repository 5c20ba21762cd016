package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// owed is what a report says is left to do, for the host and for its one cluster.
type owed struct{ restart, clusterRestart, reboot bool }

func owedIn(r rig.Report, c *rig.Cluster) owed {
	return owed{r.RestartPending, r.Cluster(c.DataDir).RestartPending, r.RebootRequired}
}

func TestRunStatusAndCheckAgreeOnWhatIsOwed(t *testing.T) {
	c := running(t)
	nothing, restart, reboot := owed{}, owed{restart: true, clusterRestart: true}, owed{reboot: true}
	const template = "[postgres]\nedit_config = false"
	for _, step := range []struct {
		policy, command string
		want            owed
	}{
		{"", "apply --yes --at-boot", reboot},
		{"", "boot", reboot},
		{"", "rollback --yes", nothing},
		{"", "apply --yes --no-restart", restart},
		{"", "boot", restart},
		{"", "apply --yes", nothing},
		{"", "rollback --yes --no-restart", restart},
		{"", "boot", restart},
		{"", "rollback --yes", nothing},
		{template, "apply --yes --no-restart", restart},
		{template, "rollback --yes", nothing},
	} {
		rig.Policy(t, step.policy)
		for _, command := range []string{step.command, "status", "check"} {
			if got := owedIn(rig.Pghuge(t, strings.Fields(command)...), c); got != step.want {
				t.Errorf("after %q with the policy %q, %q says %+v, want %+v",
					step.command, step.policy, command, got, step.want)
			}
		}
	}
}

func TestStatusAndCheckAgreeAfterAnOperatorsChanges(t *testing.T) {
	c := running(t)
	agree := func(when string) {
		t.Helper()
		if status, check := owedIn(rig.Pghuge(t, "status"), c), owedIn(rig.Pghuge(t, "check"), c); status != check {
			t.Errorf("%s, status says %+v and check %+v", when, status, check)
		}
	}
	c.Set("huge_pages = on")
	agree("with on set by hand")
	apply(t, "--no-restart").Want(0, "applied")
	rig.Policy(t, fmt.Sprintf("[[cluster]]\ndata_dir = %q\nskip = true", c.DataDir))
	agree("with a skip")
	rig.Policy(t, "")
	for _, mode := range []string{"try", "off"} {
		c.Set("huge_pages = " + mode)
		agree("back on " + mode)
	}
	c.Stop("fast")
	agree("once stopped")
}

func TestCheckBesideARunSaysSoAndIsNotCritical(t *testing.T) {
	wantInProgress := func(t *testing.T) {
		t.Helper()
		report := rig.Pghuge(t, "check")
		if report.Code == 2 || !report.Has("run-in-progress") {
			t.Errorf("want run-in-progress and nothing critical\nexit %d\n%s", report.Code, report.Stdout)
		}
	}
	t.Run("in a restart", func(t *testing.T) {
		_, hold, awaitHeld, open := gated(t)
		for _, command := range []string{"apply", "rollback"} {
			hold()
			run := rig.Command(t, nil, command, "--yes")
			rig.Must(t, run.Start())
			awaitHeld()
			wantInProgress(t)
			open()
			run.Report().Want(0, "applied")
			rig.Pghuge(t, "check").WantHas("run-in-progress", false)
		}
	})
	t.Run("before the pool has grown", func(t *testing.T) {
		c := running(t)
		c.Set("huge_pages = on")
		for _, command := range [][]string{{"apply", "--yes"}, {"boot"}} {
			stall := c.Stall("true")
			run := rig.Command(t, nil, append(command, "--bindir", stall.BinDir)...)
			rig.Must(t, run.Start())
			stall.Await()
			wantInProgress(t)
			run.Kill()
			stall.Fail()
			wantCheck(t, 2).WantHas("run-in-progress", false)
		}
	})
	t.Run("at any moment", func(t *testing.T) {
		running(t)
		const script = `(for i in 1 2 3; do pghuge apply --yes; pghuge rollback --yes; done) >/dev/null 2>&1 &
			while kill -0 $! 2>/dev/null; do pghuge check || true; done
			wait $!`
		lines := rig.Sh(t, script)
		if strings.Contains(lines, "PGHUGE CRITICAL") || !strings.Contains(lines, "PGHUGE ") {
			t.Fatalf("want results, and none critical:\n%s", lines)
		}
	})
}

func TestAClusterThatIsDownIsNotCalledProtected(t *testing.T) {
	c := running(t)
	wantVerdict := func(want string) rig.Report {
		t.Helper()
		status := rig.Pghuge(t, "status").Want(0, "unchanged")
		rig.Equal(t, "the verdict of status", status.Cluster(c.DataDir).Verdict, want)
		rig.Equal(t, "the verdict of check", rig.Pghuge(t, "check").Cluster(c.DataDir).Verdict, want)
		return status
	}
	apply(t).Want(0, "applied")
	c.Stop("immediate")
	wantCheck(t, 2).WantFinding("blocker", "cluster-down")
	wantVerdict("unknown")
	_, text, _ := rig.Text(t, "status")
	rig.Equal(t, "the verdict in\n"+text, strings.Contains(text, "verdict: unknown"), true)

	// A timer's run does not make an outage normal, and an operator's apply does.
	rig.Pghuge(t, "boot").WantSuccess()
	wantCheck(t, 2).WantFinding("blocker", "cluster-down")
	apply(t).WantSuccess()
	wantCheck(t, 0)
	wantVerdict("protected")
}

func TestStatusSaysThatAClusterCouldNotStart(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t)
	apply(t, "--pgdata", c.DataDir).Want(0, "applied")
	config := rig.Read(t, c.Config)
	faults := []string{"shared_buffers = 128MB", "shared_preload_libraries = absent", "hba_file = '/absent'"}
	for _, verdict := range []string{"unknown", "protected"} {
		for _, fault := range faults {
			t.Log(fault)
			c.Set(fault)
			wantCheck(t, 2).WantFinding("blocker", "start-would-fail")
			status := rig.Pghuge(t, "status").Want(0, "unchanged").WantHas("start-would-fail", true)
			rig.Equal(t, "the verdict", status.Cluster(c.DataDir).Verdict, verdict)
			rig.Write(t, c.Config, config)
		}
		rig.Pghuge(t, "status").WantHas("start-would-fail", false)
		if c.PID() == 0 {
			c.Start()
		}
	}
}

func TestWithoutRootAServerThatCannotBeMatchedIsNotCalledStopped(t *testing.T) {
	c := running(t) // without -D, so that only its working directory and its environment name the cluster
	nobody := []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"}
	report := rig.Command(t, nobody, "status", "--pgdata", c.DataDir).Report()
	clusters := decoded[struct{ Clusters []map[string]any }](t, report).Clusters
	if running, present := clusters[0]["running"]; !present || running != nil {
		t.Errorf("running is %v, want null", running)
	}
	text := rig.Sh(t, `"$@"`, append(nobody, "pghuge", "status", "--pgdata", c.DataDir)...)
	rig.Equal(t, "calling it stopped in\n"+text, strings.Contains(text, ", stopped"), false)
}

func TestAConfigurationPastOurLimitsIsUnknownAndNotCritical(t *testing.T) {
	c := running(t)
	c.Write("conf.d/empty.conf", "")
	c.Set("include_dir 'conf.d'")
	apply(t).Want(0, "applied")
	for name, script := range map[string]string{
		"files":    `touch {1..1001}.conf`,
		"settings": `printf 'work_mem = 4MB\n%.0s' {0..100000} >many.conf`,
		"bytes":    `head -c 17M /dev/zero | tr '\0' '\n' >large.conf`,
	} {
		t.Run(name, func(t *testing.T) {
			rig.Sh(t, `cd "$1/conf.d"; rm -f ./*; `+script, c.DataDir)
			rig.Pghuge(t, "check").Want(3, "unchanged").WantHas("start-would-fail", false)
			rig.Pghuge(t, "status").WantHas("start-would-fail", false)
			defer untouched(t, c)()
			apply(t).Want(1, "refused")
		})
	}
}

// neighbourRuns are the runs that resize the pool on behalf of one cluster, which has this unit.
func neighbourRuns(unit string) [][]string {
	return [][]string{{"boot", "--unit", unit}, {"boot"}, {"apply", "--yes", "--cluster", unit}}
}

func TestEverySpellingOfASettingKeepsAClustersPages(t *testing.T) {
	rig.Real(t)
	c, neighbour := rig.NewCluster(t), rig.NewCluster(t)
	unit := neighbour.AddUnit()
	apply(t, "--pgdata", c.DataDir).Want(0, "applied")
	apply(t, "--cluster", unit).Want(0, "applied")
	pages := rig.Pool(t)
	for _, settings := range []string{
		"shared_memory_type = MMAP\nhuge_pages = ON",
		"Shared_Memory_Type 'Mmap'\nHUGE_PAGES = 'True'\nssl = Of",
		"huge_pages = 1\nlogging_collector = N",
	} {
		t.Log(settings)
		c.Set(settings)
		for _, args := range neighbourRuns(unit) {
			rig.Pghuge(t, args...).Want(0, "unchanged")
			wantReserved(t, pages)
		}
		wantCheck(t, 0)
	}
	c.Start().WantHuge(true)

	c.Set("shared_memory_type = SysV")
	wantCheck(t, 2).WantFinding("blocker", "start-would-fail", "shared_memory_type")
}

func TestAStoppedManualClusterWithoutAHookKeepsItsPages(t *testing.T) {
	rig.Real(t)
	major := strconv.Itoa(rig.DebianMajor(t))
	rig.Sh(t, `LC_ALL=C pg_createcluster "$1" spare --start-conf=manual -o shared_buffers=16MB -o listen_addresses= \
		-- --no-sync; pg_ctlcluster "$1" spare start`, major)
	stop := func() {
		lock, _ := os.ReadFile("/var/lib/postgresql/" + major + "/spare/postmaster.pid")
		if pid, _, _ := strings.Cut(string(lock), "\n"); pid != "" {
			rig.Sh(t, `pg_ctlcluster "$1" spare stop; tail --pid="$2" -s 0.01 -f /dev/null`, major, pid)
		}
	}
	t.Cleanup(stop)
	need := apply(t).Want(0, "applied").Cluster(major + "/spare").PagesNeeded
	stop()
	apply(t).Want(0, "unchanged")
	wantReserved(t, need)

	neighbour := rig.NewCluster(t, "huge_pages = off")
	unit := neighbour.AddUnit()
	both := need + apply(t, "--cluster", unit).Want(0, "applied").Cluster(unit).PagesNeeded
	for _, args := range neighbourRuns(unit) {
		rig.Pghuge(t, args...).Want(0, "unchanged")
		wantReserved(t, both)
	}
	rollback(t).Want(0, "applied")
	wantReserved(t, need)
	rig.Sh(t, `pg_ctlcluster "$1" spare start`, major)
}
