package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestNoRestartLeavesItOwedAndTheNextApplyPaysOnce(t *testing.T) {
	c := running(t)
	pid, files := c.PID(), c.Files()
	report := apply(t, "--no-restart", "--detailed-exitcode").Want(3, "applied").WantSteps("pool file setting")
	rig.Equal(t, "restart_pending", report.RestartPending, true)
	rig.Equal(t, "the postmaster", c.PID(), pid)
	rig.Equal(t, "restart_pending in status", rig.Pghuge(t, "status").RestartPending, true)

	apply(t, "--detailed-exitcode").Want(0, "applied").WantSteps("restart")
	c.WantHuge(true)
	check := untouched(t, c)
	apply(t, "--detailed-exitcode").Want(0, "unchanged")
	check()

	// The two applies are one job, and so one rollback.
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the files", c.Files(), files)
	c.WantHuge(false)
}

func TestRollbackWithoutARestartKeepsThePagesUntilTheNext(t *testing.T) {
	c := running(t)
	files := c.Files()
	apply(t).Want(0, "applied")
	pid, pool := c.PID(), rig.Pool(t)
	rollback(t, "--no-restart", "--detailed-exitcode").Want(3, "applied")
	rig.Equal(t, "the files", c.Files(), files)
	rig.Equal(t, "the postmaster", c.PID(), pid)
	rig.Equal(t, "vm.nr_hugepages", rig.Sh(t, "cat /proc/sys/vm/nr_hugepages"), strconv.Itoa(pool))

	rollback(t).Want(0, "applied").WantSteps("stop pool start")
	rig.Equal(t, "the pool", rig.Pool(t), 0)
	c.WantHuge(false)
}

func TestOtherProgramsKeepTheirPages(t *testing.T) {
	c := running(t)
	need := plan(t).Cluster(c.DataDir).PagesNeeded
	found := 60 + need - 1
	rig.SetPool(t, found)
	release := rig.Hold(t, 60)

	apply(t).Want(0, "applied").WantFinding("warning", "idle-pages-used")
	rig.Equal(t, "the pool", rig.Pool(t), 60+need)
	apply(t).Want(0, "unchanged")
	release()
	apply(t).Want(0, "unchanged") // they may come back for them
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the pool after the rollback", rig.Pool(t), found)
}

func TestThePoolShrinksOnlyOnceTheServerHasLetGo(t *testing.T) {
	c := running(t, "shared_buffers = 64MB")
	apply(t).Want(0, "applied")
	pid, large := c.PID(), rig.Pool(t)
	c.Set("shared_buffers = 16MB")

	small := apply(t).Want(0, "applied").WantSteps("file").WantFinding("info", "pages-still-held").
		Cluster(c.DataDir).PagesNeeded
	rig.Equal(t, "the postmaster", c.PID(), pid)
	rig.Equal(t, "vm.nr_hugepages", rig.Sh(t, "cat /proc/sys/vm/nr_hugepages"), strconv.Itoa(large))
	// Crash recovery maps the old size again.
	_ = c.Run("psql", "-c", "copy (select) to program 'kill -9 $PPID'")
	rig.Await(t, "it has recovered", func() bool { return c.Run("psql", "-c", "select") == nil })
	rig.Equal(t, "a recovery in the log", strings.Contains(rig.Read(t, c.Log), "reinitializing"), true)

	c.Restart()
	apply(t).Want(0, "applied").WantSteps("pool")
	rig.Equal(t, "the pool", rig.Pool(t), small)
}

func TestSeveralClustersShareThePoolAndAreRolledBackInTurn(t *testing.T) {
	a := running(t)
	b := rig.NewCluster(t, "shared_buffers = 32MB", "huge_pages = off").Start()
	onTry := rig.NewCluster(t, "shared_buffers = 8MB").Start()
	status := rig.Pghuge(t, "status")
	need := func(c *rig.Cluster) int { return status.Cluster(c.DataDir).PagesNeeded }
	bystander := onTry.PID()

	apply(t, "--pgdata", a.DataDir).Want(0, "applied")
	rig.Equal(t, "the pool, with room for the cluster on try", rig.Pool(t), need(a)+need(onTry))
	first := a.PID()
	apply(t, "--pgdata", b.DataDir).Want(0, "applied")
	rig.Equal(t, "the pool", rig.Pool(t), need(a)+need(b)+need(onTry))

	rollback(t).Want(0, "applied")
	b.WantHuge(false)
	rig.Equal(t, "the first cluster's postmaster", a.PID(), first)
	rig.Equal(t, "the pool after one rollback", rig.Pool(t), need(a)+need(onTry))

	apply(t, "--pgdata", b.DataDir).Want(0, "applied")
	b.Stop("fast")
	apply(t, "--pgdata", a.DataDir).Want(0, "unchanged") // stopped is not gone
	rig.Must(t, os.RemoveAll(b.DataDir))
	apply(t, "--pgdata", a.DataDir).Want(0, "applied").WantFinding("info", "cluster-released")
	rig.Equal(t, "the pool without the cluster that is gone", rig.Pool(t), need(a)+need(onTry))

	rollback(t, "--all").Want(0, "applied")
	rig.Equal(t, "the pool at the end", rig.Pool(t), 0)
	rig.Equal(t, "the bystander's postmaster", onTry.PID(), bystander)
}

