package policies

import (
	"slices"
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/policies/exposure"
	"github.com/pghuge/pghuge/policies/gate"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// Decision is what to do about a host, and what its operator should know.
type Decision struct {
	Steps    []actions.Step
	Findings []finding.Finding
	Clusters []ClusterPlan
	// Containers is set only where the host is judged, and no cluster is named.
	Containers []ContainerNeed
	Pools      []sizing.PoolPlan
	Budget     sizing.Budget
	// State is what to remember once the steps have run.
	State          state.State
	RestartPending bool
	RebootRequired bool
	// WhyPending says, by data directory, why a restart is left pending.
	WhyPending map[string]string
	// Unfinished marks a rollback that has to leave something for a later one.
	Unfinished bool

	whole *Decision
	// advised has the data directories of the servers that the advice for too little RAM says how to start.
	advised []string
}

// ClusterPlan is one cluster's part in a Decision.
type ClusterPlan struct {
	*cluster.Cluster
	// Selected is whether the flags choose it, and Managed whether pghuge looks after it from now on.
	Selected, Managed bool
	// Size is the page size that it is to run on, and Pages what it needs of that size.
	Size  size.PageSize
	Pages size.Pages
	// Counted is whether the pool has room for it.
	Counted        bool
	RestartPending bool
	// Causes is why its server needs a restart, as far as that has been looked into.
	Causes []Cause
	// Window and Due are set if that restart is scheduled.
	Window window.Window
	Due    time.Time
	// Down says, of a stopped cluster, why it cannot be taken to be well.
	Down string
	// Gate is nil unless its restart was considered.
	Gate *gate.Looked
	// Clients is nil unless it is restarted.
	Clients *Clients
}

// Role is "leader" or "replica" for a Patroni member that has answered, and otherwise "".
func (c ClusterPlan) Role() string { return c.Patroni.Role() }

// Blocked reports whether a finding forbids running the steps.
func (d Decision) Blocked() bool { return len(d.Blockers()) > 0 }

// Blockers lists the findings that forbid running the steps.
func (d Decision) Blockers() []finding.Finding { return finding.List(d.Findings).Of(finding.Blocker) }

// Sizes reports whether pghuge sizes the pool of this page size.
func (d Decision) Sizes(pageSize size.PageSize) bool {
	return slices.ContainsFunc(d.Pools, func(p sizing.PoolPlan) bool { return p.Size == pageSize && p.Managed })
}

// WaitsForBoot reports whether the plan has said that pages of this size come with a reboot if the kernel has none now.
func (d Decision) WaitsForBoot(pageSize size.PageSize) bool {
	return slices.ContainsFunc(d.Pools, func(p sizing.PoolPlan) bool { return p.Size == pageSize && p.MayWait })
}

// Judge gives the cluster its exposure. A cluster that is down is not taken to be protected.
func (c ClusterPlan) Judge(p kernel.Platform) exposure.Exposure {
	e := exposure.Judge(p, c.Cluster)
	if c.Down != "" && e.Verdict == exposure.Protected {
		e.Verdict = exposure.Undecided
		e.Reason = c.Down
	}
	return e
}

// AdvisesStart reports whether the decision's advice for too little RAM ends with the start of the server in dataDir.
func (d Decision) AdvisesStart(dataDir string) bool { return slices.Contains(d.advised, dataDir) }

// LeavePending marks the restarts that a run has left for later, and that nothing on the host shows as pending.
func (d *Decision) LeavePending(whyPending map[string]string) {
	for i, c := range d.Clusters {
		if whyPending[c.DataDir] != "" && c.Server != nil {
			d.Clusters[i].RestartPending = true
			d.RestartPending = true
		}
	}
}
