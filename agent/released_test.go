package agent_test

import (
	"context"
	"maps"
	"os"
	"os/user"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pghuge/pghuge/agent"
	"github.com/pghuge/pghuge/test/formats"
	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

// upgradedHost is a simulated host on which today's program meets what the release in test/formats has left.
// Its clock starts on Saturday, 1 January 2000, and the stored window is "Sun 02:00-04:00".
type upgradedHost struct {
	*sim.Host
	t    *testing.T
	main *sim.Cluster
	// left has the release's files by path.
	left  map[string][]byte
	stops int
}

// releasedSpec is the host that the release ran on. It must not change.
func releasedSpec(launchers ...sim.Launcher) sim.Spec {
	spec := sim.Spec{Systemd: launchers[0] != sim.CtlCluster, RAM: 8192, Used: 500}
	for _, launcher := range launchers {
		spec.Clusters = append(spec.Clusters, sim.ClusterSpec{Launcher: launcher, Settings: sim.Settings{SharedBuffers: 48}})
	}
	return spec
}

func releasedTightSpec() sim.Spec {
	spec := releasedSpec(sim.DebianUnit)
	spec.RAM = 1024
	spec.Used = 433
	return spec
}

// releasedApplies has, by the name of the stored host, those on which the release saved a plan and applied it.
func releasedApplies() map[string]sim.Spec {
	grub := releasedSpec(sim.Unit)
	grub.Machine = sim.Machine{GRUB: true, NUMA: true}
	hosts := map[string]sim.Spec{"boot-arguments": grub}
	for _, launcher := range []sim.Launcher{
		sim.Unit, sim.DebianUnit, sim.BesideUnit, sim.CtlCluster, sim.PgCtl, sim.Patroni, sim.Runit,
	} {
		hosts["applied-"+string(launcher)] = releasedSpec(launcher)
	}
	return hosts
}

func onUpgradedHost(t *testing.T, stored string, spec sim.Spec, test func(h *upgradedHost)) {
	t.Run(stored, func(t *testing.T) {
		host := sim.New(sim.NewBase(t), spec, withRestoreCommands)
		defer host.Close()
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(time.Second) // for the goroutines that watch a start to end
			h := &upgradedHost{Host: host, t: t, main: host.Clusters[0], left: formats.Files(t, stored)}
			h.restore("/etc/pghuge/pghuge.toml")
			test(h)
		})
	})
}

// withRestoreCommands is pghuge, and two commands for what the simulated operator cannot do.
func withRestoreCommands(ctx context.Context, seams sim.Seams, args []string) int {
	var err error
	switch args[0] {
	case "ln":
		err = seams.Root.Link(args[1], args[2])
	case "daemon-reload":
		err = seams.Systemd.Reload(ctx)
	default:
		return agent.RunOn(ctx, seams, args)
	}
	if err != nil {
		return 1
	}
	return 0
}

var patroniAddress = regexp.MustCompile(`listen: 127\.0\.0\.1:\d+`)

// restore puts one of the release's files in place, with this host's owner and Patroni's port of today.
func (h *upgradedHost) restore(path string) {
	if link, target, isLink := strings.Cut(path, " -> "); isLink {
		rig.Equal(h.t, "the exit code of ln", h.Pghuge(sim.Fault{}, "ln", link, target).Code, 0)
		return
	}
	owner, err := user.Lookup(h.Owner)
	rig.Must(h.t, err)
	content := strings.NewReplacer("nobody", h.Owner, `uid": 65534`, `uid": `+owner.Uid, `gid": 65534`, `gid": `+owner.Gid).
		Replace(string(h.left[path]))
	h.Write(path, patroniAddress.ReplaceAllString(content, patroniAddress.FindString(h.Read(path))))
}

