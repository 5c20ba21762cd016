package agent_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pghuge/pghuge/agent"
	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

// windowHost has the window "Sun 02:00-04:00", and a clock that starts on Saturday, 1 January 2000.
type windowHost struct {
	*sim.Host
	t     *testing.T
	main  *sim.Cluster
	stops int
}

func onWindowHost(t *testing.T, spec sim.Spec, test func(h *windowHost)) {
	host := sim.New(sim.NewBase(t), spec, agent.RunOn)
	defer host.Close()
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Second) // for the goroutines that watch a start to end
		h := &windowHost{Host: host, t: t, main: host.Clusters[0]}
		h.setWindow("sunday 2:00-4:00")
		test(h)
	})
}

func (h *windowHost) setWindow(text string) {
	h.SetPolicy("discovery.owners = '" + h.Owner + "'\nrestart.window = '" + text + "'\n")
}

func sleepUntil(day, hour, minute int, more time.Duration) {
	time.Sleep(time.Until(time.Date(2000, 1, day, hour, minute, 0, 0, time.UTC)) + more)
}

func clockedHost(launchers ...sim.Launcher) sim.Spec {
	spec := sim.Spec{Systemd: launchers[0] != sim.CtlCluster, RAM: 8192, Used: 500}
	for _, launcher := range launchers {
		spec.Clusters = append(spec.Clusters, sim.ClusterSpec{Launcher: launcher, Settings: sim.Settings{SharedBuffers: 48}})
	}
	return spec
}

// crampedHost can grow its pool only after the stop, so a failure leaves the server on small pages.
func crampedHost() sim.Spec {
	spec := clockedHost(sim.DebianUnit)
	spec.RAM = 1024
	spec.Used = 433
	return spec
}

func (h *windowHost) runWith(fault sim.Fault, args ...string) rig.Report {
	h.t.Helper()
	p := h.Pghuge(fault, append(args, "--json")...)
	for _, e := range p.Events {
		if e.Kind == sim.Stopped {
			h.stops++
		}
	}
	return rig.ParseReport(h.t, p.Code, p.Stdout, p.Stderr)
}

func (h *windowHost) run(args ...string) rig.Report {
	h.t.Helper()
	return h.runWith(sim.Fault{}, args...)
}

// tick is the timer firing on a day of January.
func (h *windowHost) tick(day, hour, minute int) rig.Report {
	h.t.Helper()
	sleepUntil(day, hour, minute, 0)
	return h.run("scheduled")
}

func (h *windowHost) want(stops int, timer bool) {
	h.t.Helper()
	rig.Equal(h.t, "the stops so far", h.stops, stops)
	has := slices.ContainsFunc(slices.Collect(maps.Keys(h.Files())), func(path string) bool {
		return strings.Contains(path, "pghuge-window")
	})
	rig.Equal(h.t, "there being a timer", has, timer)
}

func TestAnApplyAndItsRollbackWaitForTheWindow(t *testing.T) {
	for _, launcher := range []sim.Launcher{sim.DebianUnit, sim.PgCtl, sim.CtlCluster} {
		onWindowHost(t, clockedHost(launcher), func(h *windowHost) {
			timer := h.Spec.Systemd
			applied := h.run("apply", "--yes", "--detailed-exitcode", "--reason", "CHG-7").Want(3, "applied")
			if !timer {
				applied.WantFinding("warning", "restart-owed", "0-59/15 * * * * /usr/bin/pghuge scheduled")
			}
			h.run("apply", "--yes").Want(0, "unchanged")
			status := h.run("status").WantFinding("warning", "restart-owed", "Sun 2000-01-02 02:00 UTC")
			rig.Equal(t, "restart_due", strings.Contains(status.Stdout, `"restart_due": "2000-01-02T02:00:00Z"`), true)
			h.tick(2, 1, 59).Want(0, "unchanged")
			h.tick(2, 4, 0).Want(0, "unchanged")
			h.want(0, timer)
			h.tick(9, 2, 0).Want(0, "applied")
			h.want(1, false)
			h.run("check").Want(0, "unchanged")
			rig.Equal(t, "the record naming the approval", strings.Contains(h.run("history", "2").Stdout, ": CHG-7"), true)

			h.tick(10, 2, 0).Want(0, "unchanged")
			h.run("rollback", "--yes", "--detailed-exitcode").Want(3, "applied")
			h.want(1, timer)
			h.tick(16, 3, 45).Want(0, "applied")
			h.want(2, false)
			rig.Equal(t, "the pool", h.Kernel.Pages, 0)
			rig.Equal(t, "the files being as found", maps.Equal(h.Configuration(), h.Found()), true)
		})
	}
}

