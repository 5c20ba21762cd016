package policies

import (
	"slices"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/internal/testhost"
	"github.com/pghuge/pghuge/policies/state"
)

func arm64With64KPages(m *model) {
	m.Kernel.DefaultSize = size.PageSize(512 * size.MB)
	m.Kernel.Pools = []kernel.Pool{{Size: twoMB}, {Size: m.Kernel.DefaultSize}, {Size: size.PageSize(16 * size.GB)}}
}

func strictCommit(m *model, committed size.Bytes) {
	memory := &m.Kernel.Memory
	memory.Strict, memory.CommitRatio, memory.CommitLimit, memory.Committed = true, 50, 32*size.GB, committed
}

func TestDecide(t *testing.T) {
	const (
		plain     = "2MB:2100 sysctl:2100 huge_pages=on restart"
		stopFirst = "sysctl:2100 stop 2MB:2100 huge_pages=on start"
	)
	for _, test := range []struct {
		name           string
		given          func(m *model)
		steps, finding string
	}{
		{"a fresh host", func(*model) {}, plain, "silent-fallback: needs 2100 pages"},
		{"a pool that is a little short is idle", func(m *model) {
			m.Clusters = nil
			m.addCluster("small", 1100)
			m.setPool(1024, 0)
		},
			"2MB:1100 sysctl:1100 huge_pages=on restart", "idle-pages: 2.0 GiB"},
		{"others hold 6000 of 8000", func(m *model) { m.setPool(8000, 6000) },
			"2MB:8100 sysctl:8100 huge_pages=on restart", "idle-pages-used: 2000 idle"},
		{"a larger pool than needed stays", func(m *model) { m.setPool(5000, 0) }, "sysctl:5000 huge_pages=on restart",
			""},
		{"a stated share and headroom are added", func(m *model) {
			share := 2 * size.GB
			m.Options.Policy.OtherUsers, m.Options.Policy.HeadroomPercent = &share, 10
		}, "2MB:3334 sysctl:3334 huge_pages=on restart", ""},
		{"a server on try that has its pages is not restarted",
			func(m *model) { m.settle(2100); testhost.Configure(m.main, "") }, "sysctl:2100 huge_pages=on", ""},
		{"a grown need is met without a restart", func(m *model) { m.settle(2000) }, "2MB:2100 sysctl:2100", ""},
		{"a lowered need waits for the server", func(m *model) { m.settle(3000) }, "sysctl:2100",
			"pages-still-held: holds 3000"},
		{"a skipped cluster on try counts", func(m *model) {
			m.addCluster("other", 100)
			m.Options.Policy.Clusters = []config.ClusterPolicy{{Name: "other", Skip: true}}
		}, "2MB:2200 sysctl:2200 huge_pages=on restart", ""},
		{"a stopped cluster that does not start at boot gets nothing",
			func(m *model) { m.addCluster("old", 100).Server = nil }, plain, "cluster-idle"},

		{"76 MiB would be left", func(m *model) {
			m.main.Server.Segment.Resident, m.Kernel.Memory.Available = 0, twoMB.Times(2100)+76*size.MB
		}, "refused", "memory-floor: leave 76 MiB"},
		{"too large a share", func(m *model) { m.Options.Policy.MaxMemoryPercent = 5 }, "refused",
			"memory-share: limit is 5%"},
		{"room only once the server is gone", func(m *model) { m.Kernel.Memory.Available = 2 * size.GB }, stopFirst,
			"memory-overlap"},
		{"no way back after stopping first", func(m *model) {
			m.Kernel.Memory.Available = 2 * size.GB
			testhost.Configure(m.main, "huge_pages = on")
		},
			"refused", "memory-overlap: could not start again"},
		{"a server that stays will touch the rest of its buffers", func(m *model) {
			m.main.Server.Segment.Resident, m.Kernel.Memory.Available, m.NoRestart = 0, 6*size.GB, true
		}, "refused", "memory-overlap"},
		{"strict overcommit with room", func(m *model) { strictCommit(m, 10*size.GB) }, plain, ""},
		{"strict overcommit with room once the server is gone", func(m *model) { strictCommit(m, 31*size.GB) },
			stopFirst, "memory-overlap: commit limit"},
		{"strict overcommit with no room", func(m *model) {
			strictCommit(m,
				31*size.GB)
			m.main.Server = nil
			m.main.AtBoot = true
		}, "refused", "strict-overcommit"},
		{"two clusters under one limit", func(m *model) {
			limits := []kernel.Limit{{File: "slice", PageSize: twoMB, Max: twoMB.Times(2150), Binding: true}}
			m.main.Limits, m.addCluster("other", 100).Limits = limits, limits
		}, "refused", "cgroup-limit: slice"},

		{"the default size is 1GB", func(m *model) { m.Kernel.DefaultSize = oneGB },
			"1GB:5 sysctl:5 huge_pages=on restart", ""},
		{"a 2MB count never goes to sysctl where the default is 1GB", func(m *model) {
			m.Kernel.DefaultSize, m.Options.Flags.PageSize, m.Safeguards.BootService = oneGB, twoMB, true
		},
			"2MB:2100 huge_page_size=2MB huge_pages=on restart", "not-persisted: hugepagesz=2M hugepages=2100"},
		{"sysctl cannot be made to reserve another size", func(m *model) {
			m.Options.Flags.PageSize, m.Options.Policy.Reserve = oneGB, config.ReserveSysctl
		},
			"refused", "not-persisted"},
		{"arm64 with 64K pages plans in 512MB", arm64With64KPages, "512MB:9 sysctl:9 huge_pages=on restart", ""},
		{"arm64 with 64K pages has no 1GB", func(m *model) { arm64With64KPages(m); m.Options.Flags.PageSize = oneGB },
			"refused", "page-size-unusable: 2MB, 512MB, 16GB"},
		{"13 has no huge_page_size", func(m *model) { m.main.Version, m.Options.Flags.PageSize = 13, oneGB }, "refused",
			"page-size-unusable: came with 14"},
		{"moving between sizes gives the old pool back", func(m *model) {
			m.settle(2100)
			m.Options.Flags.PageSize, m.Safeguards.BootService = oneGB, true
		},
			"1GB:5 huge_page_size=1GB restart 2MB:0", ""},
		{"no `on` where nothing would bring the pool back", func(m *model) {
			m.settle(2100)
			m.Options.Flags.PageSize = oneGB
		}, "refused", "not-persisted: hugepagesz=1G hugepages=5"},
		{"unless the operator has added the kernel arguments", func(m *model) {
			m.Options.Flags.PageSize, m.Kernel.Cmdline = oneGB, "hugepagesz=1G hugepages=5"
		}, "1GB:5 huge_page_size=1GB huge_pages=on restart", ""},
		{"the backends could take more than the pool leaves",
			func(m *model) { testhost.Configure(m.main, "max_connections = 2000\nwork_mem = 64MB\n") }, plain,
			"backend-memory: may take 125.2 GiB (main: max_connections 2000 × work_mem 64 MiB"},
		{"pages for the next boot leave the setting alone, and `sysctl --system` the pool",
			func(m *model) { m.AtBoot = true }, "sysctl:0 sysctl:2100",
			"reboot-required"},
		{"a tuned profile of a package sets another count", func(m *model) {
			m.Sysctl = []kernel.Assignment{{Stage: kernel.Tuned, Path: "/usr/lib/tuned/db/tuned.conf", Line: 4,
				Pages: 10}}
		}, "refused", "sysctl-conflict: /usr/lib/tuned/db/tuned.conf:4"},
		{"a pool without the guard", func(m *model) { m.System.Systemd = true }, plain, "no-guard"},
		{"a bound unit gets its node", func(m *model) {
			m.Kernel.Pools[0].Nodes, m.main.Nodes = map[kernel.Node]kernel.Counts{0: {}, 1: {}}, []kernel.Node{1}
			m.addCluster("free", 100)
		}, "2MB:2200map[0:50 1:2150] sysctl:2200 huge_pages=on huge_pages=on restart restart", ""},

		{"a supervisor keeps the restart", func(m *model) { m.main.Supervisor = "runsv" },
			"2MB:2100 sysctl:2100 huge_pages=on", "restart-owed: runsv"},
		{"a server in recovery", func(m *model) { m.main.Server.Phase = cluster.Starting }, "refused", "server-busy"},
		{"a file shared with a cluster that is left out", func(m *model) {
			other := m.addCluster("other", 100)
			other.ConfigFile, m.Options.Flags.Clusters = m.main.ConfigFile, []string{"main"}
			testhost.Configure(other, "")
		}, "refused", "config-shared: other"},
		{"boot leaves an operator's off", func(m *model) {
			m.settle(2100)
			m.Scope, m.main.Server, m.main.AtBoot = BootMode(), nil, true
			m.setPool(2100, 0)
			testhost.Configure(m.main, "huge_pages = off")
		}, "2MB:0", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel()
			test.given(m)
			wantDecision(t, Decide(m.Facts, m.Request), test.steps, test.finding)
		})
	}
}

