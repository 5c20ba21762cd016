package host

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// forced is the command that restarts a server and leaves the pool alone. With it, a test of a wait in the restart
// need not keep the pool from the others.
func forced(c *rig.Cluster, flags ...string) []string {
	return append([]string{"restart", "--force", "--pgdata", c.DataDir}, flags...)
}

func forceRestart(t *testing.T, c *rig.Cluster, flags ...string) rig.Report {
	t.Helper()
	return rig.Pghuge(t, append(forced(c, flags...), "--yes")...)
}

// restarted returns a check that another postmaster runs than now.
func restarted(t *testing.T, c *rig.Cluster) func() {
	old := c.PID()
	return func() {
		t.Helper()
		rig.Equal(t, "a new postmaster running", c.PID() != old && c.PID() != 0, true)
	}
}

func restart(t *testing.T, args ...string) rig.Report {
	t.Helper()
	return rig.Pghuge(t, append([]string{"restart", "--yes"}, args...)...)
}

// wantRestartNeeded asserts the kinds of the reasons that status gives, in order and with spaces between.
func wantRestartNeeded(t *testing.T, c *rig.Cluster, kinds string) {
	t.Helper()
	status := rig.Pghuge(t, "status").Cluster(c.DataDir)
	var got []string
	for _, reason := range status.RestartReasons {
		got = append(got, reason.Kind)
	}
	rig.Equal(t, "the reasons for a restart", strings.Join(got, " "), kinds)
	rig.Equal(t, "restart_needed", *status.RestartNeeded, kinds != "")
	_, metrics, _ := rig.Text(t, "check", "--format", "prometheus")
	value := map[bool]int{true: 1}[kinds != ""]
	wantText(t, metrics, fmt.Sprintf("pghuge_cluster_restart_needed{name=%q,data_dir=%[1]q} %d\n", c.DataDir, value))
}

func TestARestartActivatesPendingSettingsOnAPoolThatFitsThem(t *testing.T) {
	rig.Real(t)
	c, pooler := pooled(t, rig.DebianMajor(t))
	files := rig.Read(t, c.Config)
	apply(t).Want(0, "applied")
	restart(t).Want(0, "unchanged")
	pool := rig.Pool(t)

	const edits = "shared_buffers = 128MB\nmax_connections = 150"
	c.Set(edits)
	wantRestartNeeded(t, c, "setting setting")
	for _, command := range []string{"plan", "status"} {
		rig.Pghuge(t, command).WantFinding("info", "restart-needed", "shared_buffers", "max_connections", "`pghuge restart`")
	}
	same := untouched(t, c)
	rig.Pghuge(t, "restart", "--dry-run", "--detailed-exitcode").Want(2, "planned").WantSteps("pool file restart")
	rig.Pghuge(t, "restart").WantError("not-confirmed")
	same()

	load := writers(t, pooler, "shop")
	cost := restart(t, "--reason", "more buffers").Want(0, "applied").Restarts[0]
	commits := wantUnnoticed(t, pooler, load)
	rig.Equal(t, "the rows", c.SQL("select count(*) from orders"), fmt.Sprint(commits))
	rig.Equal(t, "blocks being re-warmed", cost.BlocksRewarmed > 0, true)
	rig.Equal(t, "the settings", c.SQL("select current_setting('shared_buffers'), current_setting('max_connections')"), "128MB|150")
	c.WantHuge(true)
	rig.Equal(t, "the pool having grown", rig.Pool(t) > pool+50, true)
	rig.Equal(t, "the pages on demand in use", rig.Surplus(t), 0)
	wantRestartNeeded(t, c, "")
	wantCheck(t, 0)
	_, record, _ := rig.Text(t, "history", "2")
	wantText(t, record, "more buffers", "shared_buffers", "max_connections")

	t.Log("a rollback undoes the apply, and leaves the operator's settings")
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the configuration", rig.Read(t, c.Config), files+edits+"\n")
	rig.Equal(t, "the pool", rig.Pool(t), 0)
}

