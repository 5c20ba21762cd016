//go:build vm

package vm

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// follow types the commands of a section of the manual, and returns what they print.
func (g guest) follow(page, heading string) string {
	g.t.Helper()
	return g.Run(strings.Join(rig.ManualCommands(g.t, page, heading), "\n"))
}

func (g guest) wantFollowed(page, heading string, parts ...string) {
	g.t.Helper()
	out := g.follow(page, heading)
	for _, part := range parts {
		rig.Equal(g.t, heading+" printing "+part, strings.Contains(out, part), true)
	}
}

func TestTheRolloutAndTheRunbookWorkAsTyped(t *testing.T) {
	g := start(t)
	pid := g.pid()
	g.wantFollowed("rollout.md", "1. Look", "verdict: ", "at risk: ")
	g.wantFollowed("rollout.md", "2. Read the plan", "Plan: 5 steps", "way out")
	g.wantFollowed("rollout.md", "3. Prepare, without a restart", "restart-owed")
	rig.Equal(t, "the postmaster", g.pid(), pid)
	g.follow("rollout.md", "4. Restart")
	g.wantHuge("on")
	g.wantFollowed("rollout.md", "5. Check, and keep checking", "PGHUGE OK")

	pid, need := g.pid(), g.pool()
	g.Run("systemctl stop pghuge-check.timer; echo 1 >/proc/sys/vm/nr_hugepages")
	g.wantFollowed("runbook.md", "PghugeClusterWouldStayDown", "blocker: ", "the 2MB pool was shrunk", "PGHUGE OK")
	g.Run("echo 100 >/proc/sys/vm/nr_hugepages")
	g.wantFollowed("runbook.md", "PghugeWarning", "idle-pages (warning)", "shrink the 2MB pool", "PGHUGE OK")
	rig.Equal(t, "the pool", g.pool(), need)
	rig.Equal(t, "the postmaster after both", g.pid(), pid)
	g.wantFollowed("runbook.md", "PghugeClusterExposed", "minor faults a second")
	g.follow("runbook.md", "PghugeCheckBlind")
	g.wantOutput("systemctl is-active pghuge-check.timer; cat /var/lib/prometheus/node-exporter/pghuge.prom",
		"\npghuge_check_state 0\n")
	g.wantFollowed("runbook.md", "Who restarted the server?", "change 1234")

	// With the hook out of the way, nothing grows the pool again.
	g.Run("systemctl stop pghuge-check.timer " + mainUnit + `; echo 0 >/proc/sys/vm/nr_hugepages
		! pg_ctlcluster --skip-systemctl-redirect 17 main start`)
	g.follow("runbook.md", "The server does not start")
	g.restart()
	g.wantHuge("off")
	g.wantFollowed("rollout.md", "Going back", "Nothing to roll back")
}
