package host

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// tooMuch needs more than the kernel may add on demand to the pool of a cluster with 16MB.
const tooMuch = "shared_buffers = 128MB"

func rescue(t *testing.T, args ...string) rig.Report {
	t.Helper()
	return rig.Pghuge(t, append([]string{"rescue", "--yes"}, args...)...)
}

// starve leaves a server down after a plain restart that did not get its pages.
func starve(t *testing.T, c *rig.Cluster) {
	t.Helper()
	c.Set(tooMuch)
	c.Stop("fast")
	wantText(t, fmt.Sprint(c.TryStart()), "could not map anonymous shared memory")
}

func TestAPlainRestartWithoutAHookGetsItsPagesOnDemand(t *testing.T) {
	c := running(t)
	files := c.Files()
	apply(t).Want(0, "applied").WantSteps("pool on-demand file setting restart")
	pool := rig.Pool(t)
	rig.Equal(t, "the pages on demand", rig.OnDemand(t), 32)
	wantText(t, rig.Read(t, "/etc/sysctl.d/zz-pghuge.conf"), "\nvm.nr_overcommit_hugepages = 32\n")

	configured := rig.Read(t, c.Config)
	c.Set("max_connections = 150")
	wantCheck(t, 1).WantFinding("warning", "on-demand")
	c.Restart()
	c.WantHuge(true)
	added := rig.Surplus(t)
	rig.Equal(t, "the kernel having added pages", added > 0, true)
	wantCheck(t, 1).WantFinding("warning", "on-demand")

	t.Log("a refit makes them permanent")
	pid := c.PID()
	rig.Pghuge(t, "boot").Want(0, "applied")
	rig.Equal(t, "the pages that are only lent", rig.Surplus(t), 0)
	rig.Equal(t, "the pool", rig.Pool(t), pool+added)
	rig.Equal(t, "the postmaster", c.PID(), pid)
	wantCheck(t, 0)

	rig.Write(t, c.Config, configured)
	rollback(t).Want(0, "applied")
	wantNothingLeft(t, files, c)
	rig.Equal(t, "the pages on demand after the rollback", rig.OnDemand(t), 0)
}

func TestARescueStartsOneServerOnSmallPagesAndARestartBringsItBack(t *testing.T) {
	c := running(t)
	other := rig.NewCluster(t).Start()
	files := rig.Read(t, c.Config)
	apply(t).Want(0, "applied")
	rescue(t).Want(0, "unchanged")
	starve(t, c)

	for _, f := range wantCheck(t, 2).WantFinding("blocker", "start-would-fail").Findings {
		if f.Severity == "blocker" && f.Cluster == c.DataDir && f.ID != "boot-would-fail" {
			rig.Equal(t, "the first words of "+f.Fix, strings.HasPrefix(f.Fix, "`pghuge rescue --cluster "+c.DataDir+"`"), true)
		}
	}
	otherIsSame := untouched(t, other)
	rig.Pghuge(t, "rescue", "--dry-run").Want(0, "planned")
	rig.Pghuge(t, "rescue").WantError("not-confirmed")
	rig.Equal(t, "the postmaster before the word", c.PID(), 0)
	rescue(t).Want(0, "applied").WantSteps("setting start")
	c.WantHuge(false)
	otherIsSame()
	wantCheck(t, 1).WantFinding("warning", "degraded", "pghuge restart")
	rescue(t).Want(0, "unchanged")

	t.Log("the next plain restart is no trap")
	c.Restart()
	pid := other.PID()
	restart(t).Want(0, "applied")
	c.WantHuge(true)
	rig.Equal(t, "huge_pages", c.SQL("show huge_pages"), "on")
	rig.Equal(t, "the other's postmaster", other.PID(), pid)
	wantCheck(t, 0)

	rollback(t).Want(0, "applied")
	rig.Equal(t, "the configuration", rig.Read(t, c.Config), files+tooMuch+"\n")
}

func TestARescueLeavesAServerThatIsDownForAnotherReason(t *testing.T) {
	c := applied(t)
	c.Stop("fast")
	same := untouched(t, c)
	fix := rescue(t, "--pgdata", c.DataDir).WantRefusal("no-rescue", "not for lack of huge pages").Fix("no-rescue")
	same()
	rig.Sh(t, fix.Commands()[0]+" >/dev/null 2>&1")
	c.WantHuge(true)
}

