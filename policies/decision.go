package policies

import (
	"slices"
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/window"
)

type (
	// Finding is something that the operator should know.
	Finding = finding.Finding
	// ID names a kind of finding for programs.
	ID = finding.ID
	// Severity is how much a finding matters.
	Severity = finding.Severity
)

// The severities. A blocker stops an apply.
const (
	Info    = finding.Info
	Warning = finding.Warning
	Blocker = finding.Blocker
)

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

	whole *Decision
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
	// Window and Due are set if that restart is scheduled.
	Window window.Window
	Due    time.Time
	// Down says, of a stopped cluster, why it cannot be taken to be well.
	Down string
	// Gate is nil unless its restart was considered.
	Gate *Gate
	// Clients is nil unless it is restarted.
	Clients *Clients
}

// Role is "leader" or "replica" for a Patroni member that has answered, and otherwise "".
func (c ClusterPlan) Role() string { return c.Patroni.Role() }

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
func (d Decision) Blockers() []Finding { return finding.List(d.Findings).Of(Blocker) }

// Sizes reports whether pghuge sizes the pool of this page size.
func (d Decision) Sizes(pageSize size.PageSize) bool {
	return slices.ContainsFunc(d.Pools, func(p PoolPlan) bool { return p.Size == pageSize && p.Managed })
}

// WaitsForBoot reports whether the plan has said that pages of this size come with a reboot if the kernel has none now.
func (d Decision) WaitsForBoot(pageSize size.PageSize) bool {
	return slices.ContainsFunc(d.Pools, func(p PoolPlan) bool { return p.Size == pageSize && p.MayWait })
}
