package agent_test

import (
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

const (
	sunday = "Sun 02:00-04:00"
	monday = "Mon 02:00-03:00"
)

// onFlagHost has no window in its policy.
func onFlagHost(t *testing.T, spec sim.Spec, test func(h *windowHost)) {
	onWindowHost(t, spec, func(h *windowHost) {
		h.setWindow("any")
		test(h)
	})
}

// follow runs the last command that a finding about the cluster advises.
func (h *windowHost) follow(id string, c *sim.Cluster) rig.Report {
	h.t.Helper()
	for _, f := range h.run("check").Findings {
		if parts := strings.Split(f.Fix, "`"); f.ID == id && f.Cluster == c.Name && len(parts) > 2 {
			return h.run(append(strings.Fields(parts[len(parts)-2])[1:], "--yes")...)
		}
	}
	h.t.Fatalf("no %s advises a command for %s", id, c.Name)
	return rig.Report{}
}

func TestAPlainRunKeepsTheWindowThatAFlagGave(t *testing.T) {
	onFlagHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.run("apply", "--yes", "--window", sunday, "--when-busy", "proceed", "--reason", "CHG-7")
		h.run("plan", "--out", "/plan.json").WantSteps("").WantFinding("warning", "restart-owed", "2000-01-02 02:00")
		h.run("apply", "--yes", "/plan.json").Want(0, "unchanged")
		h.run("apply", "--yes", "--detailed-exitcode").Want(3, "unchanged")
		h.run("apply", "--yes", "--no-restart").Want(0, "unchanged")
		h.setWindow("00:00-01:00") // it is open, and the flag beats it
		h.run("apply", "--yes").Want(0, "unchanged")
		h.want(0, true)
		h.tick(2, 2, 0).Want(0, "applied")
		h.want(1, false)
		rig.Equal(t, "the record naming the approval", strings.Contains(h.run("history", "2").Stdout, ": CHG-7"), true)

		h.setWindow("any")
		h.run("rollback", "--yes", "--window", monday).Want(0, "applied")
		h.run("rollback", "--yes").WantFinding("warning", "restart-owed", "2000-01-03 02:00")
		h.run("rollback", "--yes", "--all").WantFinding("warning", "restart-owed", "2000-01-03 02:00")
		h.run("rollback", "--yes", "--no-restart").WantFinding("warning", "restart-owed", "2000-01-03 02:00")
		h.want(1, true)
		h.tick(3, 2, 0).Want(0, "applied")
		h.want(2, false)
		rig.Equal(t, "the pool", h.Kernel.Pages, 0)
	})
}

func TestARunForAllClustersKeepsEachOnesWindow(t *testing.T) {
	onFlagHost(t, clockedHost(sim.DebianUnit, sim.Unit, sim.PgCtl), func(h *windowHost) {
		second, third := h.Clusters[1], h.Clusters[2]
		h.run("apply", "--yes", "--cluster", h.main.Name, "--window", sunday)
		h.run("apply", "--yes", "--cluster", second.Name, "--window", monday)
		h.run("apply", "--yes").Want(0, "applied")
		h.want(1, true)
		rig.Equal(t, "the one without a window being moved", third.Holds() > 0, true)
		h.run("apply", "--yes").Want(0, "unchanged")

		// One run approves an edit in both, each for its own window.
		h.main.Set("shared_buffers", "32MB")
		second.Set("shared_buffers", "32MB")
		h.run("apply", "--yes").Want(0, "applied")
		h.want(1, true)
		h.follow("restart-owed", second).Want(0, "applied")
		h.want(2, true)
		rig.Equal(t, "the pages of Sunday's cluster", h.main.Holds(), 0)
		h.tick(2, 2, 0).Want(0, "applied")
		h.want(3, false)
	})
}

func TestAHeldOrFailedRestartIsApprovedAgainForItsWindow(t *testing.T) {
	for name, try := range map[string]func(h *windowHost){
		"held": func(h *windowHost) {
			h.main.Set("shared_buffers", "32MB")
			h.run("scheduled").WantError("restart-held")
		},
		"failed": func(h *windowHost) {
			h.runWith(sim.Fault{Kind: sim.StartFails}, "scheduled").WantError("failed")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFlagHost(t, crampedHost(), func(h *windowHost) {
				h.run("apply", "--yes", "--window", sunday)
				sleepUntil(2, 2, 0, 0)
				try(h)
				stops := h.stops
				sleepUntil(6, 12, 0, 0)
				h.follow("restart-held", h.main).Want(0, "applied")
				h.want(stops, true)
				h.tick(9, 2, 0).Want(0, "applied")
				h.want(stops+1, false)
			})
		})
	}
}

func TestAWindowFromThePolicyGivesWayToAnotherButNotToNone(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.run("apply", "--yes")
		h.setWindow("any")
		h.run("apply", "--yes").Want(0, "unchanged").WantFinding("warning", "restart-owed", "2000-01-02 02:00")
		h.setWindow(monday)
		h.run("check").WantFinding("warning", "restart-owed", "approve it again")
		h.follow("restart-held", h.main).WantFinding("warning", "restart-owed", "2000-01-03 02:00")
		h.tick(2, 2, 0)
		h.want(0, true)
		h.tick(3, 2, 0).Want(0, "applied")
		h.want(1, false)
	})
}

func TestTheAdviceToRestartNowHasTheFlagsOfTheSchedule(t *testing.T) {
	spec := clockedHost(sim.Patroni, sim.Unit)
	spec.Clusters[0].Leader = true
	onFlagHost(t, spec, func(h *windowHost) {
		h.run("apply", "--yes", "--cluster", h.main.Name, "--patroni-leader", "restart", "--window", sunday)
		h.follow("restart-owed", h.main).Want(0, "applied")
		h.want(1, false)
		rig.Equal(t, "the leader being moved", h.main.Holds() > 0, true)
	})
}

func TestARunInsideTheWindowThatCannotRestartKeepsTheSchedule(t *testing.T) {
	for name, run := range map[string]func(h *windowHost){
		"busy": func(h *windowHost) {
			h.main.SetWork(sim.BaseBackup)
			h.run("apply", "--yes").WantFinding("warning", "restart-owed", "2000-01-09 02:00")
			h.main.SetWork("")
		},
		"killed": func(h *windowHost) {
			h.Pghuge(sim.Fault{Kind: sim.Crash, Only: sim.Control}, "apply", "--yes")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFlagHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
				h.SetPolicy("discovery.owners = '" + h.Owner + "'\nrestart.timeout = '3s'\n")
				h.run("apply", "--yes", "--window", sunday)
				sleepUntil(2, 3, 50, time.Second)
				run(h)
				sleepUntil(6, 12, 0, 0)
				h.run("apply", "--yes")
				h.want(0, true)
				h.tick(9, 2, 0).Want(0, "applied")
				h.want(1, false)
			})
		})
	}
}

func TestAKeptWindowThatClosesDuringTheWaitHoldsTheStopBack(t *testing.T) {
	onFlagHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.run("apply", "--yes", "--window", sunday)
		sleepUntil(2, 4, 0, -200*time.Millisecond)
		h.runWith(sim.Fault{Kind: sim.BriefWork}, "apply", "--yes").WantFinding("warning", "restart-owed", "outside")
		h.want(0, true)
		h.tick(9, 2, 0).Want(0, "applied")
		h.want(1, false)
	})
}