func TestARestartOfAClusterThatIsNotManagedChangesNothingElse(t *testing.T) {
	c := running(t)
	other := rig.NewCluster(t).Start()
	c.Set("max_connections = 150")
	files, otherIsSame := c.Files(), untouched(t, other)

	restart(t).Want(0, "applied").WantSteps("restart")
	rig.Equal(t, "max_connections", c.SQL("show max_connections"), "150")
	rig.Equal(t, "the files", c.Files(), files)
	rig.Equal(t, "the pages on demand", rig.OnDemand(t), 0)
	same := untouched(t, c)
	restart(t).Want(0, "unchanged")
	rollback(t).Want(0, "unchanged")
	rollback(t, "--all").Want(0, "unchanged")
	restart(t, "--force").Want(64, "refused").WantError("usage", "--cluster")
	same()

	pid := c.PID()
	restart(t, "--force", "--pgdata", c.DataDir).Want(0, "applied")
	rig.Equal(t, "a new postmaster", c.PID() != pid, true)

	t.Log("the gate is an apply's")
	c.Set("fsync = off", "max_connections = 160")
	pid = c.PID()
	restart(t, "--detailed-exitcode").Want(3, "unchanged").WantFinding("warning", "restart-owed", "--accept fsync")
	c.Set("max_connections = lots")
	restart(t, "--accept", "fsync").WantRefusal("start-would-fail", "max_connections")
	rig.Equal(t, "the postmaster", c.PID(), pid)

	t.Log("a stopped server stays so")
	c.Stop("fast")
	restart(t, "--force", "--pgdata", c.DataDir).Want(0, "unchanged").WantFinding("warning", "cluster-down", "starts nothing")
	rig.Equal(t, "the postmaster", c.PID(), 0)
	otherIsSame()
}

func TestAReplacedProgramIsAWarningUntilARestart(t *testing.T) {
	c, dir := withOwnPrograms(t)
	c.Set("max_connections = 150")
	restart(t, "--if-replaced").Want(0, "unchanged")

	rig.Sh(t, `cd "$1/bin"; cp -p postgres new; mv new postgres`, dir)
	wantRestartNeeded(t, c, "setting program")
	wantCheck(t, 1).WantFinding("warning", "restart-needed", c.BinDir+"/postgres")
	restart(t, "--if-replaced").Want(0, "applied")
	wantRestartNeeded(t, c, "")
	rig.Equal(t, "the program", rig.Sh(t, `readlink /proc/$1/exe`, fmt.Sprint(c.PID())), c.BinDir+"/postgres")
}

func TestARestartTakesTheStandbyFirst(t *testing.T) {
	primary, standby := replicated(t, rig.DebianMajor(t))
	primary.Set("max_connections = 150")
	standby.Set("max_connections = 150")
	restarts := restart(t).Want(0, "applied").Restarts
	rig.Equal(t, "the order", restarts[0].Cluster+" "+restarts[1].Cluster, standby.DataDir+" "+primary.DataDir)
	wantReplicates(t, primary, standby)
	_, record, _ := rig.Text(t, "history", "1")
	wantText(t, record, "seen again: the stream from its primary", `seen again: its standby "walreceiver"`, ", logins to 2 databases")
}

func TestAScheduledRestartIsWatchedUntilItIsCancelled(t *testing.T) {
	c := running(t)
	c.Set("max_connections = 150")
	approved, same := rig.Read(t, c.Config), c.PID()
	date := time.Now().UTC().AddDate(0, 0, 3).Format(time.DateOnly)
	restart(t, "--window", date+" 2am-4am UTC", "--detailed-exitcode").Want(3, "applied").WantFinding("warning", "restart-owed", date)
	wantCheck(t, 1).WantHas("restart-held", false)

	c.Set("max_files_per_process = 900")
	for _, command := range []string{"check", "status"} {
		rig.Pghuge(t, command).WantFinding("warning", "restart-held", "max_files_per_process")
	}
	rig.Write(t, c.Config, approved)
	wantCheck(t, 1).WantHas("restart-held", false)

	rig.Pghuge(t, "cancel").Want(0, "applied")
	rig.Pghuge(t, "cancel").Want(0, "unchanged")
	rig.Pghuge(t, "status").WantHas("restart-owed", false).WantFinding("info", "restart-needed", "max_connections")
	rig.Equal(t, "the postmaster", c.PID(), same)
	rig.Equal(t, "the configuration", rig.Read(t, c.Config), approved)
}
