package policies

import (
	"slices"
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold/outage"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// Facts is a host at one moment.
type Facts struct {
	Kernel kernel.Facts
	cluster.Found
	// Sysctl is every line that sets a pool at boot, in the order applied.
	Sysctl []kernel.Assignment
	Boot   bootloader.Config
	// Files has the system's files that FilesToRead names.
	Files  map[string]File
	System System
	State  state.State
	// Absent has, by data directory, the managed clusters that were not found, and Followed tells of those that moved.
	Absent   map[string]cluster.Absence
	Followed finding.List
	// Stopped lists the servers that a run stopped and did not see start again.
	Stopped []cluster.Instance
	// Running has, by data directory, the values that those ran with where their files differed.
	Running map[string]map[string]string
	// Postponed says, by data directory, why this run has given up waiting to restart a server.
	Postponed map[string]string
	// Shown has, beside that, the Digests that the run was approved with. Without it, no such restart is scheduled.
	Shown map[string]map[string]string
	// Now is in the host's zone.
	Now   time.Time
	Timer Timer
	// HeldBack says, by data directory, why a scheduled restart would not happen if its window were open now.
	HeldBack map[string]string `json:",omitempty"`
	// Poolers has, by data directory, what leads to each server that may be restarted.
	Poolers map[string]pgbouncer.Survey
	// Outages is what earlier runs have left open.
	Outages    []outage.Record `json:"Debts"`
	Safeguards Safeguards
	Platform   kernel.Platform
	// StateRebuilt says that the stored state was lost, and State comes from the runs.
	StateRebuilt bool
	// RunInProgress says that another run was changing the host while it was observed.
	RunInProgress bool
}

// Cluster is nil if there is none in that data directory.
func (f Facts) Cluster(dataDir string) *cluster.Cluster {
	if i := slices.IndexFunc(f.Clusters, func(c *cluster.Cluster) bool { return c.DataDir == dataDir }); i >= 0 {
		return f.Clusters[i]
	}
	return nil
}

// NameOf is what to call the cluster in a data directory, which may not have been found.
func (f Facts) NameOf(dataDir string) string {
	if c := f.Cluster(dataDir); c != nil {
		return c.Name
	}
	return dataDir
}

// Safeguards is what could still bring pages that a pool lacks.
type Safeguards struct {
	// Hooked has the units whose start hook is in place and names a program that is there.
	Hooked map[string]bool
	// BootService is whether pghuge.service is enabled.
	BootService bool
	// Overcommit is the surplus pages that the kernel may add to each pool on demand.
	Overcommit map[size.PageSize]size.Pages
	// OvercommitLines set that for the default pool at boot, in the order applied.
	OvercommitLines []kernel.Assignment `json:",omitempty"`
}

// File is one of the system's files.
type File struct {
	Content actions.Content
	// NoDir is set if its directory does not exist either.
	NoDir bool
	Err   error
}

// System is what surrounds the clusters.
type System struct {
	Systemd bool
	// HookCommand is the words that run this pghuge from a unit, or HookErr why root must not run it from there.
	HookCommand []string
	HookErr     error
	// CommandErrs says why restart.before or restart.after cannot be run.
	CommandErrs []error
	// Guard is whether pghuge-guard.service is enabled.
	Guard bool
	// LeakyInitramfs is set where dracut would copy our sysctl file into the initramfs.
	LeakyInitramfs bool
	// TooEarly has the units whose restart could not finish while we wait.
	TooEarly map[string]bool
}

// Snapshot records the host.
func (f Facts) Snapshot() state.Snapshot {
	s := state.Snapshot{
		State: f.State, Pools: f.poolsToday(), DefaultSize: f.Kernel.DefaultSize,
		Huge: map[string]size.PageSize{}, Running: map[string]map[string]string{},
	}
	for _, c := range f.Clusters {
		if c.Server != nil && c.Server.Huge {
			s.Huge[c.DataDir] = c.Server.Segment.PageSize
		}
		if c.Activity.Running != nil {
			s.Running[c.DataDir] = c.Activity.Running
		}
	}
	for _, i := range f.Stopped {
		if c := f.Cluster(i.DataDir); c != nil && (c.Server == nil || !c.Server.Ready()) {
			s.Stopped = append(s.Stopped, i)
		}
	}
	return s
}

// poolsToday records every pool as it is now.
func (f Facts) poolsToday() map[size.PageSize]state.FirstPool {
	today := map[size.PageSize]state.FirstPool{}
	for _, pool := range f.Kernel.Pools {
		record := state.FirstPool{Pages: pool.Pages(), OthersHeld: f.OthersHold(pool)}
		if len(pool.Nodes) > 1 {
			record.Nodes = pool.Layout()
		}
		today[pool.Size] = record
	}
	return today
}

// OthersHold is what programs other than the clusters hold of a pool.
func (f Facts) OthersHold(pool kernel.Pool) size.Pages {
	held := pool.Held()
	for _, c := range f.Clusters {
		held -= c.Server.Holds(pool.Size) + sizing.Pinned(c, pool.Size)
	}
	return max(held, 0)
}

// Spare is what a pool is sure to have left once the present mappings are served. It is negative for a pool that
// was shrunk under them, or that has grown on demand: their pages are surplus then, and go when they are freed.
func Spare(p kernel.Pool) size.Pages { return p.Pages() - p.Held() }