func TestARestartKeepsOptionsEnvironmentAndLogWhateverTheNames(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "logging_collector = on")
	c.Move(`/var/lib/postgresql/it's "$(touch pwned)" %n`)
	c.Start(`-c 'application_name=a "b" $c'`, "-N 30")
	rig.Write(t, c.Log, "")

	apply(t).Want(0, "applied")
	c.WantHuge(true)
	rig.Equal(t, "max_connections", c.SQL("show max_connections"), "30")
	process := fmt.Sprintf("/proc/%d/", c.PID())
	rig.Equal(t, "the quoted option",
		strings.Contains(rig.Read(t, process+"cmdline"), "\x00"+`application_name=a "b" $c`+"\x00"), true)
	rig.Equal(t, "the environment", strings.Contains(rig.Read(t, process+"environ"), "TEST_MARK=kept"), true)
	rig.Equal(t, "the log", strings.Contains(rig.Read(t, c.Log), "redirecting log output"), true)
	rig.Equal(t, "ignored hang-ups",
		rig.Sh(t, `echo $((0x$(awk '/^SigIgn/ { print $2 }' "$1") & 1))`, process+"status"), "0")
	rollback(t).Want(0, "applied")
}

func TestDebiansLayoutWithoutSystemd(t *testing.T) {
	rig.Real(t)
	major := strconv.Itoa(rig.DebianMajor(t))
	rig.Sh(t, `for name in up down; do LC_ALL=C pg_createcluster "$1" $name -o shared_buffers=16MB -o listen_addresses= -- --no-sync; done
		pg_ctlcluster "$1" up start`, major)
	t.Cleanup(func() { rig.Sh(t, `pg_ctlcluster "$1" up stop; sleep 0.2`, major) })

	options := "/etc/postgresql/" + major + "/down/pg_ctl.conf"
	rig.Write(t, options, "pg_ctl_options = '-o --huge_pages=off'\n")
	apply(t).WantRefusal("setting-overridden", options)
	rig.Write(t, options, "")

	report := apply(t).Want(0, "applied").WantSteps("pool file setting setting restart")
	up, down := report.Cluster(major+"/up"), report.Cluster(major+"/down")
	rig.Equal(t, "on huge pages", up.OnHugePages, true)
	rig.Equal(t, "the stopped cluster's setting", down.Configured, "on")
	rig.Equal(t, "the stopped cluster running", down.Running, false)
	rig.Equal(t, "the pool", rig.Pool(t), up.PagesNeeded+down.PagesNeeded)

	// pg_ctlcluster would stop a disabled cluster and then refuse to start it.
	rig.Write(t, "/etc/postgresql/"+major+"/up/start.conf", "disabled\n")
	rig.Equal(t, "a way back through pg_ctl", strings.Contains(rollback(t, "--dry-run").Stdout, "up with pg_ctl ("), true)

	// Another user sees less, and is told so.
	seen := rig.Command(t, []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"}, "status").
		Report().Want(0, "unchanged")
	rig.Equal(t, "on huge pages, without root", seen.Cluster(major+"/up").OnHugePages, true)
	rig.Equal(t, "sizing, without root", seen.Cluster(major+"/up").Sizing, "estimate")
	rig.Command(t, []string{"setpriv", "--reuid=nobody"}, "apply", "--yes").Report().Want(1, "refused").
		WantError("needs-root")
}

func TestATemplateMayOwnTheConfiguration(t *testing.T) {
	c := running(t)
	rig.Policy(t, "[postgres]\nedit_config = false\n[pool]\nheadroom = \"4MB\"\n[boot]\nreserve = \"none\"")
	files := c.Files()
	report := apply(t).Want(0, "applied").WantSteps("pool restart").WantFinding("warning", "setting-unmanaged").
		WantFinding("warning", "not-persisted")
	c.WantHuge(true)
	rig.Equal(t, "the pool", rig.Pool(t), report.Cluster(c.DataDir).PagesNeeded+2)
	rig.Equal(t, "the files", c.Files(), files)
	apply(t).Want(0, "unchanged")
	rollback(t).Want(0, "applied")
	c.WantHuge(false)
}

func TestASavedPlanRunsOnlyOnTheHostThatItWasMadeFor(t *testing.T) {
	c := running(t)
	const saved = "/var/lib/plan.json"
	plan(t, "--out", saved).Want(0, "planned")
	c.SQL("alter system set work_mem = '5MB'")
	check := untouched(t, c)
	apply(t, saved).Want(1, "refused").WantError("plan-stale", "restart")
	check()

	plan(t, "--out", saved, "--no-restart").Want(0, "planned")
	apply(t, saved, "--page-size", "1GB").Want(64, "refused")
	c.Restart() // a new postmaster is no change that matters
	apply(t, saved).Want(0, "applied").WantSteps("pool file setting")
}

func TestAnotherCountForTheBootIsDisabledAndComesBack(t *testing.T) {
	c := running(t)
	rig.Write(t, "/etc/sysctl.conf", "vm.swappiness = 1\nvm/nr_hugepages=7")
	rig.Must(t, os.Symlink("../sysctl.conf", "/etc/sysctl.d/99-sysctl.conf"))
	rig.Write(t, "/etc/sysctl.d/10-loses.conf", "vm.nr_hugepages = 8\n")
	files := c.Files()

	rig.Write(t, "/run/sysctl.d/zzzz-late.conf", "\n-vm.nr_hugepages = 9\n")
	apply(t).WantRefusal("sysctl-conflict", "/run/sysctl.d/zzzz-late.conf:2")
	rig.Must(t, os.RemoveAll("/run/sysctl.d"))

	apply(t).Want(0, "applied").WantSteps("pool file file setting restart").
		WantFinding("warning", "sysctl-conflict", "/etc/sysctl.conf:2")
	rig.Equal(t, "sysctl.conf", rig.Read(t, "/etc/sysctl.conf"), "vm.swappiness = 1\n#pghuge-disabled# vm/nr_hugepages=7")
	apply(t).Want(0, "unchanged")
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the files", c.Files(), files)
}

func TestRollbackKeepsOtherPeoplesEdits(t *testing.T) {
	c := running(t)
	c.SQL("alter system set huge_pages = try")
	apply(t).Want(0, "applied")
	c.SQL("alter system set work_mem = '9MB'") // rewrites the whole file
	const ours = "/etc/sysctl.d/zz-pghuge.conf"
	rig.Write(t, ours, rig.Read(t, ours)+"vm.swappiness = 1\n")

	rollback(t).Want(0, "applied")
	rig.Equal(t, "the settings", c.SQL("select current_setting('huge_pages'), current_setting('work_mem')"), "try|9MB")
	rig.Equal(t, "our sysctl file", rig.Read(t, ours), "vm.swappiness = 1\n")

	apply(t).Want(0, "applied")
	c.SQL("alter system set huge_pages = off")
	rollback(t).Want(0, "applied").WantFinding("info", "setting-kept")
	rig.Equal(t, "huge_pages", c.SQL("show huge_pages"), "off")
	rig.Equal(t, "the pool", rig.Pool(t), 0)
}

func TestAStartOnSmallPagesIsNoSuccess(t *testing.T) {
	c := running(t)
	files := c.Files()
	// This pg_ctl slips in an option of its own, so the start works and misses the pages.
	rig.Sh(t, `mkdir -p /var/lib/wrapped; cd /var/lib/wrapped; ln -sf "$1"/{postgres,psql} .
		printf '#!/bin/sh\nexec %s/pg_ctl "$@" -o --huge_pages=off\n' "$1" >pg_ctl; chmod 755 pg_ctl`, c.BinDir)
	apply(t, "--bindir", "/var/lib/wrapped").Want(1, "undone").WantError("failed", "on 4kB pages and not on 2MB pages")
	c.WantHuge(false)
	rig.Equal(t, "the files", c.Files(), files)
	rig.Equal(t, "the pool", rig.Pool(t), 0)
}
