package host

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// pgpool is a real Pgpool-II with Debian's pgpool.conf. It runs as postgres, detached, and ends with the test.
type pgpool struct {
	dir, program, config string
	port                 int
	t                    *testing.T
}

func freePort(t *testing.T) int {
	_, text, err := net.SplitHostPort(rig.FreeAddress(t))
	rig.Must(t, err)
	port, err := strconv.Atoi(text)
	rig.Must(t, err)
	return port
}

func backend(node int, host string, port int) string {
	return fmt.Sprintf("backend_hostname%d = '%s'\nbackend_port%[1]d = %[3]d\nbackend_weight%[1]d = 1", node, host, port)
}

func newPgpool(t *testing.T, settings ...string) *pgpool {
	p := &pgpool{program: needs(t, rig.Tools()+"/pgpool/sbin/pgpool"), port: freePort(t), t: t}
	p.dir = fmt.Sprint("/var/lib/postgresql/pool ", p.port)
	p.config = p.dir + "/my.conf"
	rig.Write(t, p.dir+"/pcp.conf", "")
	rig.Write(t, p.config, rig.Read(t, rig.Tools()+"/pgpool/share/pgpool2/pgpool.conf")+fmt.Sprintf(`
		port = %d
		pcp_port = %d
		socket_dir = '%s'
		pcp_socket_dir = '%[3]s'
		wd_ipc_socket_dir = '%[3]s'
		logdir = '%[3]s'
		pid_file_name = '%[3]s/pid'
		logging_collector = on
		log_directory = '%[3]s/log'
		num_init_children = 2
		sr_check_user = 'postgres'
		health_check_user = 'postgres'
		failover_command = 'touch "%[3]s/failed-over"'
		include 'backends.conf'
	`, p.port, freePort(t), p.dir)+"\n")
	rig.Write(t, p.dir+"/backends.conf", strings.Join(settings, "\n")+"\n")
	rig.Sh(t, `chown -R postgres: "$1"`, p.dir)
	t.Cleanup(func() {
		p.stop()
		if t.Failed() {
			t.Log(rig.Sh(t, `tail -n 25 "$1"/log/* || true`, p.dir))
		}
	})
	return p
}

func (p *pgpool) command(args ...string) *exec.Cmd {
	words := []string{"-u", "postgres", "--", p.program, "-f", p.config, "-F", p.dir + "/pcp.conf"}
	return exec.Command("runuser", append(words, args...)...)
}

func (p *pgpool) start() *pgpool {
	p.t.Helper()
	rig.Must(p.t, os.RemoveAll(p.dir+"/log"))
	if out, err := p.command().CombinedOutput(); err != nil {
		p.t.Fatalf("Pgpool does not start: %v\n%s", err, out)
	}
	p.wantServing()
	// Its children serve before the main process has found the primary, and heeds a request for a failover.
	rig.Await(p.t, "Pgpool has started", func() bool {
		return rig.Sh(p.t, `grep -qs 'successfully started' "$1"/log/* && echo yes || true`, p.dir) == "yes"
	})
	return p
}

// disguise makes it a process that pghuge does not take for a Pgpool, like one on another host.
func (p *pgpool) disguise() *pgpool {
	rig.Sh(p.t, `cp "$1" "$2"`, p.program, p.dir+"/far")
	p.program = p.dir + "/far"
	return p
}

func (p *pgpool) stop() {
	text, _ := os.ReadFile(p.dir + "/pid")
	pid, err := strconv.Atoi(strings.Trim(string(text), "\x00\n"))
	if err != nil {
		return
	}
	_ = syscall.Kill(pid, syscall.SIGINT)
	rig.Await(p.t, "Pgpool has ended", func() bool { return syscall.Kill(pid, 0) != nil })
	rig.Must(p.t, os.RemoveAll(p.dir+"/pid"))
}

func (p *pgpool) query() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	conn, err := rig.Connect(ctx, "127.0.0.1", p.port, "postgres")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return conn.Exec(ctx, "select 1").Close()
}

// openIdleSession makes sure that Pgpool reads the server's notice of a shutdown, which a short session may miss.
func (p *pgpool) openIdleSession() {
	conn, err := rig.Connect(p.t.Context(), "127.0.0.1", p.port, "postgres")
	rig.Must(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close(context.Background()) })
}

