package host

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// These are the rows of the table in agent/ways_test.go that have a real server.

// wantWayOut asserts that a command has worked at last, that check is not critical, and that the servers answer.
func wantWayOut(t *testing.T, last rig.Report, clusters ...*rig.Cluster) {
	t.Helper()
	last.WantSuccess()
	wantWell(t, clusters...)
}

func wantWell(t *testing.T, clusters ...*rig.Cluster) {
	t.Helper()
	rig.Pghuge(t, "check").WantNotCritical()
	for _, c := range clusters {
		c.SQL("select")
	}
}

// paste runs a fix's commands as a user would: on a terminal, with sudo in front, and with a yes to a question.
func paste(t *testing.T, fix rig.Fix) {
	t.Helper()
	for _, command := range fix.Commands() {
		rig.Must(t, typeAtTerminal(t, rig.WithSudo(command)))
	}
}

// typeAtTerminal runs a command with a yes typed ahead. Its input stays open, since at the end of that, script gives
// the command two seconds to read it.
func typeAtTerminal(t *testing.T, command string) error {
	t.Helper()
	script := exec.Command("script", "--quiet", "--return", "--command", command, "/dev/null")
	script.Dir = "/"
	keys, err := script.StdinPipe()
	rig.Must(t, err)
	_, err = io.WriteString(keys, "y\n")
	rig.Must(t, err)
	if screen, err := script.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, screen)
	}
	return nil
}

func TestTheFixesOfSettingsLeadOut(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t).Start("-c huge_pages=off")
	apply(t).Fix("setting-overridden").Says("Remove it there; a running server then needs a restart by hand")
	c.Restart()
	moves := func() {
		t.Helper()
		wantWayOut(t, apply(t), c)
		c.WantHuge(true)
		rollback(t).Want(0, "applied")
	}
	moves()

	c.Set("shared_memory_type = sysv")
	c.Set(apply(t).Fix("sysv-memory").Says("Set *, the default")[0])
	moves()

	container := []string{"unshare", "--mount", "sh", "-c", `mount --bind -o ro /proc/sys /proc/sys && exec "$@"`, "sh"}
	rig.Command(t, container, "apply", "--yes").Report().Fix("pool-read-only").Says("Run pghuge on the host itself")
	moves()

	lock := func() rig.Fix {
		rig.Sh(t, `chown root: "$1"/postgresql{,.auto}.conf; chmod 644 "$1"/postgresql{,.auto}.conf`, c.DataDir)
		return apply(t).Fix("config-read-only")
	}
	fix := lock()
	rig.Sh(t, `chown "$1" "$2"`, fix.Says("Let * write the file and its directory")[0], fix.Names("cannot edit *,"))
	moves()

	lock().Says("set postgres.edit_config = false and make the edit yourself")
	rig.Policy(t, "[postgres]\nedit_config = false")
	c.Set("huge_pages = on")
	wantWayOut(t, apply(t), c)
	c.WantHuge(true)
}

func TestTheFixesOfASharedFileLeadOut(t *testing.T) {
	rig.Real(t)
	const shared = "/var/lib/postgresql/shared/all.conf"
	rig.Write(t, shared, "huge_pages = off\n")
	rig.Sh(t, `chown -R postgres: "$(dirname "$1")"`, shared)
	one, other := rig.NewCluster(t, "include '"+shared+"'").Start(), rig.NewCluster(t, "include '"+shared+"'").Start()
	only := "--pgdata=" + one.DataDir

	fix := apply(t, only).Fix("config-shared")
	fix.Says("Select both")
	wantWayOut(t, apply(t, only, "--cluster", fix.Names("is also read by *,")), one, other)
	rollback(t).Want(0, "applied")

	name := apply(t, only).Fix("config-shared").Says("or set * in a file of this cluster's own")[0]
	one.Set(name + " = try")
	wantWayOut(t, apply(t, only), one, other)
	one.WantHuge(true)
}

func TestTheDefaultPageSizeIsTheWayOutBefore14(t *testing.T) {
	rig.Real(t)
	c := rig.NewClusterOf(t, 13).Start()
	if _, err := os.Stat("/sys/kernel/mm/hugepages/hugepages-1048576kB"); err != nil {
		rig.Lacks(t, "1GB pages")
	}
	rig.Policy(t, "[pool]\npage_size = '1GB'")
	wantWayOut(t, apply(t, "--page-size", apply(t).Fix("page-size-unusable").Says("Use --page-size *.")[0]), c)
}

func TestAStandbyIsRaisedFirstAsTheFixSays(t *testing.T) {
	primary, standby := replicated(t, rig.DebianMajor(t))
	primary.Set("max_connections = 150")
	standby.Set(apply(t).Fix("standby-would-fail").Says("Set * on " + standby.DataDir + " and restart that first")[0])
	standby.Restart()
	wantWayOut(t, apply(t), primary, standby)
	wantReplicates(t, primary, standby)
}

// onePercent is the megabytes that the pools get under the policy which it writes.
func onePercent(t *testing.T) int {
	rig.Policy(t, "[pool]\nmax_memory_percent = 1")
	kB, err := strconv.Atoi(rig.Sh(t, `awk '/^MemTotal/ {print $2}' /proc/meminfo`))
	rig.Must(t, err)
	return kB >> 10 / 100
}

func TestTheAdviceForTooLittleRAMLeadsOut(t *testing.T) {
	rig.Real(t)
	c, tooMuch := rig.NewCluster(t), fmt.Sprint(2*onePercent(t), "MB")
	// advice is the fix for the apply with these flags, and the value that it names.
	advice := func(flags ...string) (rig.Fix, string) {
		t.Helper()
		fix := apply(t, flags...).Fix("memory-share")
		return fix, fix.Says("to *, the most that fits")[0]
	}
	follow := func(fix rig.Fix, value string) {
		t.Helper()
		paste(t, fix)
		wantWell(t, c)
		c.WantHuge(true)
		rig.Equal(t, "shared_buffers", c.SQL("select '"+value+"' = (setting::int / 128) || 'MB' from pg_settings "+
			"where name = 'shared_buffers'"), "t")
	}

	t.Log("a cluster that has never run")
	c.Set("shared_buffers = " + tooMuch)
	fix, value := advice("--pgdata", c.DataDir)
	follow(fix, value)
	fits, err := strconv.Atoi(strings.TrimSuffix(value, "MB"))
	rig.Must(t, err)
	c.Set(fmt.Sprintf("shared_buffers = %dMB", fits+32+fits/20))
	plan(t).WantRefusal("memory-share")

	t.Log("a stopped server, after ALTER SYSTEM")
	c.SQL("alter system set shared_buffers = '" + tooMuch + "'")
	c.Stop("immediate")
	fix, value = advice()
	fix.Says("postgresql.auto.conf")
	follow(fix, value)
	rollback(t, "--all").Want(0, "applied")

	t.Log("a running server, with the value on its command line")
	c.Stop("fast")
	c.Start("-c shared_buffers=" + tooMuch)
	fix, value = advice()
	fix.Says("in the command line of the running server (pid *), which takes a restart by hand, then")
	c.Stop("fast")
	c.Start("-c shared_buffers=" + value)
	follow(fix, value)

	t.Log("a stopped server, with the value among the options of its last start")
	c.Stop("fast")
	rig.Sh(t, `sed -i "s/=$2/=$3/" "$1/postmaster.opts"`, c.DataDir, value, tooMuch)
	fix, value = advice()
	rig.Sh(t, `sed -i "s/=$2/=$3/" "$1"`, fix.Says("fits, in *, then")[0], tooMuch, value)
	follow(fix, value)
}
