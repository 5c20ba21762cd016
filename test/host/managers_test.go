package host

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

func needs(t *testing.T, program string) string {
	if _, err := os.Stat(program); err != nil {
		rig.Lacks(t, program+": scripts/setup.sh managers installs it")
	}
	return program
}

// daemon runs a command until the test ends, and returns the path of its output.
func daemon(t *testing.T, cmd *exec.Cmd) string {
	log, err := os.CreateTemp("/var/log", "daemon")
	rig.Must(t, err)
	cmd.Stdout, cmd.Stderr = log, log
	rig.Must(t, cmd.Start())
	t.Cleanup(func() {
		kill := time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() })
		if _, _, _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait(), kill.Stop(), log.Close(); t.Failed() {
			t.Log(cmd, "\n", rig.Sh(t, `tail -n 25 "$1"`, log.Name()))
		}
	})
	return log.Name()
}

func awaitRestart(t *testing.T, c *rig.Cluster, restart func()) {
	t.Helper()
	old := c.PID()
	restart()
	rig.Await(t, "a new server is up", func() bool { return c.PID() != old && c.Run("psql", "-c", "select") == nil })
}

func runitDir() string { return rig.Tools() + "/runit/bin" }

// underRunit begins a test with one cluster that runsv has started. log is the file with runsv's output.
func underRunit(t *testing.T) (c *rig.Cluster, runsv *exec.Cmd, log string) {
	rig.Real(t)
	c = rig.NewCluster(t)
	const service = "/var/lib/postgresql/my service"
	rig.Write(t, service+"/run", fmt.Sprintf("#!/bin/sh\nexec %s/chpst -u postgres %s/postgres -D %s\n", runitDir(), c.BinDir, c.DataDir))
	rig.Must(t, os.Chmod(service+"/run", 0o755))
	runsv = exec.Command(needs(t, runitDir()+"/runsv"), service)
	awaitRestart(t, c, func() { log = daemon(t, runsv) })
	return c, runsv, log
}