func (p *pgpool) failedOver() bool {
	_, err := os.Stat(p.dir + "/failed-over")
	return err == nil
}

func (p *pgpool) wantServing() {
	p.t.Helper()
	rig.Await(p.t, "Pgpool serves", func() bool { return p.failedOver() || p.query() == nil })
	rig.Equal(p.t, "having run failover_command", p.failedOver(), false)
}

// underLoad keeps clients coming while something is done, without which Pgpool might miss a restart.
func (p *pgpool) underLoad(do func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			_ = p.query()
			time.Sleep(5 * time.Millisecond)
		}
	}()
	defer func() {
		cancel()
		<-done
	}()
	do()
}

// followAsRoot runs each printed command as sudo would: as one program with its arguments.
func followAsRoot(t *testing.T, report rig.Report, cluster string) {
	t.Helper()
	patroni := rig.Tools() + "/patroni"
	for _, step := range report.PrintedSteps(cluster) {
		t.Log(step)
		rig.Sh(t, `export PATH=$PATH:$1/bin PYTHONPATH=$1/lib/python3/dist-packages; exec `+step, patroni)
	}
}

func TestBehindPgpoolThePagesComeAndGoByThePrintedSteps(t *testing.T) {
	c := running(t)
	p := newPgpool(t, backend(0, "/run/postgresql", c.Port)).start()
	files, pid := c.Files(), c.PID()

	p.underLoad(func() {
		owed := apply(t, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file setting").
			WantFinding("warning", "restart-owed", "Pgpool-II", p.config, "failover_on_backend_error")
		rig.Equal(t, "the postmaster", c.PID(), pid)
		followAsRoot(t, owed, c.DataDir)
	})
	c.WantHuge(true)
	p.wantServing()
	apply(t, "--detailed-exitcode").Want(0, "unchanged")

	p.underLoad(func() {
		owed := rollback(t, "--detailed-exitcode").Want(3, "applied").WantFinding("warning", "restart-owed", "roll back again")
		c.WantHuge(true)
		followAsRoot(t, owed, c.DataDir)
	})
	c.WantHuge(false)
	p.wantServing()
	rollback(t, "--detailed-exitcode").Want(0, "applied")
	wantNothingLeft(t, files, c)

	t.Log("while Pgpool is stopped, pghuge restarts it, also to finish a rollback")
	p.stop()
	apply(t, "--detailed-exitcode").Want(0, "applied")
	p.start()
	rollback(t, "--detailed-exitcode").Want(3, "applied")
	p.stop()
	rollback(t, "--detailed-exitcode").Want(0, "applied")
	c.WantHuge(false)
	wantNothingLeft(t, files, c)

	t.Log("a plain restart is what pghuge takes it for")
	p.start().underLoad(func() {
		c.Stop("fast")
		rig.Await(t, "Pgpool has failed over", p.failedOver)
	})
}

func wantHeldByPgpool(t *testing.T, parts ...string) {
	t.Helper()
	plan(t).WantSteps("pool file setting").WantFinding("warning", "restart-owed", append(parts, "Pgpool-II")...)
}

func wantRestartPlanned(t *testing.T) {
	t.Helper()
	plan(t).WantHas("restart-owed", false).WantSteps("pool file setting restart")
}

func TestAPgpoolHoldsTheRestartOfOnlyTheServersThatItMayLeadTo(t *testing.T) {
	c := running(t, "listen_addresses = '127.0.0.1'")
	for _, host := range []string{"", "/var/run/postgresql/", "localhost", "127.0.0.1"} {
		p := newPgpool(t, backend(0, host, c.Port)).start()
		wantHeldByPgpool(t, "backend 0 in "+p.config)
		p.stop()
	}

	t.Log("it leads to another server, on the same port")
	other := rig.NewCluster(t, fmt.Sprint("port = ", c.Port), "listen_addresses = '127.0.0.2'", "unix_socket_directories = ''").Start()
	p := newPgpool(t, backend(0, "127.0.0.2", c.Port)).start()
	plan(t, "--pgdata", c.DataDir).WantHas("restart-owed", false)
	plan(t, "--pgdata", other.DataDir).WantFinding("warning", "restart-owed", "backend 0")

	t.Log("its configuration is one that only root could read")
	rig.Sh(t, `chown root: "$1"; chmod 600 "$1"`, p.dir+"/backends.conf")
	plan(t, "--pgdata", c.DataDir).WantFinding("warning", "restart-owed", "cannot read its configuration", "permission denied")
	p.stop()
	other.Stop("fast")

	t.Log("it has namespaces of its own, and its configuration at the default path")
	p = newPgpool(t, backend(0, "/run/postgresql", c.Port))
	rig.Must(t, os.Mkdir("/etc/pgpool2", 0o755))
	t.Cleanup(func() { rig.Must(t, os.Remove("/etc/pgpool2")) })
	rig.Sh(t, `cp "$1" "$2"`, p.config, p.dir+"/pgpool.conf")
	daemon(t, exec.Command("unshare", "--mount", "sh", "-c",
		`mount --bind "$1" /etc/pgpool2 && exec setpriv --reuid postgres --regid postgres --init-groups "$2" -n`, "sh", p.dir, p.program))
	p.wantServing()
	wantHeldByPgpool(t, "backend 0 in /etc/pgpool2/pgpool.conf", "by the means that started it")
}

func TestAPgpoolThatCannotFailOverLetsTheRestartGoAhead(t *testing.T) {
	c := running(t)
	c.SQL("create role pgpool login")
	here := backend(0, "/run/postgresql", c.Port)
	const quiet = "failover_on_backend_error = off\nfailover_on_backend_shutdown = off"
	for _, settings := range []string{
		"backend_flag0 = 'DISALLOW_TO_FAILOVER'\nhealth_check_period = 1",
		quiet,
		quiet + "\nbackend_clustering_mode = 'raw'",
	} {
		t.Log(settings)
		p := newPgpool(t, here, settings).start()
		p.openIdleSession()
		p.underLoad(func() {
			apply(t, "--detailed-exitcode").Want(0, "applied")
			c.WantHuge(true)
			rollback(t, "--detailed-exitcode").Want(0, "applied")
		})
		p.wantServing()
		p.stop()
	}

	t.Log("some versions fail over at a shutdown unless they are told not to")
	p := newPgpool(t, here, "failover_on_backend_error = off").start()
	wantHeldByPgpool(t, "failover_on_backend_shutdown")
	p.stop()

	t.Log("an edit that Pgpool may not have read counts for nothing")
	p = newPgpool(t, here).start()
	wantHeldByPgpool(t, "failover_on_backend_error")
	rig.Write(t, p.dir+"/backends.conf", here+"\nbackend_flag0 = 'DISALLOW_TO_FAILOVER'\n")
	wantHeldByPgpool(t, "backends.conf has changed")
}

func TestAPgpoolThatStartsAfterThePlanStillHoldsTheRestart(t *testing.T) {
	c := running(t)
	p, pid := newPgpool(t, backend(0, "/run/postgresql", c.Port)), c.PID()
	rig.Policy(t, "[restart]\ntimeout = '6s'")
	backup := c.Command("pg_basebackup", "-c", "fast", "-r", "32k", "-X", "none", "-F", "t", "-D", "-")
	rig.Must(t, backup.Start())
	rig.Await(t, "the backup runs", func() bool { return c.SQL("select count(*) from pg_stat_progress_basebackup") == "1" })
	run := rig.Command(t, nil, "apply", "--yes", "--detailed-exitcode")
	rig.Must(t, run.Start())
	rig.Await(t, "the plan is being carried out", func() bool { return rig.Pool(t) > 0 })
	p.start()
	rig.Must(t, backup.Process.Kill())
	_ = backup.Wait()
	run.Report().Want(3, "applied").WantFinding("warning", "restart-owed", "Pgpool-II")
	rig.Equal(t, "the postmaster", c.PID(), pid)

	t.Log("nor does a scheduled run restart it")
	p.stop()
	now := time.Now().UTC()
	window := now.Add(-time.Hour).Format("15:04-") + now.Add(time.Hour).Format("15:04 UTC")
	const allowed = "/var/lib/postgresql/allowed"
	rig.Policy(t, "[restart]\nwindow = '"+window+"'\nbefore = ['test', '-e', '"+allowed+"']\n")
	apply(t, "--detailed-exitcode")
	rig.Write(t, allowed, "")
	p.start()
	rig.Pghuge(t, "scheduled").WantFinding("warning", "restart-owed", "Pgpool-II")
	rig.Equal(t, "the postmaster after the scheduled run", c.PID(), pid)
	p.wantServing()
}

func TestAPgpoolOnAnotherHostIsKnownByItsSigns(t *testing.T) {
	c := running(t, "shared_preload_libraries = pg_stat_statements")
	c.SQL("create role pool login")
	c.Write("recovery_1st_stage.sample", "")
	c.SQL("create database shop")
	rig.Must(t, c.Run("psql", "-d", "shop", "-c", "create table orders ()"))
	pooler := rig.StartPgBouncer(t, "postgres", []string{c.Entry("shop")}, "pool_mode = session")
	rig.Must(t, c.Run("psql", "-h", pooler.Dir, "-p", fmt.Sprint(pooler.Port), "-d", "shop", "-c", "select"))
	awaitReset := func(sessions string) {
		rig.Await(t, "the pooled session is reset", func() bool {
			return c.SQL("select count(*) from pg_stat_activity where state = 'idle' and query = 'DISCARD ALL'") == sessions
		})
	}
	awaitReset("1")
	wantRestartPlanned(t)

	for _, sign := range []struct{ database, add, remove, named string }{
		{"postgres", "create role pgpool login", "drop role pgpool", `the role "pgpool"`},
		{"postgres", "create extension pgpool_adm", "drop extension pgpool_adm", "pgpool_adm in database postgres"},
		{"template1", "create extension pgpool_recovery", "drop extension pgpool_recovery", "pgpool_recovery in database template1"},
	} {
		rig.Must(t, c.Run("psql", "-d", sign.database, "-c", sign.add))
		wantHeldByPgpool(t, sign.named)
		rig.Must(t, c.Run("psql", "-d", sign.database, "-c", sign.remove))
	}
	config := rig.Read(t, c.Config)
	c.Set("pgpool.pg_ctl = '/usr/bin/pg_ctl'")
	wantHeldByPgpool(t, "the setting pgpool.pg_ctl")
	rig.Write(t, c.Config, config)

	p := newPgpool(t, backend(0, "/run/postgresql", c.Port)).disguise().start()
	rig.Must(t, c.Run("psql", "-h", "127.0.0.1", "-p", fmt.Sprint(p.port), "-d", "shop", "-c", "select * from orders"))
	awaitReset("2")
	wantHeldByPgpool(t, "a session of Pgpool's", "pg_stat_statements")

	t.Log("the steps get there although a sign stays")
	c.Write("pgpool_remote_start", "")
	files := c.Files()
	follow := func(owed rig.Report) {
		owed.Want(3, "applied").WantFinding("warning", "restart-owed", "the script pgpool_remote_start", "on every other host")
		p.stop()
		followAsRoot(t, owed, c.DataDir)
		p.start()
	}
	follow(apply(t, "--detailed-exitcode"))
	c.WantHuge(true)
	follow(rollback(t, "--detailed-exitcode"))
	c.WantHuge(false)
	rollback(t, "--detailed-exitcode").Want(0, "applied")
	wantNothingLeft(t, files, c)
}

func TestAPatroniReplicaBehindPgpoolMovesByThePrintedSteps(t *testing.T) {
	rig.Real(t)
	etcd := rig.StartEtcd(t)
	leader := rig.NewMember(t, etcd, "a", true)
	replica := rig.NewMember(t, etcd, "b", false)
	rig.Policy(t, "[[cluster]]\nname = \"test/a\"\nskip = true")
	backends := backend(0, "127.0.0.1", leader.Port) + "\n" + backend(1, "127.0.0.1", replica.Port)
	const only = "--cluster=test/b"

	p := newPgpool(t, backends, "backend_flag0 = 'DISALLOW_TO_FAILOVER'").start()
	followAsRoot(t, apply(t, only, "--detailed-exitcode").Want(3, "applied").
		WantFinding("warning", "restart-owed", "backend 1"), "test/b")
	replica.WantHuge(true)
	p.wantServing()
	followAsRoot(t, rollback(t, "--detailed-exitcode").Want(3, "applied"), "test/b")
	replica.WantHuge(false)
	p.wantServing()
	rollback(t, "--detailed-exitcode").Want(0, "applied")
	rig.Equal(t, "the pool", rig.Pool(t), 0)
	p.stop()

	p = newPgpool(t, backends, "backend_flag1 = 'DISALLOW_TO_FAILOVER'").start()
	p.underLoad(func() { apply(t, only, "--detailed-exitcode").Want(0, "applied") })
	replica.WantHuge(true)
	p.wantServing()
}
