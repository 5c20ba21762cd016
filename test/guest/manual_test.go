//go:build container

package guest

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// follow types the commands of a section of the manual, and returns what they print. Only a check may exit with a fault.
func (g guest) follow(page, heading string) string {
	g.t.Helper()
	script := strings.Join(rig.ManualCommands(g.t, page, heading), "\n") + "\n"
	return g.Run(strings.ReplaceAll(script, "pghuge check\n", "pghuge check || true\n"))
}

func (g guest) wantFollowed(page, heading string, parts ...string) {
	g.t.Helper()
	out := g.follow(page, heading)
	for _, part := range parts {
		rig.Equal(g.t, heading+" printing "+part, strings.Contains(out, part), true)
	}
}

func TestTheRolloutWorksAsTyped(t *testing.T) {
	g := startContainer(t)
	pid := g.pid()
	g.wantFollowed("rollout.md", "1. Look", "verdict: ", "at risk: ")
	g.wantFollowed("rollout.md", "2. Read the plan", "Plan: 5 steps", "way out")
	g.wantFollowed("rollout.md", "3. Prepare, without a restart", "restart-owed")
	rig.Equal(t, "the postmaster", g.pid(), pid)
	g.follow("rollout.md", "4. Restart")
	g.wantHuge("on")
	g.wantFollowed("rollout.md", "5. Check, and keep checking", "PGHUGE OK")
	g.wantFollowed("runbook.md", "Who restarted the server?", "change 1234")

	g.Run("systemctl stop pghuge-check.timer")
	g.set("shared_buffers = 160MB")
	g.wantFollowed("restarting.md", "Restart for a new setting", "needs a restart for shared_buffers", "Restarted.")
	rig.Equal(t, "shared_buffers", g.sql(5432, "show shared_buffers"), "160MB")
	g.wantHuge("on")
	pid = g.pid()
	g.set("shared_buffers = 128MB")
	g.wantFollowed("restarting.md", "Restart in a window", "1 restart, scheduled for", "2036-03-16", "Cancelled.")
	rig.Equal(t, "the timer after the cancel", g.Run("systemctl list-timers --all --no-legend 'pghuge-window*'"), "")
	rig.Equal(t, "the postmaster", g.pid(), pid)

	g.follow("rollout.md", "Going back")
	g.wantHuge("off")
	rig.Equal(t, "the pool", g.pool(), 0)
}

// metrics is what the check's unit writes for node_exporter now.
func (g guest) metrics() string {
	const dir = "/var/lib/prometheus/node-exporter"
	return g.Run("mkdir -p "+dir+"; systemctl reset-failed; systemctl start pghuge-check || true; cat "+dir+"/pghuge.prom") + "\n"
}

// wantAlert asserts whether the host's state fires an alert within some minutes.
func (g guest) wantAlert(alert string, minutes int, fires bool) {
	g.t.Helper()
	rig.WantAlert(g.t, g.metrics(), alert, minutes, fires)
}

func TestEachPageOfTheRunbookWorksInTheStateThatFiresItsAlert(t *testing.T) {
	g := startContainer(t)
	g.addCluster("other", 5433)
	g.Run("echo 'huge_pages = off' >>/etc/postgresql/17/other/postgresql.conf") // on try, the pool would count it too
	other := g.Run("head -n1 /var/lib/postgresql/17/other/postmaster.pid; md5sum /etc/postgresql/17/other/postgresql.conf")
	g.pghuge("apply --yes --cluster 17/main").Want(0, "applied")
	pid, need := g.pid(), g.pool()

	g.Run("echo 1 >/proc/sys/vm/nr_hugepages")
	g.wantAlert("PghugeClusterWouldStayDown", 10, true)
	g.wantFollowed("runbook.md", "PghugeClusterWouldStayDown", "blocker: ", "the 2MB pool was shrunk")
	g.wantAlert("PghugeClusterWouldStayDown", 10, false)

	g.Run("echo 100 >/proc/sys/vm/nr_hugepages")
	g.wantAlert("PghugeWarning", 60, true)
	g.wantFollowed("runbook.md", "PghugeWarning", "idle-pages (warning, info)", "shrink the 2MB pool")
	rig.Equal(t, "the pool", g.pool(), need)
	rig.Equal(t, "the postmaster after both", g.pid(), pid)

	t.Log("restart.after fails, so the application stays out")
	g.Write("/etc/pghuge/pghuge.toml", "[restart]\nprewarm = false\nafter = ['test', '-e', '/run/repaired']\n", 0o644)
	g.pghuge("restart --yes --force --cluster 17/main")
	g.wantAlert("PghugeServiceLost", 10, true)
	g.Run("touch /run/repaired")
	g.wantFollowed("runbook.md", "PghugeServiceLost", "[clients-paused]")
	g.wantAlert("PghugeServiceLost", 10, false)

	t.Log("the pages cannot be had, and a plain restart leaves the server down")
	g.policy("")
	g.Run("systemctl stop " + mainUnit + `; echo 0 >/proc/sys/vm/nr_hugepages
		for path in /proc/sys/vm /sys/kernel/mm/hugepages; do mount -o remount,bind,ro $path; done
		! systemctl start ` + mainUnit)
	g.wantOutput("journalctl --sync; journalctl -q -o cat -t pghuge", "`pghuge rescue --cluster 17/main` starts it now")
	g.wantAlert("PghugeClusterDown", 0, true)
	g.wantAlert("PghugeClusterWouldStayDown", 10, false)
	g.wantFollowed("runbook.md", "PghugeClusterDown", "Rescued.")
	g.wantHuge("off")
	rig.Equal(t, "its unit", g.Run("systemctl is-active "+mainUnit), "active")
	g.wantAlert("PghugeClusterDown", 0, false)
	g.pghuge("check").Want(1, "unchanged").WantFinding("warning", "degraded")
	g.Run("for path in /proc/sys/vm /sys/kernel/mm/hugepages; do mount -o remount,bind,rw $path; done")
	g.follow("runbook.md", "Back to huge pages after a rescue")
	g.wantHuge("on")
	rig.Equal(t, "the other cluster", g.Run("head -n1 /var/lib/postgresql/17/other/postmaster.pid; md5sum /etc/postgresql/17/other/postgresql.conf"), other)

	t.Log("a large cluster on small pages, with stand-ins for many processors and a preempting kernel")
	g.Run(`echo 'shared_buffers = 9GB' >>/etc/postgresql/17/other/postgresql.conf
		mount -t tmpfs cpus /sys/devices/system/cpu; mkdir -p /sys/devices/system/cpu/cpu{0..15}/topology
		mount -t tmpfs debug /sys/kernel/debug; mkdir /sys/kernel/debug/sched; echo 'full (lazy)' >/sys/kernel/debug/sched/preempt`)
	g.wantAlert("PghugeClusterExposed", 60, true)
	g.wantFollowed("runbook.md", "PghugeClusterExposed", "verdict: exposed", "minor faults a second")

	t.Log("the policy has a wrong line")
	g.Run("systemctl stop postgresql@17-other; rm -r /etc/postgresql/17/other")
	g.policy("[pool]\nheadrom = '2MB'")
	g.wantAlert("PghugeCheckBlind", 15, true)
	g.wantFollowed("runbook.md", "PghugeCheckBlind", "PGHUGE UNKNOWN", "headrom")
	g.policy("")
	g.wantAlert("PghugeCheckBlind", 15, false)
	g.Run("systemctl is-active pghuge-check.timer")
}