func TestARescueEditsNoFileThatIsNotItsToEdit(t *testing.T) {
	c := running(t)
	c.Set("huge_pages = on")
	rig.Policy(t, "[postgres]\nedit_config = false")
	apply(t).Want(0, "applied")
	starve(t, c)
	config := rig.Read(t, c.Config)

	rescue(t).WantHas("last-resort", true)
	c.WantHuge(false)
	rig.Equal(t, "the configuration", rig.Read(t, c.Config), config)
	wantCheck(t, 2).WantFinding("blocker", "start-would-fail").WantFinding("warning", "last-resort")
	restart(t).Want(0, "applied")
	c.WantHuge(true)
	wantCheck(t, 0)
}

func TestARescueLeavesTheStartToASupervisor(t *testing.T) {
	c, supervisor, log := underRunit(t)
	apply(t).Want(0, "applied")
	c.Set(tooMuch)
	c.Stop("fast")
	rig.Await(t, "a start has failed", func() bool { return strings.Contains(rig.Read(t, log), "could not map anonymous") })

	rescue(t, "--pgdata", c.DataDir).Want(0, "applied")
	c.WantHuge(false)
	rig.Equal(t, "the postmaster's parent", rig.Sh(t, `ps -o ppid= -p "$1"`, fmt.Sprint(c.PID())), fmt.Sprint(supervisor.Process.Pid))
}

func TestUnderPatroniPagesComeOnDemandAndARescueAndARestartGoThroughIt(t *testing.T) {
	rig.Real(t)
	m := rig.NewMember(t, rig.StartEtcd(t), "a", true)
	const leader = "--patroni-leader=restart"
	apply(t, leader).Want(0, "applied")
	pending := func(patch, text string) {
		m.SetDCS(`{"postgresql": {"parameters": {`+patch+`}}}`, text)
		rig.Await(t, "a restart is pending", func() bool { return strings.Contains(m.Call("GET", "/patroni", ""), "pending_restart") })
	}

	pending(`"max_connections": 150`, "150")
	awaitRestart(t, m.Cluster, func() { m.Call("POST", "/restart", "{}") })
	m.WantHuge(true)
	rig.Equal(t, "the kernel having added pages", rig.Surplus(t) > 0, true)

	pending(`"shared_buffers": "128MB"`, "128MB")
	m.Call("POST", "/restart", `{"timeout": 1}`)
	rig.Await(t, "a start has failed", func() bool { return strings.Contains(rig.Read(t, m.Log), "could not map anonymous") })
	rescue(t).Want(0, "applied")
	m.WantHuge(false)
	rig.Await(t, "it leads", func() bool { return m.Call("GET", "/primary", "") != "" })

	restart(t, leader).Want(0, "applied")
	m.WantHuge(true)
	m.WantNothingPending()
	rig.Equal(t, "shared_buffers", m.SQL("show shared_buffers"), "128MB")
	restart(t, leader).Want(0, "unchanged")
}

func TestABaseBackupCarriesOnAndTheRunbookStartsItsRestore(t *testing.T) {
	c := running(t)
	plan(t).WantFinding("info", "in-base-backup", "huge_pages = try")
	apply(t).Want(0, "applied")
	restored := rig.NewCluster(t)
	rig.Must(t, os.RemoveAll(restored.DataDir))
	rig.Must(t, c.Run("pg_basebackup", "-c", "fast", "--no-sync", "-D", restored.DataDir))
	restored.Set(fmt.Sprint("port = ", restored.Port))
	c.Stop("fast")
	rig.SetPool(t, 0)
	rig.SetOnDemand(t, 0)
	wantText(t, fmt.Sprint(restored.TryStart()), "could not map anonymous shared memory")

	for _, command := range rig.ManualCommands(t, "runbook.md", "A restored backup does not start") {
		rig.Sh(t, `sudo() { runuser "$1" "$2" -- "${@:3}"; }; PGDATA=$1; `+command, restored.DataDir)
	}
	restored.Start().WantHuge(false)
	apply(t, "--pgdata", restored.DataDir).Want(0, "applied")
	restored.WantHuge(true)
}