// restoreAll puts back all the files and the pool, and restarts the servers that the release had restarted.
func (h *upgradedHost) restoreAll(restarted ...*sim.Cluster) {
	for path := range h.left {
		if path != "/plan.json" {
			h.restore(path)
		}
	}
	for _, c := range restarted {
		c.Stop()
		c.Start()
		rig.Equal(h.t, "the pages of "+c.Name, c.Holds(), 26)
	}
	if h.Spec.Systemd {
		rig.Equal(h.t, "the exit code of daemon-reload", h.Pghuge(sim.Fault{}, "daemon-reload").Code, 0)
	}
}

func (h *upgradedHost) run(args ...string) rig.Report {
	h.t.Helper()
	p := h.Pghuge(sim.Fault{}, append(args, "--json")...)
	for _, event := range p.Events {
		if event.Kind == sim.Stopped {
			h.stops++
		}
	}
	return rig.ParseReport(h.t, p.Code, p.Stdout, p.Stderr)
}

// timerFires runs the window's command at an hour of Sunday.
func (h *upgradedHost) timerFires(hour int) rig.Report {
	h.t.Helper()
	time.Sleep(time.Until(time.Date(2000, 1, 2, hour, 0, 0, 0, time.UTC)))
	return h.run("scheduled")
}

func (h *upgradedHost) wantAsFound() {
	h.t.Helper()
	rig.Equal(h.t, "the pool", h.Kernel.Pages, 0)
	files := h.Configuration()
	delete(files, "/etc/default/") // a real host with GRUB has it from the start, and the simulated one does not
	rig.Equal(h.t, "the files being as found", maps.Equal(files, h.Found()), true)
	for _, c := range h.Clusters {
		rig.Equal(h.t, c.Name+" being up", c.Up(), true)
	}
}

func TestAReleasedScheduledRestartRunsInItsWindow(t *testing.T) {
	leader := releasedSpec(sim.Patroni)
	leader.Clusters[0].Leader = true
	for stored, spec := range map[string]sim.Spec{
		"scheduled-apply-debian-unit": releasedSpec(sim.DebianUnit),
		"scheduled-apply-pg_ctl":      releasedSpec(sim.PgCtl),
		"scheduled-apply-patroni":     releasedSpec(sim.Patroni),
		"scheduled-switchover":        leader,
		"scheduled-stop-and-start":    releasedTightSpec(),
	} {
		onUpgradedHost(t, stored, spec, func(h *upgradedHost) {
			h.restoreAll()
			h.timerFires(1).Want(0, "unchanged")
			rig.Equal(h.t, "the stops before the window", h.stops, 0)
			h.timerFires(2).Want(0, "applied")
			rig.Equal(h.t, "the pages held", h.main.Holds(), 26)
			rig.Equal(h.t, "the timer", h.Read("/etc/systemd/system/pghuge-window.timer"), "")
			h.timerFires(3).Want(0, "unchanged")
			rig.Equal(h.t, "the stops", h.stops, 1)
			h.run("rollback", "--yes").Want(0, "applied")
			h.wantAsFound()
		})
	}
}

func TestAReleasedScheduledRollbackRunsInItsWindow(t *testing.T) {
	onUpgradedHost(t, "scheduled-rollback", releasedSpec(sim.DebianUnit), func(h *upgradedHost) {
		h.restoreAll(h.main)
		h.timerFires(1).Want(0, "unchanged")
		h.timerFires(2).Want(0, "applied")
		rig.Equal(h.t, "the stops", h.stops, 1)
		h.wantAsFound()
	})
}

func TestAReleasedScheduledRestartCarriesNoLaterEdit(t *testing.T) {
	onUpgradedHost(t, "scheduled-apply-debian-unit", releasedSpec(sim.DebianUnit), func(h *upgradedHost) {
		h.restoreAll()
		h.main.Set("shared_buffers", "32MB")
		h.timerFires(2).Want(1, "refused").WantError("restart-held", "shared_buffers")
		rig.Equal(h.t, "the stops", h.stops, 0)
	})
}

