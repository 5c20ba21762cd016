// Package state is what pghuge remembers between runs, and what a run records in order to be undone.
package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
)

// State is what pghuge remembers between runs. Every later release must read its JSON.
type State struct {
	// Options are those of the last apply.
	Options *config.Options `json:"options,omitempty"`
	// Clusters is sorted by data directory.
	Clusters []Managed                   `json:"clusters,omitempty"`
	Pools    map[size.PageSize]FirstPool `json:"pools,omitempty"`
	// OnDemand is nil while no cluster needs it.
	OnDemand *OnDemand `json:"on_demand,omitempty"`
	// BootArgs are our counts on the kernel command line, and BootOrigin what was there before.
	BootArgs   bootloader.Counts `json:"boot_args,omitempty"`
	BootOrigin bootloader.Origin `json:"boot_origin"`
	// Disabled lists other people's files in which we have commented out a line.
	Disabled []string `json:"disabled,omitempty"`
	// RolledBack lists the data directories that only an apply may adopt again.
	RolledBack []string `json:"rolled_back,omitempty"`
	// Leaving lists those whose servers a rollback could not restart.
	Leaving []string `json:"leaving,omitempty"`
	// Scheduled is what waits for a maintenance window.
	Scheduled []Scheduled `json:"scheduled,omitempty"`
	// DeferredIn is the id of the boot in which the last apply left a pool's growth for a later one.
	DeferredIn string `json:"deferred_in,omitempty"`
}

// Managed is a cluster that pghuge looks after.
type Managed struct {
	cluster.Known
	Identity cluster.Identity `json:"identity,omitzero"`
	PageSize size.PageSize    `json:"page_size_bytes"`
	// Need is its size when a pool was last fitted to it. A size that was refused is not recorded.
	Need size.Bytes `json:"need_bytes"`
	// Baseline is set once Need has risen without the policy's margins, and is what it was before.
	Baseline size.Bytes `json:"baseline_bytes,omitempty"`
	// Named marks a cluster that the operator chose, which counts even while stopped.
	Named bool `json:"named,omitempty"`
	// DeferredIn is the id of the boot in which its pages had to be left for a later one.
	DeferredIn string `json:"deferred_in,omitempty"`
	// Degraded says that the start hook or a rescue has set huge_pages to try, and that on is to come back.
	// TurnedOff says that try would not have helped, and that it was set to off.
	Degraded  bool `json:"degraded,omitempty"`
	TurnedOff bool `json:"turned_off,omitempty"`
	// Supervisor is what ran it when it last ran, if that was no launcher of pghuge's. A stopped cluster shows none.
	Supervisor string `json:"supervisor,omitempty"`
	// Idle says that it was stopped and had no pages when it was last seen.
	Idle bool `json:"idle,omitempty"`
	// Running says that it has run since an apply last found it stopped, and so is expected to.
	Running bool `json:"running,omitempty"`
}

// DegradedMode is the huge_pages that pghuge has given it, if it is Degraded.
func (m Managed) DegradedMode() pgconf.Mode {
	if m.TurnedOff {
		return pgconf.Off
	}
	return pgconf.Try
}

// OnDemand is pghuge's part in nr_overcommit_hugepages of the default pool.
type OnDemand struct {
	PageSize size.PageSize `json:"page_size_bytes"`
	// Wanted is what the policy asks for, and Allowed how much of that the memory had room for.
	Wanted  size.Pages `json:"wanted"`
	Allowed size.Pages `json:"allowed"`
	// Pages is the value that pghuge has set in place of Found. It is 0 where someone else allows enough.
	Pages size.Pages `json:"pages"`
	Found size.Pages `json:"found"`
}

// Ours is the value that pghuge has set for a pool, or 0.
func (o *OnDemand) Ours(pageSize size.PageSize) size.Pages {
	if o == nil || o.PageSize != pageSize {
		return 0
	}
	return o.Pages
}

// FirstPool is a pool as pghuge first found it.
type FirstPool struct {
	Pages size.Pages                 `json:"pages"`
	Nodes map[kernel.Node]size.Pages `json:"nodes,omitempty"`
	// OthersHeld is what other programs held. It stays theirs while they are stopped.
	OthersHeld size.Pages `json:"others_held"`
}

// Snapshot is what a run records, before it changes anything, in order to be undone.
type Snapshot struct {
	State State                       `json:"state"`
	Pools map[size.PageSize]FirstPool `json:"pools"`
	// Huge has the page size of each server that ran on huge pages, by data directory.
	Huge map[string]size.PageSize `json:"huge,omitempty"`
	// DefaultSize is the page size that vm.nr_hugepages counted.
	DefaultSize size.PageSize `json:"default_size_bytes,omitempty"`
	// Running has, by data directory, the values that each server ran with where its files differed.
	Running map[string]map[string]string `json:"running,omitempty"`
	// Stopped has the servers that earlier runs had left stopped.
	Stopped []cluster.Instance `json:"stopped,omitempty"`
}

// Managed looks a cluster up by its data directory.
func (s State) Managed(dataDir string) (Managed, bool) {
	i := slices.IndexFunc(s.Clusters, func(m Managed) bool { return m.DataDir == dataDir })
	if i < 0 {
		return Managed{}, false
	}
	return s.Clusters[i], true
}

// Toward is the state to remember while steps lead from s to next. It has all
// that next has, and forgets nothing that a run would need after a crash half way.
func (s State) Toward(next State) State {
	during := next
	during.Clusters = slices.Clone(next.Clusters)
	for i, m := range during.Clusters {
		old, ok := s.Managed(m.DataDir)
		settled := m.DeferredIn == "" && !m.Degraded
		if ok && settled && old.PageSize == m.PageSize {
			during.Clusters[i].DeferredIn = old.DeferredIn
			during.Clusters[i].Degraded = old.Degraded
			during.Clusters[i].TurnedOff = old.TurnedOff
		}
	}
	during.Pools = map[size.PageSize]FirstPool{}
	maps.Copy(during.Pools, s.Pools)
	maps.Copy(during.Pools, next.Pools)
	if old := s.OnDemand; old != nil && old.Pages > next.OnDemand.Ours(old.PageSize) {
		during.OnDemand = old // the higher value is still known as ours
	}
	// A restart keeps its window until it has happened.
	underWay := KeepJobs(s.Scheduled, func(_ Scheduled, dir string) bool { return JobFor(next.Scheduled, dir) == nil })
	during.Scheduled = slices.Concat(next.Scheduled, underWay)
	during.Disabled = Union(s.Disabled, next.Disabled)
	if len(next.BootArgs) == 0 {
		during.BootOrigin = s.BootOrigin
	}
	return during
}

// Union is the sorted names of both lists, each once.
func Union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// Known lists the managed clusters as discovery looks for them.
func (s State) Known() (known []cluster.Known) {
	for _, m := range s.Clusters {
		known = append(known, m.Known)
	}
	return known
}

// BaselineNeed is the size that the cluster had when the margins last held. It does not rise while they do not hold,
// so that many small steps get no more than one.
func (m Managed) BaselineNeed() size.Bytes { return cmp.Or(m.Baseline, m.Need) }
