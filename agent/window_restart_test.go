package agent_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

func TestARestartWaitsForItsWindowUnderEachLauncher(t *testing.T) {
	for _, launcher := range []sim.Launcher{sim.DebianUnit, sim.PgCtl, sim.CtlCluster} {
		onWindowHost(t, clockedHost(launcher), func(h *windowHost) {
			timer := h.Spec.Systemd
			h.run("apply", "--yes", "--window", "any")
			h.main.Set("shared_buffers", "96MB")
			h.run("restart", "--yes", "--detailed-exitcode", "--reason", "CHG-8").Want(3, "applied")
			h.run("restart", "--yes").Want(0, "unchanged")
			h.run("apply", "--yes").WantSuccess()
			h.tick(2, 1, 59).Want(0, "unchanged")
			h.want(1, timer)
			h.tick(2, 2, 0).Want(0, "applied")
			h.want(2, false)
			rig.Equal(t, "its pages", h.main.Holds(), h.main.Next().Pages())
			rig.Equal(t, "the record naming the approval", strings.Contains(h.run("history").Stdout, ": CHG-8"), true)
			h.run("check").Want(0, "unchanged")
		})
	}
}

func TestAForcedRestartIsDoneOnceAndNotAfterSomeoneElses(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		force := []string{"restart", "--yes", "--force", "--cluster", h.main.Name}
		h.run(force...).Want(0, "applied")
		h.tick(2, 2, 0).Want(0, "applied")
		h.tick(2, 2, 15).Want(0, "unchanged")
		h.want(1, false)
		rig.Equal(t, "the files being as found", maps.Equal(h.Configuration(), h.Found()), true)

		h.tick(2, 5, 0)
		h.run(force...).Want(0, "applied")
		h.main.Stop()
		h.main.Start()
		h.tick(9, 2, 0).Want(0, "unchanged")
		h.want(1, false)
	})
}

func TestADateThatHasPassedIsNotCaughtUp(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.main.Upgrade()
		h.run("restart", "--yes", "--window", "1999-12-31 02:00-04:00").Want(0, "unchanged").
			WantFinding("warning", "restart-owed", "1999-12-31 02:00-04:00 has passed")
		h.run("restart", "--yes", "--window", "2000-01-04 02:00-04:00").Want(0, "applied")
		h.tick(2, 2, 0).Want(0, "unchanged")
		h.tick(11, 2, 0)
		rig.Equal(t, "the stops", h.stops, 0)
		h.run("check").WantFinding("warning", "restart-held", "2000-01-04")
		h.run("restart", "--yes", "--window", "2000-01-12 02:00-04:00").Want(0, "applied")
		h.tick(12, 2, 0).Want(0, "applied")
		h.want(1, false)
	})
}

func TestACancelDropsOneClustersScheduleAndUndoesNothing(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit, sim.Unit), func(h *windowHost) {
		plan := h.Pghuge(sim.Fault{}, "apply", "--yes").Stdout
		rig.Equal(t, plan+" counting the restarts", strings.Contains(plan, "2 restarts, scheduled for Sun 2000-01-02 02:00"), true)
		pool := h.Kernel.Pages
		h.run("cancel", "--dry-run").Want(0, "planned")
		h.run("cancel", "--cluster", h.main.Name).Want(0, "applied")
		h.tick(2, 2, 0).Want(0, "applied")
		h.want(1, false)
		rig.Equal(t, "the cancelled cluster's pages", h.main.Holds(), 0)
		rig.Equal(t, "its setting", h.main.Next().HugePages, "on")
		rig.Equal(t, "the pool", h.Kernel.Pages, pool)
		h.run("check").WantFinding("warning", "restart-owed")
	})
}

func TestWhatWouldHoldAScheduledRestartBackIsAWarningAtOnce(t *testing.T) {
	for cause, change := range map[string]func(h *windowHost){
		"shared_buffers":     func(h *windowHost) { h.main.Set("shared_buffers", "32MB") },
		"pg_hba.conf":        func(h *windowHost) { h.main.Break(sim.BadHBA) },
		"is now 03:00-05:00": func(h *windowHost) { h.setWindow("03:00-05:00") },
	} {
		for _, command := range []string{"apply", "restart"} {
			onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
				h.main.Upgrade()
				h.run(command, "--yes").Want(0, "applied")
				h.run("check").WantHas("restart-held", false)
				change(h)
				h.run("check").WantFinding("warning", "restart-held", cause)
				h.run("status").WantFinding("warning", "restart-held", cause)
			})
		}
	}
}

func TestAFailureThatEndsTheSchedulePromisesNoNextWindow(t *testing.T) {
	for _, test := range []struct {
		command string
		fault   sim.FaultKind
		code    int
	}{{"restart", sim.StopHangs, 4}, {"apply", sim.StopHangs, 4}, {"apply", sim.StartFails, 1}} {
		onWindowHost(t, crampedHost(), func(h *windowHost) {
			h.SetPolicy("discovery.owners = '" + h.Owner + "'\nrestart.window = '" + sunday + "'\nrestart.timeout = '5s'\n")
			h.main.Set("shared_buffers", "47MB")
			h.run(test.command, "--yes", "--detailed-exitcode").Want(3, "applied").
				WantFinding("warning", "restart-owed", "It is due on")
			sleepUntil(2, 2, 0, 0)
			failed := h.runWith(sim.Fault{Kind: test.fault}, "scheduled")
			rig.Equal(t, "the exit code", failed.Code, test.code)
			for _, promise := range []string{`"restart_due": "`, "is due on"} {
				if strings.Contains(failed.Stdout, promise) {
					t.Errorf("after a %s in the %s, it says %s:\n%s", test.fault, test.command, promise, failed.Stdout)
				}
			}
		})
	}
}

func TestAScheduledRunThatCannotObserveTheHostKeepsItsSchedule(t *testing.T) {
	for command, approve := range map[string]func(h *windowHost){
		"apply":   func(h *windowHost) { h.run("apply", "--yes") },
		"restart": func(h *windowHost) { h.run("restart", "--yes", "--force", "--pgdata", h.main.DataDir) },
		"rollback": func(h *windowHost) {
			h.run("apply", "--yes", "--window", "any")
			h.run("rollback", "--yes")
		},
	} {
		t.Run(command, func(t *testing.T) {
			onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
				approve(h)
				stops := h.stops
				meminfo := h.Read("/proc/meminfo")
				h.Remove("/proc/meminfo")
				h.tick(2, 2, 0).WantError("failed", "meminfo")
				h.want(stops, true)

				h.Write("/proc/meminfo", meminfo)
				h.run("check").WantFinding("warning", "restart-held", "meminfo")
				h.tick(2, 2, 15).Want(0, "applied")
				h.want(stops+1, false)
			})
		})
	}
}
