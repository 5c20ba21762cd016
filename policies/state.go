package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// State is what pghuge remembers between runs. Every later release must read its JSON.
type State struct {
	// Options are those of the last apply.
	Options *Options `json:"options,omitempty"`
	// Clusters is sorted by data directory.
	Clusters []Managed                   `json:"clusters,omitempty"`
	Pools    map[size.PageSize]FirstPool `json:"pools,omitempty"`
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
	postgres.Known
	Identity postgres.Identity `json:"identity,omitzero"`
	PageSize size.PageSize     `json:"page_size_bytes"`
	// Need is its last measured size.
	Need size.Bytes `json:"need_bytes"`
	// Named marks a cluster that the operator chose, which counts even while stopped.
	Named bool `json:"named,omitempty"`
	// DeferredIn is the id of the boot in which its pages had to be left for a later one.
	DeferredIn string `json:"deferred_in,omitempty"`
	// Degraded says that the start hook set huge_pages to try, and is to set it back.
	Degraded bool `json:"degraded,omitempty"`
	// Idle says that it was stopped and had no pages when it was last seen.
	Idle bool `json:"idle,omitempty"`
	// Running says that it has run since an apply last found it stopped, and so is expected to.
	Running bool `json:"running,omitempty"`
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
	Stopped []postgres.Instance `json:"stopped,omitempty"`
}

// Snapshot records the host.
func (f Facts) Snapshot() Snapshot {
	s := Snapshot{State: f.State, Pools: map[size.PageSize]FirstPool{}, Huge: map[string]size.PageSize{}}
	s.DefaultSize, s.Running = f.Kernel.DefaultSize, map[string]map[string]string{}
	for _, pool := range f.Kernel.Pools {
		s.Pools[pool.Size] = f.asFound(pool)
	}
	for _, c := range f.Clusters {
		if c.Server != nil && c.Server.Huge {
			s.Huge[c.DataDir] = c.Server.Segment.PageSize
		}
		if c.Impact.Running != nil {
			s.Running[c.DataDir] = c.Impact.Running
		}
	}
	for _, i := range f.Stopped {
		if c := f.cluster(i.DataDir); c != nil && (c.Server == nil || !c.Server.Ready()) {
			s.Stopped = append(s.Stopped, i)
		}
	}
	return s
}

func (f Facts) asFound(pool kernel.Pool) FirstPool {
	first := FirstPool{Pages: pool.Pages(), OthersHeld: f.othersHold(pool)}
	if len(pool.Nodes) > 1 {
		first.Nodes = pool.Layout()
	}
	return first
}

// othersHold is what programs other than the clusters hold of a pool.
func (f Facts) othersHold(pool kernel.Pool) size.Pages {
	held := pool.Held()
	for _, c := range f.Clusters {
		held -= c.Server.Holds(pool.Size) + pinnedBy(c, pool.Size)
	}
	return max(held, 0)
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
		if old, ok := s.Managed(m.DataDir); ok && m.DeferredIn == "" && !m.Degraded && old.PageSize == m.PageSize {
			during.Clusters[i].DeferredIn, during.Clusters[i].Degraded = old.DeferredIn, old.Degraded
		}
	}
	during.Pools = map[size.PageSize]FirstPool{}
	maps.Copy(during.Pools, s.Pools)
	maps.Copy(during.Pools, next.Pools)
	during.Disabled = union(s.Disabled, next.Disabled)
	if len(next.BootArgs) == 0 {
		during.BootOrigin = s.BootOrigin
	}
	return during
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
