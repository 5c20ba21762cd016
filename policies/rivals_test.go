package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/internal/testhost"
)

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
		reserve  config.Reserve
		pageSize size.PageSize
		// edited is what becomes of the rival's file, or "refused".
		edited, finding string
	}{
		"tuned applies ours again": {lines{tuned(stock, kernel.Assignment{Pages: 7, Reapplied: true})}, config.ReserveAuto, twoMB,
			"", "tuned-reapplies: pghuge's count wins"},
		"but not one on the command line": {lines{tuned(stock, kernel.Assignment{Pages: 7, Reapplied: true})},
			config.ReserveCmdline, twoMB, "refused", "sysctl-conflict: " + stock + ":1"},
		"a lower bound that we meet": {lines{tuned(stock, kernel.Assignment{Pages: 7, AtLeast: true})}, config.ReserveAuto, twoMB,
			"", ""},
		"one line for two nodes": {lines{tuned(own, kernel.Assignment{Size: twoMB, Node: new(kernel.Node(0)), Pages: 7}),
			tuned(own, kernel.Assignment{Size: twoMB, Node: new(kernel.Node(1)), Pages: 7})}, config.ReserveAuto, twoMB,
			kernel.DisabledMark + "line\n", "sysctl-conflict: the 2MB pool on NUMA node 0 to 7"},
		"a pool that is not ours": {lines{tuned(stock, kernel.Assignment{Size: oneGB, Pages: 7})},
			config.ReserveAuto, twoMB, "", ""},
		"our 1GB pool": {lines{tuned(own, kernel.Assignment{Size: oneGB, Pages: 1, Reapplied: true})}, config.ReserveAuto, oneGB,
			otherSizeMark + "line\n", "sysctl-conflict: the 1GB pool to 1"},
		"an earlier file that dracut copies": {lines{early}, config.ReserveAuto, twoMB, "", "initramfs-copy: before the guard"},
		"which beats the command line": {lines{early}, config.ReserveCmdline, twoMB, kernel.DisabledMark + "line\n",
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
			m.main.Launcher, m.main.Unit = cluster.BySystemd, "pg.service"
			other := m.addCluster("other", 400)
			testhost.Configure(other, "huge_pages = on")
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
