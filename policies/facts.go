package policies

import (
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// Facts is a host at one moment.
type Facts struct {
	Kernel kernel.Facts
	postgres.Found
	// Sysctl is every line that sets the default pool at boot, in the order applied.
	Sysctl []kernel.Assignment
	Boot   bootloader.Config
	// Files has the system's files that FilesToRead names.
	Files  map[string]File
	System System
	State  State
	// Stopped lists the servers that a run stopped and did not see start again.
	Stopped []postgres.Instance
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
	// Guard is whether pghuge-guard.service is enabled.
	Guard bool
	// LeakyInitramfs is set where dracut would copy our sysctl file into the initramfs.
	LeakyInitramfs bool
	// TooEarly has the units whose restart could not finish while we wait.
	TooEarly map[string]bool
}

// Decision is what to do about a host, and what its operator should know.
type Decision struct {
	Steps    []actions.Step
	Findings []Finding
	Clusters []ClusterPlan
	Pools    []PoolPlan
	Budget   Budget
	// State is what to remember once the steps have run.
	State          State
	RestartPending bool
	RebootRequired bool
	// Unfinished marks a rollback that has to leave something for a later one.
	Unfinished bool
}

// ClusterPlan is one cluster's part in a Decision.
type ClusterPlan struct {
	*postgres.Cluster
	// Selected is whether the flags choose it, and Managed whether pghuge looks after it from now on.
	Selected, Managed bool
	// Size is the page size that it is to run on, and Pages what it needs of that size.
	Size  size.PageSize
	Pages size.Pages
	// Counted is whether the pool has room for it.
	Counted        bool
	RestartPending bool
}

// PoolPlan is one pool's part in a Decision.
type PoolPlan struct {
	kernel.Pool
	// Managed is whether pghuge sizes this pool.
	Managed bool
	// Target is the count once every server runs with the settings that it has on disk:
	// Need for the clusters, Others for other programs, and Headroom.
	Target, Need, Others, Headroom size.Pages
	// Deferred says that the pages come with the next boot, and MayWait that they do if the kernel has none now.
	Deferred, MayWait bool
}

// Budget is the host's memory once the steps have run.
type Budget struct {
	RAM, InPools, Available size.Bytes
	// StopFirst says that the pool and the running servers do not fit together.
	StopFirst bool
}

// Blocked reports whether a finding forbids running the steps.
func (d Decision) Blocked() bool { return len(d.Blockers()) > 0 }

// Blockers lists the findings that forbid running the steps.
func (d Decision) Blockers() (blockers []Finding) {
	for _, f := range d.Findings {
		if f.Severity == Blocker {
			blockers = append(blockers, f)
		}
	}
	return blockers
}

// Sizes reports whether pghuge sizes the pool of this page size.
func (d Decision) Sizes(pageSize size.PageSize) bool {
	return slices.ContainsFunc(d.Pools, func(p PoolPlan) bool { return p.Size == pageSize && p.Managed })
}