func TestUnderRunitThePagesComeAndGoByThePrintedSteps(t *testing.T) {
	c, _, _ := underRunit(t)
	files := c.Files()
	follow := func(report rig.Report) {
		t.Helper()
		awaitRestart(t, c, func() { rig.Sh(t, `PATH=$1; `+report.PrintedSteps(c.DataDir)[0], runitDir()) })
	}

	follow(apply(t, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file setting"))
	c.WantHuge(true)
	wantCheck(t, 0)
	owed := rollback(t, "--detailed-exitcode").Want(3, "applied")
	rollback(t, "--detailed-exitcode").Want(3, "unchanged")
	follow(owed)
	c.WantHuge(false)
	rollback(t, "--detailed-exitcode").Want(0, "applied")
	wantNothingLeft(t, files, c)
}

func TestRepmgrdIsPausedForARestartAndAlwaysUnpaused(t *testing.T) {
	rig.Real(t)
	settings := []string{"shared_preload_libraries = repmgr", "wal_retrieve_retry_interval = 100ms", "wal_keep_size = 64"}
	primary, standby := rig.NewCluster(t, settings...), rig.NewCluster(t)
	needs(t, primary.BinDir+"/repmgr")
	primary.Start()
	rig.Must(t, os.RemoveAll(standby.DataDir))
	rig.Must(t, primary.Run("pg_basebackup", "-R", "-c", "fast", "--no-sync", "-D", standby.DataDir))
	standby.Set(fmt.Sprint("port = ", standby.Port))
	standby.Write("postgresql.auto.conf",
		fmt.Sprintf("primary_conninfo = 'host=/run/postgresql port=%d application_name=n1'\n", primary.Port))
	standby.Start()
	conf := func(c *rig.Cluster) string { return c.DataDir + ".repmgr.conf" }
	for i, c := range []*rig.Cluster{primary, standby} {
		// It promotes after about two seconds.
		rig.Write(t, conf(c), fmt.Sprintf(`node_id = %d
			node_name = 'n%d'
			conninfo = 'host=/run/postgresql port=%d user=postgres dbname=postgres'
			data_directory = '%s'
			pg_bindir = '%s'
			failover = automatic
			promote_command = '%[5]s/repmgr standby promote -f %[6]s'
			follow_command = true
			monitor_interval_secs = 1
			reconnect_attempts = 1
			reconnect_interval = 1`, i+1, i, c.Port, c.DataDir, c.BinDir, conf(c)))
		rig.Await(t, "it is registered", func() bool {
			return c.Run("repmgr", "-f", conf(c), []string{"primary", "standby"}[i], "register", "--force") == nil
		})
	}
	var standbysLog string
	for _, c := range []*rig.Cluster{primary, standby} {
		standbysLog = daemon(t, c.Command("repmgrd", "-f", conf(c), "--daemonize=false", "--no-pid-file"))
		rig.Await(t, "repmgrd runs", func() bool { return c.SQL("select repmgr.repmgrd_is_running()") == "t" })
	}
	paused := func() string {
		return primary.SQL("select repmgr.repmgrd_is_paused()") + standby.SQL("select repmgr.repmgrd_is_paused()")
	}
	awaitHeldBack := func(times int) {
		rig.Await(t, "the standby would have been promoted", func() bool {
			return strings.Count(rig.Read(t, standbysLog), "no failover will be carried out") >= times
		})
	}
	primary.SQL("create table orders (n int)")
	pooler := rig.StartPgBouncer(t, "nobody", []string{primary.Entry("shop")})
	load, pid := writers(t, pooler, "shop"), primary.PID()

	apply(t, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file setting setting").
		WantFinding("warning", "restart-owed", "repmgrd", "--repmgr pause", conf(primary))
	rig.Equal(t, "the postmaster", primary.PID(), pid)
	run, resume := stopsSlowly(t, primary, "apply", "--yes", "--repmgr=pause", "--pgdata", primary.DataDir)
	awaitHeldBack(1)
	resume()
	run.Report().Want(0, "applied")
	primary.WantHuge(true)
	rig.Equal(t, "the pauses", paused(), "ff")

	t.Log("the operator's own pause stays")
	rig.Must(t, primary.Run("repmgr", "-f", conf(primary), "service", "pause"))
	rig.Policy(t, "[repmgr]\nrestart = \"pause\"")
	apply(t).Want(0, "applied").WantSteps("restart")
	standby.WantHuge(true)
	rig.Equal(t, "the operator's pauses", paused(), "tt")
	rig.Must(t, primary.Run("repmgr", "-f", conf(primary), "service", "unpause"))

	t.Log("pghuge is killed")
	// The standby has restarted just before, and its repmgrd must see the pause all the same.
	run, resume = stopsSlowly(t, primary, "rollback", "--yes", "--all")
	awaitHeldBack(2)
	run.Kill()
	resume()
	rig.Await(t, "no watchdog is left", func() bool { return rig.Watchdogs(t) == nil })
	rig.Equal(t, "the pauses after the watchdog", paused(), "ff")

	commits := wantUnnoticed(t, pooler, load)
	wantReplicates(t, primary, standby)
	rig.Equal(t, "the standby", standby.SQL("select pg_is_in_recovery(), count(*) from orders"), fmt.Sprint("t|", commits))
}

// autoctl is a node of pg_auto_failover's, or its monitor.
type autoctl struct {
	*rig.Cluster
	t *testing.T
}

func newAutoctl(t *testing.T, create ...string) autoctl {
	n := autoctl{rig.NewCluster(t), t}
	rig.Must(t, os.RemoveAll(n.DataDir))
	awaitRestart(t, n.Cluster, func() {
		daemon(t, n.shell(fmt.Sprintf("exec pg_autoctl create %s --run --no-ssl --auth=trust --hostname=localhost "+
			"--listen=localhost --pgctl %s/pg_ctl --pgport %d", strings.Join(create, " "), n.BinDir, n.Port)))
	})
	return n
}

func (n autoctl) shell(script string) *exec.Cmd {
	needs(n.t, "/usr/bin/pg_autoctl")
	cmd := n.Command("")
	cmd.Path, cmd.Err, cmd.Args = "/bin/sh", nil, []string{"sh", "-c", script}
	cmd.Env = append(cmd.Env, "HOME=/var/lib/postgresql", "XDG_RUNTIME_DIR=/run/postgresql")
	return cmd
}

// follow runs the steps that a report prints for this node.
func (n autoctl) follow(report rig.Report) {
	n.t.Helper()
	awaitRestart(n.t, n.Cluster, func() {
		for _, step := range report.PrintedSteps(n.DataDir) {
			if strings.Contains(step, "pg_ctl stop") && n.PID() == 0 {
				continue
			}
			if out, err := exec.Command("sh", "-c", rig.WithSudo(step)).CombinedOutput(); err != nil {
				n.t.Fatalf("%s: %v\n%s", step, err, out)
			}
		}
	})
	n.WantHuge(true)
}

func TestPgAutoFailoversNodesMoveByThePrintedSteps(t *testing.T) {
	rig.Real(t)
	monitor := newAutoctl(t, "monitor")
	awaitStates := func(want string) {
		t.Helper()
		rig.Await(t, "the nodes are "+want, func() bool {
			time.Sleep(200 * time.Millisecond)
			out, _ := monitor.Command("psql", "-XAtd", "pg_auto_failover", "-c", "select string_agg(reportedstate::text, ' ' "+
				"order by nodeid) || '.' from pgautofailover.node where reportedstate = goalstate").Output()
			return strings.TrimSpace(string(out)) == want+"."
		})
	}
	rig.Await(t, "it is set up", func() bool { return monitor.shell("pg_autoctl show state").Run() == nil })
	uri := fmt.Sprintf("--monitor=postgres://autoctl_node@localhost:%d/pg_auto_failover", monitor.Port)
	primary := newAutoctl(t, "postgres", uri)
	awaitStates("single")
	standby := newAutoctl(t, "postgres", uri)
	awaitStates("primary secondary")
	primary.SQL("create table orders as select 1")

	pids := func() string { return fmt.Sprint(monitor.PID(), primary.PID(), standby.PID()) }
	before := pids()
	owed := apply(t, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file setting setting setting")
	rig.Equal(t, "the postmasters", pids(), before)

	standby.follow(owed)
	awaitStates("primary secondary")
	primary.follow(owed)
	awaitStates("secondary primary")
	monitor.follow(owed)
	rig.Equal(t, "the new primary", standby.SQL("select pg_is_in_recovery(), count(*) from orders"), "f|1")
	apply(t, "--detailed-exitcode").Want(0, "unchanged")
}

func TestAPacemakerResourceGetsNoRestartAndOnASharedDiskNoSetting(t *testing.T) {
	rig.Real(t)
	start := func(c *rig.Cluster, agent string) {
		cmd := c.Command("pg_ctl", "start", "-l", c.Log)
		cmd.Env = append(cmd.Env, "OCF_RESOURCE_INSTANCE=db", "OCF_RESOURCE_TYPE="+agent)
		rig.Must(t, cmd.Run())
	}
	// In the sandbox, /var/lib is a file system of its own.
	paf, shared := rig.NewCluster(t), rig.NewCluster(t)
	start(paf, "pgsqlms")
	start(shared, "pgsql")
	config := rig.Read(t, shared.Config)
	apply(t, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file setting").
		WantFinding("warning", "restart-owed", "crm_attribute").WantFinding("warning", "setting-unmanaged", "edit_shared")
	rig.Equal(t, "the shared file", rig.Read(t, shared.Config), config)
	apply(t).Want(0, "unchanged")
	rig.Policy(t, "[postgres]\nedit_shared = true")
	apply(t, "--detailed-exitcode").Want(3, "applied").WantSteps("setting")
}

func TestAServerThatFailoverManagerWatchesIsRestartedOnlyWithoutItsAgent(t *testing.T) {
	c := running(t)
	const properties = "/etc/edb/efm-4.9/efm.properties"
	rig.Write(t, properties, "db.port=5432\ndb.data.dir="+c.DataDir+"/\n")
	t.Cleanup(func() { rig.Sh(t, "rm -r /etc/edb") })
	rig.Sh(t, "ln -s /usr/bin/tail /var/lib/postgresql/java")
	agent := exec.Command("/var/lib/postgresql/java", "-f", properties)
	daemon(t, agent)
	steps := apply(t, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file setting").PrintedSteps(c.DataDir)
	rig.Equal(t, "the steps", strings.Join(steps, "; "), "systemctl stop edb-efm-4.9; systemctl start edb-efm-4.9")
	rig.Sh(t, `rm "$1"`, properties)
	plan(t).WantFinding("warning", "restart-owed", "Failover Manager")
	rig.Must(t, agent.Process.Kill())
	apply(t).Want(0, "applied").WantSteps("restart")
}