func TestOldPagesAreFreedLateOnlyWhereBothFit(t *testing.T) {
	for name, c := range map[string]struct {
		given func(m *model)
		want  bool
	}{
		"a plain restart":                 {func(*model) {}, true},
		"a limit that ignores huge pages": {func(m *model) { m.main.Limits = []kernel.Limit{{Max: 6 * size.GB}} }, true},
		"a limit that counts both": {func(m *model) {
			m.main.Limits = []kernel.Limit{{Max: 6 * size.GB,
				Binding: true}}
		}, false},
		"a stop that has to make room":   {func(m *model) { m.Kernel.Memory.Available = 2 * size.GB }, false},
		"a move between huge page sizes": {func(m *model) { m.settle(2100); m.Options.Flags.PageSize = oneGB }, false},
	} {
		m := newModel()
		c.given(m)
		steps := Decide(m.Facts, m.Request).Steps
		i := slices.IndexFunc(steps, func(s actions.Step) bool { _, is := s.(*actions.Service); return is })
		if got := steps[i].(*actions.Service).FreeLate; got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func capAt2000(m *model) { testhost.CapAt2000(m.main) }

func TestRefit(t *testing.T) {
	for _, test := range []struct {
		name           string
		effort         HookMode
		given          func(m *model)
		steps, finding string
	}{
		{"a grown need", Whole, func(*model) {}, "2MB:2100 sysctl:2100", ""},
		{"another cluster that does not fit", Whole, func(m *model) { m.addCluster("huge", 40000) }, "refused",
			"memory-share"},
		{"does not keep this one from its pages", Barely, func(m *model) { m.addCluster("huge", 40000) }, "2MB:2100", ""},
		{"giving up leaves on and the pool", GiveUp, func(*model) {}, "", "pool-short: refuse to start"},
		{"or degrades", GiveUp, func(m *model) { m.State.Options.Policy.Degrade = true }, "huge_pages=try",
			"degraded"},
		{"a cgroup limit is a shortfall where it may degrade", Barely, func(m *model) {
			m.State.Options.Policy.Degrade = true
			capAt2000(m)
		},
			"refused", "cgroup-limit"},
		{"and otherwise withholds nothing", Whole, capAt2000, "2MB:2100 sysctl:2100", ""},
		{"a degraded cluster comes back", Whole, func(m *model) {
			m.State.Clusters[0].Degraded = true
			testhost.Configure(m.main, "huge_pages = try")
		},
			"2MB:2100 sysctl:2100 huge_pages=on", ""},
		{"unless the operator has said off", Whole,
			func(m *model) { m.State.Clusters[0].Degraded = true; testhost.Configure(m.main, "huge_pages = off") }, "2MB:0", ""},
		{"a deferred move waits for its boot", Whole, func(m *model) {
			m.State.Clusters[0].DeferredIn, m.State.Clusters[0].PageSize = "first", oneGB
		},
			"2MB:2100 sysctl:2100", ""},
		{"or goes by the old pool if the boot brought no pages", Barely, func(m *model) {
			m.State.Clusters[0].DeferredIn, m.State.Clusters[0].PageSize = "earlier", oneGB
		}, "2MB:2100", ""},
		{"and is finished after it", Whole, func(m *model) {
			m.State.Clusters[0].DeferredIn, m.State.Clusters[0].PageSize, m.State.Pools[oneGB] = "earlier", oneGB,
				state.FirstPool{}
			m.Kernel.Pools[1].Counts = kernel.Counts{Total: 5, Free: 5}
		}, "2MB:0 huge_page_size=1GB", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel()
			m.main.Unit = "main.service"
			m.settle(1000)
			m.main.Server = nil
			m.setPool(1000, 0)
			test.given(m)
			wantDecision(t, Refit(m.Facts, "main.service", test.effort), test.steps, test.finding)
		})
	}
}

// A start hook that waited for its own unit would hold up the start that it is part of.
func TestOnlyAnAttendedRunStartsAServerThatWasLeftStopped(t *testing.T) {
	for unattended, want := range map[bool]string{false: "2MB:1000 start", true: "2MB:1000"} {
		m := newModel()
		m.settle(1000)
		m.main.Server, m.Stopped = nil, []cluster.Instance{m.main.Instance}
		if unattended {
			m.Scope = BootMode()
		}
		testhost.Configure(m.main, "")
		m.setPool(1000, 0)
		before := m.Snapshot()
		m.setPool(1500, 0)
		grown := []actions.Past{{Step: &actions.Pool{Size: twoMB, Before: 1000, After: 2100}}}
		wantDecision(t, Undo(m.Facts, Reversal{Options: m.Options, Before: before, Steps: grown, Failed: true,
			Scope: m.Scope}), want, "")
		if steps := StartStopped(m.Facts, m.Request); (len(steps) == 0) != unattended {
			t.Errorf("unattended %t: a refusal takes the steps %v", unattended, steps)
		}
	}
}