func TestARollbackOrARestartEndsTheSchedule(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.run("apply", "--yes")
		h.run("rollback", "--yes", "--detailed-exitcode").Want(0, "applied")
		h.want(0, false)
		h.run("apply", "--yes")
		h.run("apply", "--yes", "--window", "any", "--detailed-exitcode").Want(0, "applied")
		h.want(1, false)
		h.run("rollback", "--yes", "--window", "any", "--detailed-exitcode").Want(0, "applied")
		rig.Equal(t, "the pool", h.Kernel.Pages, 0)
		h.run("apply", "--yes")
		h.Reboot(h.Spec.RAM)
		h.tick(2, 2, 0).Want(0, "unchanged")
		h.want(2, false)
		h.run("apply", "--window", "Sun 02:00").Want(64, "refused").WantError("usage", "Sun 02:00-04:00")
	})
}

func TestAServerThatIsBusyUntilTheWindowClosesGetsTheNext(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.main.SetWork(sim.BaseBackup)
		sleepUntil(9, 4, 0, -5*time.Second)
		h.run("apply", "--yes", "--detailed-exitcode").Want(3, "applied").WantFinding("warning", "restart-owed", "outside")
		h.want(0, true)
		sleepUntil(16, 4, 0, -5*time.Second)
		h.run("scheduled").WantSuccess()
		h.run("check").WantFinding("warning", "restart-held", "backup", "outside")
		h.main.SetWork("")
		h.tick(16, 4, 15)
		h.want(0, true)
		h.tick(23, 2, 0).Want(0, "applied")
		h.want(1, false)
	})
}

func TestAScheduledRunDoesOnlyWhatWasApproved(t *testing.T) {
	for cause, change := range map[string]func(h *windowHost){
		"shared_buffers":     func(h *windowHost) { h.main.Set("shared_buffers", "32MB") },
		"would now also":     func(h *windowHost) { h.main.Set("huge_pages", "off") },
		"is now 03:00-05:00": func(h *windowHost) { h.setWindow("03:00-05:00") },
	} {
		onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
			h.run("apply", "--yes")
			change(h)
			h.tick(2, 2, 0).Want(1, "refused").WantError("restart-held", cause)
			h.want(0, true)
			h.run("check").WantFinding("warning", "restart-held", cause)
			h.tick(2, 12, 0)
			h.run("apply", "--yes").Want(0, "applied")
			h.tick(9, 3, 0).Want(0, "applied")
			h.want(1, false)
		})
	}
}

func TestEachClusterKeepsItsOwnWindow(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit, sim.Unit), func(h *windowHost) {
		h.run("apply", "--yes")
		h.run("apply", "--yes", "--cluster", h.main.Name, "--window", "Mon 02:00-03:00").Want(0, "applied")
		h.tick(2, 2, 0).Want(0, "applied")
		h.want(1, true)
		rig.Equal(t, "the pages of Monday's cluster", h.main.Holds(), 0)
		h.tick(3, 2, 0).Want(0, "applied")
		h.want(2, false)
	})
}

func TestASavedPlanHoldsOnBothSidesOfTheWindow(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.run("plan", "--out", "/plan.json").Want(0, "planned")
		h.run("apply", "--dry-run", "/plan.json").Want(0, "planned")
		h.tick(2, 2, 0)
		h.run("apply", "--yes", "/plan.json").Want(0, "applied")
		h.want(1, false)
	})
}

func TestAPoolThatFitsOnlyAfterTheStopWaitsForTheWindowToo(t *testing.T) {
	spec := clockedHost(sim.DebianUnit)
	spec.RAM, spec.Used = 1024, 433
	onWindowHost(t, spec, func(h *windowHost) {
		h.run("apply", "--yes", "--detailed-exitcode").Want(3, "applied").WantSteps("schedule")
		h.tick(2, 2, 0).Want(0, "applied")
		h.want(1, false)
	})
}

func TestAWindowThatClosesJustBeforeTheStopHoldsItBack(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.run("apply", "--yes")
		sleepUntil(2, 4, 0, -200*time.Millisecond)
		h.runWith(sim.Fault{Kind: sim.BriefWork}, "scheduled").WantFinding("warning", "restart-owed", "outside")
		h.want(0, true)
	})
}

func TestAScheduledRestartThatFailsIsNotRepeated(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.run("apply", "--yes")
		sleepUntil(2, 2, 0, 0)
		h.runWith(sim.Fault{Kind: sim.StartFails}, "scheduled").WantError("failed", "cannot restart")
		rig.Equal(t, "the server being up", h.main.Up(), true)
		stops := h.stops
		h.tick(2, 2, 15).Want(0, "unchanged")
		h.want(stops, false)
		h.run("check").WantHas("restart-held", h.main.Holds() == 0)
	})
}

func TestAServerThatWasLeftStoppedIsStartedOutsideTheWindow(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit), func(h *windowHost) {
		h.run("apply", "--yes", "--window", "any")
		h.Pghuge(sim.Fault{Kind: sim.Crash, Only: sim.Resize, WatchdogToo: true}, "rollback", "--yes", "--window", "any")
		rig.Equal(t, "the server being up after the kill", h.main.Up(), false)
		h.run("rollback", "--yes").Want(0, "applied")
		rig.Equal(t, "the server being up", h.main.Up(), true)
	})
}
