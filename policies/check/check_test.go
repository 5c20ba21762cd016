package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/internal/testhost"
	"github.com/pghuge/pghuge/policies/state"
)

// watched is a model after an apply: 2,100 pages in use and persisted.
type watched struct {
	*model
	policies.Safeguards
}

type drift func(*watched)

func persisted(path string, pages size.Pages) drift {
	return func(w *watched) {
		w.Sysctl = slices.DeleteFunc(w.Sysctl, func(a kernel.Assignment) bool { return a.Path == path })
		w.Sysctl = append(w.Sysctl, kernel.Assignment{Path: path, Line: 1, Pages: pages})
	}
}

func TestCheck(t *testing.T) {
	var (
		hook drift = func(w *watched) {
			w.main.Launcher, w.main.Unit, w.Hooked = cluster.BySystemd, "pg.service", map[string]bool{"pg.service": true}
		}
		patroni  drift = func(w *watched) { w.main.Launcher, w.main.Patroni = cluster.ByPatroni, &cluster.Member{} }
		degrade  drift = func(w *watched) { w.State.Options.Policy.Degrade = true }
		stranger drift = func(w *watched) { w.State = state.State{} }
		volatile drift = func(w *watched) { w.Sysctl = nil }
		shrunk   drift = func(w *watched) { w.Kernel.Pools[0].Surplus = 100 }
		stopped  drift = func(w *watched) { w.main.Server, w.main.AtBoot = nil, true; w.setPool(2100, 0) }
		small    drift = func(w *watched) {
			w.main.Server.Huge, w.main.Server.Segment.PageSize = false, 4096
			w.setPool(2100, 0)
		}
		gigantic drift = func(w *watched) {
			testhost.Configure(w.main, "huge_pages = on\nhuge_page_size = 1GB")
			w.main.Server.Segment = cluster.Segment{Length: 5 * size.GB, PageSize: oneGB}
			w.Kernel.Pools, w.Sysctl = []kernel.Pool{{Size: twoMB}, {Size: oneGB, Counts: kernel.Counts{Total: 5}}}, nil
			w.Boot.Cmdline = "hugepagesz=1G hugepages=5"
		}
	)
	needs := func(pages size.Pages) drift {
		return func(w *watched) { w.main.Need.Bytes = twoMB.Times(pages) }
	}
	set := func(text string) drift { return func(w *watched) { testhost.Configure(w.main, text) } }
	pool := func(pages, held size.Pages) drift { return func(w *watched) { w.setPool(pages, held) } }
	unmeasured := func(why string) drift {
		return func(w *watched) {
			w.main.Need.Err, w.main.Need.Rejected = errors.New(why), strings.HasPrefix(why, "FATAL")
		}
	}

	for name, c := range map[string]struct {
		drifts []drift
		want   Health
		// ids is every finding, in order, and text a part of one.
		ids, text string
	}{
		"as applied":     {nil, healthy, "", ""},
		"set up by hand": {[]drift{stranger}, healthy, "", ""},
		"stopped":        {[]drift{stopped}, healthy, "", ""},
		"on 1GB pages":   {[]drift{gigantic}, healthy, "", ""},
		"no cluster": {[]drift{stranger, pool(0, 0), func(w *watched) { w.Clusters = nil }}, warned, "no-cluster",
			""},

		"fell back":    {[]drift{stranger, small, set(""), pool(0, 0)}, warned, "silent-fallback", ""},
		"restart owed": {[]drift{small}, warned, "restart-owed", ""},
		"turned off": {[]drift{small, set("huge_pages = off"), pool(0, 0)}, warned, "huge-pages-off",
			"postgresql.conf:1"},
		"off and skipped": {[]drift{stranger, small, set("huge_pages = off"), pool(0, 0),
			func(w *watched) { w.Options.Policy.Clusters = []config.ClusterPolicy{{Name: "main", Skip: true}} }}, healthy, "",
			""},
		"degraded": {[]drift{small, set(""), pool(0, 0), func(w *watched) { w.State.Clusters[0].Degraded = true }},
			warned, "degraded", ""},
		"reboot owed": {[]drift{small, set(""), pool(0, 0),
			func(w *watched) { w.State.Clusters[0].DeferredIn = "first" }},
			warned, "reboot-required", ""},
		"wasted pages":       {[]drift{pool(2200, 2100)}, warned, "idle-pages", "100 pages"},
		"wasted by a person": {[]drift{stranger, pool(2200, 2100)}, warned, "idle-pages", "100 pages"},
		"headroom is no waste": {[]drift{pool(2200, 2100),
			func(w *watched) { w.Options.Policy.Headroom = 200 * size.MB }}, healthy, "", ""},

		"shrunk": {[]drift{shrunk}, critical, "recovery-would-fail start-would-fail",
			"shrunk to 2000 pages while 2100"},
		"shrunk, with a hook": {[]drift{shrunk, hook}, critical, "recovery-would-fail hook-refits", ""},
		"shrunk under try":    {[]drift{shrunk, stranger, set("")}, warned, "would-fall-back would-fall-back", ""},
		"shrunk, but overcommit": {[]drift{shrunk,
			func(w *watched) { w.Overcommit = map[size.PageSize]size.Pages{twoMB: 100} }}, warned, "on-demand on-demand", ""},

		"one page more": {[]drift{needs(2101)}, critical, "start-would-fail boot-would-fail",
			"needs 2101 pages of 2MB and could get 2100"},
		"grown, with a hook": {[]drift{needs(9000), hook}, healthy, "hook-refits hook-refits", ""},
		"the hook is gone": {[]drift{needs(9000), hook, func(w *watched) { w.Hooked = nil }}, critical,
			"start-would-fail boot-would-fail", "no start hook"},
		"Patroni has no hook": {[]drift{needs(9000), hook, patroni}, critical, "start-would-fail boot-would-fail",
			"no start hook"},
		"past the policy": {[]drift{needs(30000), hook}, critical, "start-would-fail boot-would-fail",
			"the limit is 80%"},
		"past it, degrading":   {[]drift{needs(30000), hook, degrade}, warned, "would-fall-back would-fall-back", ""},
		"degrade needs a hook": {[]drift{needs(30000), degrade}, critical, "start-would-fail boot-would-fail", ""},
		"memory is in use": {[]drift{needs(9000), hook, func(w *watched) { w.Kernel.Memory.Available = size.GB }},
			critical, "start-would-fail hook-refits", "must stay"},
		"its own small pages make room": {[]drift{small, pool(0, 0), hook, func(w *watched) {
			w.Kernel.Memory.Available, w.main.Server.Segment.Resident = size.GB, 4*size.GB
		}}, warned, "restart-owed hook-refits", ""},
		"more 1GB pages": {[]drift{gigantic, needs(3000), hook}, critical, "start-would-fail hook-refits",
			"cannot count on"},
		"pages taken meanwhile": {[]drift{stopped, pool(2100, 1)}, critical, "start-would-fail", "could get 2099"},
		"room for one of two": {[]drift{stopped, persisted(policies.SysctlFile, 4200), func(w *watched) {
			other := w.addCluster("other", 2100)
			other.Server, other.AtBoot = nil, true
			testhost.Configure(other, "huge_pages = on")
		}}, critical, "start-would-fail", "could get 0"},
		"a cgroup limit": {[]drift{func(w *watched) {
			w.main.Limits = []kernel.Limit{{File: "memory.max", Max: size.GB,
				Binding: true}}
		}},
			critical, "start-would-fail", "memory.max"},
		"a cgroup limit, degrading": {[]drift{hook, degrade, func(w *watched) { testhost.CapAt2000(w.main) }}, warned,
			"would-fall-back", "slice"},
		"sysv": {[]drift{set("huge_pages = on\nshared_memory_type = sysv"), stranger}, critical,
			"start-would-fail", "mmap"},
		"no such page size": {[]drift{set("huge_pages = on\nhuge_page_size = 4MB")}, critical,
			"start-would-fail restart-owed", "no pages of the size"},
		"a syntax error": {[]drift{set("= =")}, critical, "start-would-fail", ""},
		"a rejected setting": {[]drift{unmeasured("FATAL: no such library")}, critical, "start-would-fail",
			"no such library"},
		"a broken pg_hba": {[]drift{func(w *watched) { w.main.StartCheck.Faults = []error{errors.New("pg_hba")} }}, critical, "start-would-fail", "pg_hba"},
		"no answer":       {[]drift{unmeasured("no answer within 20s")}, Unknown, "sizing-failed", ""},

		"not persisted":       {[]drift{volatile}, critical, "boot-would-fail", "nothing reserves"},
		"persisted too small": {[]drift{persisted(policies.SysctlFile, 2099)}, critical, "boot-would-fail", "reserves 2099"},
		"overridden": {[]drift{persisted("/etc/sysctl.conf", 10)}, critical, "boot-would-fail",
			"/etc/sysctl.conf:1 reserves 10"},
		"overridden, hooked": {[]drift{persisted("/etc/sysctl.conf", 10), hook}, warned, "not-persisted", ""},
		"the boot service": {[]drift{volatile, func(w *watched) { w.BootService = true }}, warned, "not-persisted",
			""},
		"overridden for now": {[]drift{persisted(policies.GuardFile, 0)}, healthy, "", ""},
		"a tuned variable":   {[]drift{persisted("/etc/tuned/x/tuned.conf", -1)}, warned, "sysctl-conflict", ""},
		"all of RAM": {[]drift{persisted("/etc/sysctl.conf", 1<<40), hook}, critical, "boot-would-fail",
			"all of"},
		"on the command line": {[]drift{volatile, func(w *watched) { w.Boot.Cmdline = "hugepages=2100" }}, healthy, "",
			""},
		"taken off it": {[]drift{gigantic, func(w *watched) { w.Kernel.Cmdline, w.Boot.Cmdline = w.Boot.Cmdline, "ro" }},
			critical, "boot-would-fail", "5 pages of 1GB"},
		"left to others": {[]drift{volatile, func(w *watched) { w.Options.Policy.Reserve = config.ReserveNone }},
			warned, "not-persisted", ""},
		"try, and not persisted": {[]drift{volatile, set("")}, warned, "would-fall-back", ""},
		"try could come first": {[]drift{func(w *watched) { w.addCluster("other", 50) }}, critical,
			"boot-would-fail silent-fallback", "2150 pages"},
		"the guard would step in": {[]drift{func(w *watched) {
			w.System.Guard, w.Files[policies.SysctlFile] = true, policies.File{Content: actions.Content(testhost.GuardedFile("128GB", 0, 2100))}
		}}, critical, "boot-would-fail", "the guard"},
	} {
		t.Run(name, func(t *testing.T) {
			w := &watched{model: newModel()}
			w.settle(2100)
			for _, change := range append([]drift{persisted(policies.SysctlFile, 2100)}, c.drifts...) {
				change(w)
			}
			before := fmt.Sprint(w.Kernel, w.main.Server)
			w.Facts.Safeguards = w.Safeguards
			got := Run(w.Facts, w.Options)
			var ids []string
			for _, f := range got.Findings {
				ids = append(ids, string(f.ID))
			}
			if got.Health != c.want || strings.Join(ids, " ") != c.ids ||
				!strings.Contains(fmt.Sprint(got.Findings), c.text) {
				t.Errorf("it is %s with %v, want %s with %q, mentioning %q", got.Health, got.Findings, c.want, c.ids,
					c.text)
			}
			if after := fmt.Sprint(w.Kernel, w.main.Server); after != before {
				t.Errorf("the facts changed from %s to %s", before, after)
			}
		})
	}
}
