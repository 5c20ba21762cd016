package bench

import (
	"testing"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
)

const twoMB size.PageSize = 2 << 20

func TestDefaultsScaleWithTheMachine(t *testing.T) {
	for _, c := range []struct {
		name        string
		machine     Machine
		given, want Settings
	}{
		{"the published run", Machine{CPUs: 96, RAM: size.TB}, Settings{},
			Settings{simpleUpdate, 120 * size.GB, 7228, 1024, 10, 5, twoMB}},
		{"little memory", Machine{CPUs: 2, RAM: 2000 * size.MB}, Settings{},
			Settings{simpleUpdate, 192 * size.MB, 11, 22, 10, 5, twoMB}},
		{"chosen", Machine{CPUs: 8, RAM: size.TB}, Settings{Workload: selectOnly, SharedBuffers: 16 * size.MB, Rounds: 2},
			Settings{selectOnly, 16 * size.MB, 1, 16, 10, 2, twoMB}},
	} {
		if got := c.given.withDefaults(c.machine, twoMB); got != c.want || got.Check() != nil {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestBudget(t *testing.T) {
	type host struct {
		kernel.Facts
		Budget
		limits []kernel.Limit
	}
	strict := func(limit size.Bytes) func(*host) {
		return func(h *host) {
			h.Memory.Strict, h.Memory.CommitRatio, h.Memory.Committed, h.Memory.CommitLimit = true, 50, size.GB, limit
		}
	}
	for _, c := range []struct {
		refusal string
		change  func(*host)
	}{
		{"", func(*host) {}},
		{"pool.max_memory_percent",
			func(h *host) { h.Pools = []kernel.Pool{{Size: 1 << 30, Counts: kernel.Counts{Total: 11}}} }},
		// The pool alone would fit, but not a round on small pages beside it.
		{"pool.min_free_memory", func(h *host) { h.Memory.Available = 4 * size.GB }},
		{"pool.min_free_memory", func(h *host) { h.Untouched = 8 * size.GB }},
		{"", strict(5 * size.GB)},
		// This would do, if the pool did not take 1GB off it.
		{"vm.overcommit_memory", strict(4 * size.GB)},
		{"hugetlb.2MB.max", func(h *host) {
			h.limits = []kernel.Limit{{File: "hugetlb.2MB.max", PageSize: twoMB, Max: 3 * size.GB, Used: 2 * size.GB}}
		}},
		{"memory.max", func(h *host) { h.limits = []kernel.Limit{{File: "memory.max", Max: 2 * size.GB}} }},
		{"", func(h *host) { h.limits = []kernel.Limit{{PageSize: 1 << 30}, {Nodes: []kernel.Node{0}}} }},
	} {
		h := host{Budget: Budget{Budget: kernel.Budget{MaxPercent: 80, MinFree: 512 * size.MB}}}
		h.Memory = kernel.Memory{Total: 16 * size.GB, Available: 12 * size.GB}
		c.change(&h)
		wantError(t, h.check(h.Facts, h.limits, Settings{Clients: 10, PageSize: twoMB}, 2*size.GB), c.refusal)
	}
}

func pool(total, held, surplus size.Pages) kernel.Pool {
	return kernel.Pool{Size: twoMB, Counts: kernel.Counts{Total: total, Free: total - held, Surplus: surplus}}
}

func TestALoanOnlyAddsAndOnlyTakesBackItsOwn(t *testing.T) {
	for _, c := range []struct {
		name        string
		found, now  kernel.Pool
		granted     bool
		after, back size.Pages
	}{
		{"idle pages are not counted as ours", pool(500, 0, 0), pool(600, 0, 0), true, 600, 500},
		{"nor are surplus pages", pool(30, 30, 20), pool(130, 30, 0), true, 130, 10},
		{"a server has moved onto some", pool(10, 10, 0), pool(110, 50, 0), true, 110, 50},
		{"killed while the pool grew", pool(10, 0, 0), pool(70, 0, 0), false, 110, 10},
		{"someone has shrunk it since", pool(10, 0, 0), pool(70, 0, 0), true, 110, 70},
		{"someone has grown it since", pool(10, 0, 0), pool(900, 0, 0), false, 110, 900},
	} {
		l := newGrowth(c.found, 100)
		l.Granted = c.granted
		back := c.now.Pages()
		if l.explains(c.now) {
			back = l.shrinkTarget(c.now)
		}
		if l.After != c.after || back != c.back {
			t.Errorf("%s: grows to %d and goes back to %d, want %d and %d", c.name, l.After, back, c.after, c.back)
		}
	}
}

func TestALoanRestoresEachNodeUnlessItsPagesAreInUse(t *testing.T) {
	found := pool(100, 0, 0)
	found.Nodes = map[kernel.Node]kernel.Counts{0: {Total: 100, Free: 100}, 1: {}}
	for inUse, want := range map[size.Pages]bool{0: true, 5: false} {
		now := pool(120, inUse, 0)
		now.Nodes = map[kernel.Node]kernel.Counts{0: {Total: 110, Free: 110}, 1: {Total: 10, Free: 10 - inUse}}
		if got := newGrowth(found, 20).restoresLayout(now); got != want {
			t.Errorf("with %d pages in use on the node that had none: %v", inUse, got)
		}
	}
}
