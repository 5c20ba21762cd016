package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

func onNode(n kernel.Node) *kernel.Node { return &n }

func TestRivalLinesInAPlan(t *testing.T) {
	const own, stock = "/etc/tuned/db/tuned.conf", "/usr/lib/tuned/db/tuned.conf"
	type lines = []kernel.Assignment
	tuned := func(path string, a kernel.Assignment) kernel.Assignment {
		a.Stage, a.Path, a.Line = kernel.Tuned, path, 1
		return a
	}
	early := kernel.Assignment{Name: "10-a.conf", Path: "/etc/sysctl.d/10-a.conf", Line: 1, Pages: 7, Copied: true}
	for name, c := range map[string]struct {
		lines    lines
		reserve  Reserve
		pageSize size.PageSize
		// edited is what becomes of the rival's file, or "refused".
		edited, finding string
	}{
		"tuned applies ours again": {lines{tuned(stock, kernel.Assignment{Pages: 7, Reapplied: true})}, reserveAuto, twoMB,
			"", "tuned-reapplies: pghuge's count wins"},
		"but not one on the command line": {lines{tuned(stock, kernel.Assignment{Pages: 7, Reapplied: true})},
			reserveCmdline, twoMB, "refused", "sysctl-conflict: " + stock + ":1"},
		"a lower bound that we meet": {lines{tuned(stock, kernel.Assignment{Pages: 7, AtLeast: true})}, reserveAuto, twoMB,
			"", ""},
		"one line for two nodes": {lines{tuned(own, kernel.Assignment{Size: twoMB, Node: onNode(0), Pages: 7}),
			tuned(own, kernel.Assignment{Size: twoMB, Node: onNode(1), Pages: 7})}, reserveAuto, twoMB,
			kernel.DisabledMark + "line\n", "sysctl-conflict: the 2MB pool on NUMA node 0 to 7"},
		"a pool that is not ours": {lines{tuned(stock, kernel.Assignment{Size: oneGB, Pages: 7})},
			reserveAuto, twoMB, "", ""},
		"our 1GB pool": {lines{tuned(own, kernel.Assignment{Size: oneGB, Pages: 1, Reapplied: true})}, reserveAuto, oneGB,
			otherSizeMark + "line\n", "sysctl-conflict: the 1GB pool to 1"},
		"an earlier file that dracut copies": {lines{early}, reserveAuto, twoMB, "", "initramfs-copy: before the guard"},
		"which beats the command line": {lines{early}, reserveCmdline, twoMB, kernel.DisabledMark + "line\n",
			"initramfs-copy: dracut --force"},
	} {
		t.Run(name, func(t *testing.T) {
			m, path := newModel(), c.lines[0].Path
			m.Boot = bootloader.Config{Loader: bootloader.GRUB, ArchDefault: twoMB}
			m.Sysctl, m.Files[path] = c.lines, File{Content: actions.Content("line\n")}
			m.Options.Policy.Reserve, m.Options.Flags.PageSize = c.reserve, c.pageSize
			d, edited := Decide(m.Facts, m.Request), ""
			for _, step := range d.Steps {
				if file, ok := step.(*actions.File); ok && file.Path == path {
					edited += string(file.After)
				}
			}
			steps := outline(d)
			if c.edited == "refused" {
				steps = c.edited
			} else if edited != c.edited {
				t.Errorf("the file becomes %q, want %q", edited, c.edited)
			}
			wantDecision(t, d, steps, c.finding)
			if c.finding == "" && strings.Contains(fmt.Sprint(d.Findings), path) {
				t.Errorf("the findings name a line that does no harm: %v", d.Findings)
			}
		})
	}
}

