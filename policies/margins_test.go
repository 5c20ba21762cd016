package policies

import (
	"errors"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/internal/testhost"
	"github.com/pghuge/pghuge/policies/state"
)

// restarting is a server that had 2,000 pages and needs two more, on a host with 457MB available.
func restarting() *model {
	m := newModel()
	m.main.Launcher = cluster.BySystemd
	m.main.Unit = "main.service"
	m.settle(2000)
	m.main.Server = nil
	m.main.Need.Bytes = twoMB.Times(2002)
	m.setPool(2000, 0)
	m.Kernel.Memory.Available = 457 * size.MB
	m.Safeguards.Hooked = map[string]bool{"main.service": true, "other.service": true}
	m.Files[SysctlFile] = File{Content: actions.Content(testhost.GuardedFile("5GB", 0, 2000))}
	return m
}

// addStopped adds a managed cluster that has run, and whose 500 pages are in the pool.
func (m *model) addStopped() *cluster.Cluster {
	c := m.addCluster("other", 500)
	c.Launcher = cluster.BySystemd
	c.Unit = "other.service"
	c.Server = nil
	testhost.Configure(c, "huge_pages = on")
	m.State.Clusters = append(m.State.Clusters, state.Managed{Known: c.Known(), PageSize: twoMB, Need: c.Need.Bytes, Running: true})
	m.setPool(2500, 0)
	return c
}

func TestTheHookNeverMakesThingsWorse(t *testing.T) {
	type change = func(*model)
	needs := func(pages size.Pages) change { return func(m *model) { m.main.Need.Bytes = twoMB.Times(pages) } }
	available := func(bytes size.Bytes) change { return func(m *model) { m.Kernel.Memory.Available = bytes } }
	strict := func(left size.Bytes) change {
		return func(m *model) {
			m.Kernel.Memory = kernel.Memory{Total: 64 * size.GB, Available: 50 * size.GB,
				Strict: true, CommitRatio: 100, CommitLimit: 30 * size.GB, Committed: 30*size.GB - left}
		}
	}
	overridden := func(pages size.Pages) change {
		return func(m *model) { m.Files[GuardFile] = File{Content: override(pages)} }
	}
	emptyPool := func(m *model) { m.setPool(0, 0) }
	degrade := func(m *model) { m.State.Options.Policy.Degrade = true }

	for name, test := range map[string]struct {
		effort         HookMode
		given          []change
		steps, finding string
	}{
		"the whole fit keeps the margin": {Whole, nil, "refused", "memory-floor"},
		"two more pages":                 {Enough, nil, "2MB:2002 sysctl:2002", ""},
		"without a write":                {Barely, nil, "2MB:2002", ""},
		"a twentieth more":               {Barely, []change{needs(2100)}, "2MB:2100", ""},
		"and one page":                   {Barely, []change{needs(2101)}, "refused", "memory-floor"},
		"no growth at all":               {Barely, []change{needs(2000), available(size.MB)}, "", ""},
		"a second step counts from the first": {Barely, []change{func(m *model) {
			m.State.Clusters[0].Baseline = twoMB.Times(1900)
		}}, "refused", "memory-floor"},
		"past the share": {Barely, []change{available(size.GB), func(m *model) {
			m.State.Options.Policy.MaxMemoryPercent = 1
		}}, "2MB:2002", ""},
		"without its headroom": {Enough, []change{func(m *model) { m.State.Options.Policy.Headroom = size.GB }},
			"2MB:2002 sysctl:2002", ""},
		"under the commit margin":  {Barely, []change{strict(100 * size.MB)}, "2MB:2002", ""},
		"past the commit limit":    {Barely, []change{strict(size.MB)}, "refused", "strict-overcommit"},
		"pages that it has lost":   {Barely, []change{emptyPool, available(4200 * size.MB)}, "2MB:2002", ""},
		"memory that is not there": {Barely, []change{emptyPool, available(4050 * size.MB)}, "refused", "memory-floor"},
		"a host that has lost RAM": {Barely, []change{emptyPool, available(4200 * size.MB), func(m *model) {
			m.Kernel.Memory.Total = 4500 * size.MB
		}}, "refused", "memory-floor"},
		"a cgroup limit": {Barely, []change{degrade, capAt2000}, "refused", "cgroup-limit"},

		"small pages that do not fit beside the pool": {GiveUp, []change{degrade, needs(2400)}, "huge_pages=try",
			"degraded: memory may run out"},
		"a refusal":                    {GiveUp, []change{needs(3000)}, "", "pool-short: Its pages are kept"},
		"a refusal under degrade":      {GiveUp, []change{needs(3000), degrade}, "huge_pages=try", "degraded"},
		"a refusal keeps the override": {GiveUp, []change{needs(3000), overridden(2000), emptyPool}, "", "pool-short"},
		"a growth raises it":           {Barely, []change{overridden(2000)}, "2MB:2002 sysctl:2002", ""},
		"a failed measurement": {Whole, []change{available(size.GB), func(m *model) {
			testhost.Configure(m.main, "huge_pages = off\nhuge_page_size = 1GB")
			m.main.ConfigErr = errors.New("cannot read an included file")
			m.main.Need = cluster.Need{Err: m.main.ConfigErr}
		}}, "sysctl:2000", "sizing-failed"},
		"another cluster between its stop and its start": {Whole, []change{needs(2000), func(m *model) { m.addStopped() }},
			"sysctl:2500", ""},
		"another cluster that is starting": {Enough, []change{func(m *model) { m.addStopped().Service.Busy = true }},
			"2MB:2502 sysctl:2502", ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := restarting()
			for _, change := range test.given {
				change(m)
			}
			wantDecision(t, Refit(m.Facts, "main.service", test.effort), test.steps, test.finding)
		})
	}
}

func TestWhatAServerHadRisesOnlyWithinTheMargins(t *testing.T) {
	for name, test := range map[string]struct {
		effort         HookMode
		available      size.Bytes
		need, baseline size.Pages
	}{
		"within them": {Whole, size.GB, 2002, 2002},
		"past them":   {Enough, 457 * size.MB, 2002, 2000},
		"refused":     {GiveUp, size.GB, 2000, 2000},
	} {
		m := restarting()
		m.Kernel.Memory.Available = test.available
		got := Refit(m.Facts, "main.service", test.effort).State.Clusters[0]
		if got.Need != twoMB.Times(test.need) || got.BaselineNeed() != twoMB.Times(test.baseline) {
			t.Errorf("%s: the record is %+v, want %d pages from a baseline of %d", name, got, test.need, test.baseline)
		}
	}
}
