//go:build vm || container

// Package guest holds the tests that need real systemd. Those with the build tag container get it at native speed.
// Those with the tag vm also need a kernel of their own: for a boot, a cgroup controller, a clock or scarce memory.
package guest

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/rig"
)

const (
	mainUnit   = "postgresql@17-main"
	mainConfig = "/etc/postgresql/17/main/postgresql.conf"
)

// staged is a tree that `make install` has filled.
var staged string

func TestMain(m *testing.M) {
	var err error
	if staged, err = os.MkdirTemp("", "pghuge-staged-"); err != nil {
		panic(err)
	}
	code := 1
	install := exec.Command("make", "-C", "../..", "install", "DESTDIR="+staged, "BIN="+staged+"/usr/bin/.build")
	if out, err := install.CombinedOutput(); err != nil {
		fmt.Printf("make install: %v\n%s", err, out)
	} else if err := os.Remove(staged + "/usr/bin/.build"); err == nil {
		code = m.Run()
	}
	_ = os.RemoveAll(staged)
	os.Exit(code)
}

// guest is a machine with PostgreSQL 17 running as 17/main.
type guest struct {
	*lab.Machine
	t *testing.T
	// One of these two is set.
	vm        *lab.VM
	container *lab.Container
}

// bareVM returns a VM without pghuge. The lab limits how many run at once.
func bareVM(t *testing.T, options ...lab.Option) guest {
	t.Helper()
	t.Parallel()
	vm := lab.Start(t, options...)
	return guest{Machine: vm.Machine, t: t, vm: vm}
}

// bareContainer returns a container without pghuge. It has the host's pool, so keep the servers small.
func bareContainer(t *testing.T) guest {
	t.Helper()
	container := lab.StartContainer(t)
	return guest{Machine: container.Machine, t: t, container: container}
}

func startVM(t *testing.T, options ...lab.Option) guest {
	t.Helper()
	return bareVM(t, options...).install()
}

func startContainer(t *testing.T) guest {
	t.Helper()
	return bareContainer(t).install()
}

func (g guest) install() guest {
	g.t.Helper()
	g.CopyTree(staged, "/")
	g.Run("systemctl enable --no-reload pghuge-guard.service")
	g.policy("")
	return g
}

func (g guest) pghuge(args string) rig.Report {
	g.t.Helper()
	result := g.Try("pghuge --json " + args)
	return rig.ParseReport(g.t, result.Code, result.Stdout, result.Stderr)
}

func (g guest) apply() rig.Report {
	g.t.Helper()
	return g.pghuge("apply --yes").Want(0, "applied")
}

func (g guest) rollback(args ...string) rig.Report {
	g.t.Helper()
	return g.pghuge("rollback --yes "+strings.Join(args, " ")).Want(0, "applied")
}

// policy leaves the re-warm out, which is a quarter of an apply's time here.
func (g guest) policy(text string) {
	g.Write("/etc/pghuge/pghuge.toml", text+"\n[restart]\nprewarm = false\n", 0o644)
}

// noPolicy is for a test of the defaults.
func (g guest) noPolicy() { g.Run("rm -r /etc/pghuge") }

// sql asks the server on a port, once it takes connections.
func (g guest) sql(port int, query string) string {
	g.t.Helper()
	return g.Run(fmt.Sprintf(`bin=/usr/lib/postgresql/17/bin
		for _ in $(seq 120); do $bin/pg_isready -qp %[1]d && break; sleep 0.5; done
		setpriv --reuid postgres --regid postgres --init-groups $bin/psql -XAtqp %[1]d -c "%[2]s"`, port, query))
}

// wantHuge asserts what the main server itself says about huge pages.
func (g guest) wantHuge(status string) {
	g.t.Helper()
	rig.Equal(g.t, "huge_pages_status", g.sql(5432, "show huge_pages_status"), status)
}

func (g guest) number(script string) int {
	g.t.Helper()
	n, err := strconv.Atoi(g.Run(script))
	if err != nil {
		g.t.Fatal(err)
	}
	return n
}

func (g guest) pool() int {
	return g.number("cat /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")
}

func (g guest) gigabytePool() int {
	return g.number("cat /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages")
}

func (g guest) pid() int { return g.number("head -n1 /var/lib/postgresql/17/main/postmaster.pid") }

// set adds a setting for the main server's next start.
func (g guest) set(line string) {
	g.Run(fmt.Sprintf(`echo "%s" >>/etc/postgresql/17/main/conf.d/test.conf; chown postgres: /etc/postgresql/17/main/conf.d/test.conf`, line))
}

// await waits for a condition in sh, which may have no single quotes. The limit only ends a hang.
func (g guest) await(condition string) {
	g.t.Helper()
	pause := "0.2"
	if g.vm != nil {
		pause = "1" // an emulated guest has little processor to spare
	}
	g.Run("timeout 500 sh -c 'until " + condition + "; do sleep " + pause + "; done' || { journalctl -b -t pghuge; false; }")
}

func (g guest) restart() { g.Run("systemctl restart " + mainUnit) }

func (g guest) dropIn(unit, text string) {
	g.Write("/etc/systemd/system/"+unit+".service.d/zz-test.conf", "[Service]\n"+text+"\n", 0o644)
	g.Run("systemctl daemon-reload")
}

// addCluster makes and starts 17/NAME from a copy of the main cluster, which is far quicker than initdb.
func (g guest) addCluster(name string, port int) {
	g.Run(fmt.Sprintf(`runuser -u postgres -- /usr/lib/postgresql/17/bin/pg_basebackup -c fast --no-sync --no-manifest -D /var/lib/postgresql/17/%[1]s
		cp -a /etc/postgresql/17/{main,%[1]s}
		sed -i 's,17\([/-]\)main,17\1%[1]s,; s/^port = 5432/port = %[2]d/' /etc/postgresql/17/%[1]s/postgresql.conf
		systemctl daemon-reload
		systemctl start postgresql@17-%[1]s`, name, port))
}

// files describes every file, directory and link that pghuge could have reason to touch.
func (g guest) files() string {
	return g.Run(`set -- /etc/postgresql /etc/sysctl* /etc/systemd/system /etc/default
		for path in /etc/kernel /etc/tuned /boot/grub/grub.cfg; do [ ! -e $path ] || set -- "$@" $path; done
		find "$@" -printf '%p %y %u %g %m %l\n' | sort
		find "$@" /var/lib/postgresql/17/main/postgresql.auto.conf -type f -exec md5sum {} + | sort -k2`)
}

func (g guest) wantFiles(want string) {
	g.t.Helper()
	g.Write("/tmp/want", want+"\n", 0o644)
	g.Write("/tmp/got", g.files()+"\n", 0o644)
	if diff := g.Try("diff /tmp/want /tmp/got"); diff.Code != 0 {
		g.t.Fatalf("files differ:\n%s", diff.Stdout)
	}
}

func (g guest) wantOutput(script, part string) {
	g.t.Helper()
	if out := g.Run(script); !strings.Contains(out, part) {
		g.t.Fatalf("%s printed %q, want it to contain %q", script, out, part)
	}
}