func TestWhatTheNextBootReserves(t *testing.T) {
	type lines = []kernel.Assignment
	ours := kernel.Assignment{Path: SysctlFile, Pages: 100}
	for name, c := range map[string]struct {
		cmdline  string
		lines    lines
		pageSize size.PageSize
		want     size.Pages
	}{
		"the last line":        {"", lines{{Pages: 7}, ours}, twoMB, 100},
		"sysfs":                {"", lines{ours, {Size: twoMB, Pages: 7}, {Size: oneGB, Pages: 1}}, twoMB, 7},
		"sysfs for 1GB":        {"hugepagesz=1G hugepages=4", lines{{Size: oneGB, Pages: 1}, ours}, oneGB, 1},
		"one node":             {"", lines{ours, {Size: twoMB, Node: onNode(1), Pages: 7}}, twoMB, 57},
		"both nodes":           {"", lines{ours, {Node: onNode(0), Pages: 1}, {Node: onNode(1), Pages: 2}}, twoMB, 3},
		"bounds that hold":     {"", lines{ours, {Pages: 7, AtLeast: true}, {Pages: 200, AtMost: true}}, twoMB, 100},
		"a bound that bites":   {"", lines{ours, {Pages: 7, AtMost: true}}, twoMB, 7},
		"a shadowed line":      {"", lines{ours, {Pages: 7, Shadowed: true}, {Pages: 8, AtLeast: true}}, twoMB, 100},
		"a sysctl as argument": {"sysctl.vm.nr_hugepages=7 hugepages=100", nil, twoMB, 7},
		"which our file beats": {"sysctl.vm.nr_hugepages=7", lines{ours}, twoMB, 100},
		"an area for CMA":      {"hugetlb_cma=4G hugepagesz=1G hugepages=4", nil, oneGB, 0},
	} {
		m := newModel()
		m.Kernel.Pools[0].Nodes = map[kernel.Node]kernel.Counts{0: {}, 1: {}}
		m.Boot.Cmdline, m.Sysctl = c.cmdline, c.lines
		if got := reserved(m.Facts, c.pageSize); got.pages != c.want || got.by == "" {
			t.Errorf("%s: %s, want %d", name, got, c.want)
		}
	}
}

func TestCheckSaysWhatItCannotSeeOfTheNextBoot(t *testing.T) {
	for want, change := range map[string]func(*model){
		"": func(*model) {},
		"initramfs-copy": func(m *model) {
			m.Sysctl = []kernel.Assignment{{Stage: kernel.Initramfs, Path: "/etc/sysctl.conf", Line: 1}}
		},
		"boot-loader": func(m *model) { m.Boot = bootloader.Config{Loader: bootloader.Unknown, Why: "cannot mount"} },
	} {
		m := newModel()
		m.settle(2100)
		m.Kernel.Cmdline, m.State.BootArgs = "hugepages=2100", bootloader.Counts{twoMB: 2100}
		m.Boot.Loader = bootloader.GRUB
		change(m)
		got := Check(m.Facts, m.Options, Safeguards{})
		if (want == "") != (got.Health == healthy) ||
			want != "" && (len(got.Findings) != 1 || string(got.Findings[0].ID) != want) {
			t.Errorf("it is %s with %v, want %q", got.Health, got.Findings, want)
		}
	}
}

func TestAStartHookGrowsOnlyTheNodesOfItsCpuset(t *testing.T) {
	for name, c := range map[string]struct {
		otherNodes    []kernel.Node
		want, finding string
	}{
		"beside a cluster that may use any node": {nil, "2MB:2500map[0:10 1:2490] sysctl:2500", ""},
		"beside one that is bound to the other": {[]kernel.Node{0}, "2MB:2500map[0:10 1:2490] sysctl:2500",
			"numa-binding: node 0, which lacks 390 pages"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel()
			m.settle(2100)
			m.setPool(20, 0)
			m.main.Server, m.main.Nodes = nil, []kernel.Node{1}
			m.main.Launcher, m.main.Unit = postgres.BySystemd, "pg.service"
			other := m.addCluster("other", 400)
			configure(other, "huge_pages = on")
			other.Server, other.AtBoot, other.Nodes = nil, true, c.otherNodes
			pool := &m.Kernel.Pools[0]
			pool.Nodes = map[kernel.Node]kernel.Counts{0: {Total: 10, Free: 10}, 1: {Total: 10, Free: 10}}
			pool.Barred = []kernel.Node{0}
			d := Refit(m.Facts, "pg.service", Whole)
			if wantDecision(t, d, c.want, c.finding); !d.Starts(pgconf.On) {
				t.Error("the server does not start on huge pages")
			}
		})
	}
}