func TestAReleasedPlanIsApplied(t *testing.T) {
	hosts := releasedApplies()
	hosts["scheduled-stop-and-start"] = releasedTightSpec()
	if os.Geteuid() != 0 {
		// The plan edits Patroni's file with its owner's rights. Here one user is both, and the file counts as root's.
		delete(hosts, "applied-patroni")
	}
	for stored, spec := range hosts {
		onUpgradedHost(t, stored, spec, func(h *upgradedHost) {
			h.restore("/plan.json")
			h.timerFires(2)
			h.run("apply", "--yes", "/plan.json").Want(0, "applied")
			if h.main.Spec.Launcher == sim.Runit { // its restart is left to the operator
				h.main.Stop()
				h.main.Start()
			}
			rig.Equal(h.t, "the pages held", h.main.Holds(), 26)
			rig.Equal(h.t, "huge_pages", h.main.Next().HugePages, "on")
		})
	}
}

func TestAReleasedPlanGoesStaleOnlyIfItWouldDoSomethingElse(t *testing.T) {
	const stored, config = "applied-debian-unit", "/etc/postgresql/17/a/postgresql.conf"
	for cause, change := range map[string]func(h *upgradedHost){
		"shared_buffers": func(h *upgradedHost) { h.main.Set("shared_buffers", "32MB") },
		"huge_pages":     func(h *upgradedHost) { h.main.Set("huge_pages", "off") },
		"pool":           func(h *upgradedHost) { h.Write("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "4\n") },
	} {
		onUpgradedHost(t, stored, releasedSpec(sim.DebianUnit), func(h *upgradedHost) {
			h.restore("/plan.json")
			change(h)
			h.run("apply", "--yes", "/plan.json").Want(1, "refused").WantError("plan-stale", cause)
			rig.Equal(h.t, "the stops", h.stops, 0)
		})
	}
	onUpgradedHost(t, stored, releasedSpec(sim.DebianUnit), func(h *upgradedHost) {
		h.restore("/plan.json")
		h.Write(config, h.Read(config)+"# a comment\n")
		h.run("apply", "--yes", "/plan.json").Want(0, "applied")
	})
}

// wantOnlyPagesOnDemandAdded asserts that an apply has nothing else to add to a released one.
func (h *upgradedHost) wantOnlyPagesOnDemandAdded() {
	h.t.Helper()
	if plan := h.run("plan"); len(plan.Steps) > 0 {
		plan.WantSteps("on-demand file")
	}
	h.SetPolicy(h.Read("/etc/pghuge/pghuge.toml") + "pool.on_demand = '0'\n")
	h.run("plan").Want(0, "unchanged")
}

func TestAReleasedApplyIsRolledBack(t *testing.T) {
	for stored, spec := range releasedApplies() {
		onUpgradedHost(t, stored, spec, func(h *upgradedHost) {
			if h.main.Spec.Launcher == sim.Runit {
				h.restoreAll()
			} else {
				h.restoreAll(h.main)
				h.wantOnlyPagesOnDemandAdded()
			}
			h.run("rollback", "--yes").Want(0, "applied")
			h.wantAsFound()
		})
	}
}

func TestAReleasedRollbackOfOneClusterIsCompleted(t *testing.T) {
	onUpgradedHost(t, "rollback-parts", releasedSpec(sim.DebianUnit, sim.Unit), func(h *upgradedHost) {
		h.restoreAll(h.Clusters...)
		h.run("rollback", "--yes").Want(0, "applied")
		h.wantAsFound()
	})
}

func TestAServerThatTheReleaseLeftStoppedIsStarted(t *testing.T) {
	for command, pages := range map[string]int{"apply": 26, "rollback": 0} {
		onUpgradedHost(t, "interrupted", releasedSpec(sim.PgCtl), func(h *upgradedHost) {
			h.restoreAll()
			h.main.Stop()
			h.run(command, "--yes").Want(0, "applied")
			rig.Equal(h.t, "the server being up", h.main.Up(), true)
			rig.Equal(h.t, "the pages held after the "+command, h.main.Holds(), pages)
		})
	}
}
