package check

import (
	"testing"

	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
)

func TestWhatTheNextBootReserves(t *testing.T) {
	type lines = []kernel.Assignment
	ours := kernel.Assignment{Path: policies.SysctlFile, Pages: 100}
	for name, c := range map[string]struct {
		cmdline  string
		lines    lines
		pageSize size.PageSize
		want     size.Pages
	}{
		"the last line":        {"", lines{{Pages: 7}, ours}, twoMB, 100},
		"sysfs":                {"", lines{ours, {Size: twoMB, Pages: 7}, {Size: oneGB, Pages: 1}}, twoMB, 7},
		"sysfs for 1GB":        {"hugepagesz=1G hugepages=4", lines{{Size: oneGB, Pages: 1}, ours}, oneGB, 1},
		"one node":             {"", lines{ours, {Size: twoMB, Node: new(kernel.Node(1)), Pages: 7}}, twoMB, 57},
		"both nodes":           {"", lines{ours, {Node: new(kernel.Node(0)), Pages: 1}, {Node: new(kernel.Node(1)), Pages: 2}}, twoMB, 3},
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
		got := Run(m.Facts, m.Options)
		if (want == "") != (got.Health == healthy) ||
			want != "" && (len(got.Findings) != 1 || string(got.Findings[0].ID) != want) {
			t.Errorf("it is %s with %v, want %q", got.Health, got.Findings, want)
		}
	}
}
