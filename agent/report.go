package agent

import (
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// report is the JSON that programs read. Fields may be added, and never renamed
// or removed. A value that could not be read is null, never false or 0.
type report struct {
	Format         int                `json:"format"`
	Outcome        outcome            `json:"outcome"`
	Changed        bool               `json:"changed"`
	RestartPending bool               `json:"restart_pending"`
	RebootRequired bool               `json:"reboot_required"`
	Error          *reportError       `json:"error"`
	Clusters       []reportCluster    `json:"clusters"`
	Pools          []reportPool       `json:"pools"`
	Memory         *reportMemory      `json:"memory"`
	Steps          []plan.Description `json:"steps"`
	Findings       []reportFinding    `json:"findings"`
	Runs           []reportRun        `json:"runs,omitzero"`
	Host           *reportHost        `json:"host,omitzero"`
	Unseen         []string           `json:"unseen,omitzero"`
	Check          *reportCheck       `json:"check,omitzero"`
	Size           *reportSize        `json:"size,omitzero"`
	Bench          *benchReport       `json:"bench,omitzero"`

	// platform is read when a verdict first needs it.
	platform func() kernel.Platform
	// acts says that the command was no dry run.
	acts bool
}

type outcome string

const (
	outcomeUnchanged outcome = "unchanged"
	outcomePlanned   outcome = "planned"
	outcomeApplied   outcome = "applied"
	outcomeRefused   outcome = "refused"
	outcomeUndone    outcome = "undone"
	outcomeAttention outcome = "needs_attention"
)

type reportError struct {
	ID      string `json:"id"`
	Message string `json:"message"`
}

type reportCluster struct {
	DataDir        string                   `json:"data_dir"`
	Name           string                   `json:"name"`
	Version        *int                     `json:"version"`
	Running        bool                     `json:"running"`
	PID            *int                     `json:"pid"`
	Unit           *string                  `json:"unit"`
	Configured     *string                  `json:"huge_pages_configured"`
	OnHugePages    *bool                    `json:"on_huge_pages"`
	PageSizeActual *size.PageSize           `json:"page_size_actual_bytes"`
	PageSizeWanted *size.PageSize           `json:"page_size_wanted_bytes"`
	SharedMemory   *size.Bytes              `json:"shared_memory_bytes"`
	PagesNeeded    *size.Pages              `json:"pages_needed"`
	Sizing         string                   `json:"sizing"`
	RestartPending bool                     `json:"restart_pending"`
	Patroni        *reportMember            `json:"patroni"`
	Verdict        policies.Verdict         `json:"verdict"`
	VerdictReason  string                   `json:"verdict_reason"`
	MaxConnections *int64                   `json:"max_connections"`
	Activity       *reportActivity          `json:"activity,omitzero"`
	WouldFail      map[policies.Event]*bool `json:"would_fail,omitzero"`
}

type reportPool struct {
	PageSize size.PageSize              `json:"page_size_bytes"`
	Current  size.Pages                 `json:"current_pages"`
	Target   size.Pages                 `json:"target_pages"`
	InUse    size.Pages                 `json:"in_use_pages"`
	Others   size.Pages                 `json:"other_users_pages"`
	Nodes    map[kernel.Node]size.Pages `json:"nodes"`
}

type reportMemory struct {
	RAM       size.Bytes `json:"total_bytes"`
	InPools   size.Bytes `json:"in_pools_after_bytes"`
	Available size.Bytes `json:"available_after_bytes"`
}

type reportFinding struct {
	ID       policies.ID       `json:"id"`
	Severity policies.Severity `json:"severity"`
	Cluster  *string           `json:"cluster"`
	Message  string            `json:"message"`
	Fix      *string           `json:"fix"`
}

func newReport() *report {
	r := &report{Format: 1, Outcome: outcomeUnchanged}
	r.set(policies.Decision{})
	return r
}

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func (r *report) set(d policies.Decision) {
	r.RestartPending, r.RebootRequired = d.RestartPending, d.RebootRequired
	r.Memory = orNull(reportMemory{d.Budget.RAM, d.Budget.InPools, d.Budget.Available})
	r.Steps, r.Findings = []plan.Description{}, []reportFinding{}
	for _, step := range d.Steps {
		r.Steps = append(r.Steps, step.Describe())
	}
	for _, f := range d.Findings {
		r.Findings = append(r.Findings, reportFinding{f.ID, f.Severity, orNull(f.Cluster), f.Message, orNull(f.Fix)})
	}
	r.setHost(d)
}

func (r *report) setHost(d policies.Decision) {
	r.Clusters, r.Pools = []reportCluster{}, []reportPool{}
	for _, c := range d.Clusters {
		if c.Selected {
			r.Clusters = append(r.Clusters, newReportCluster(c, policies.Judge(r.platform(), c.Cluster)))
		}
	}
	for _, p := range shownPools(d) {
		r.Pools = append(r.Pools, reportPool{p.Size, p.Pages(), p.Target, p.Held(), p.Others, p.Layout()})
	}
}

// shownPools leaves out the empty pools that nobody wants, unless that is all of them.
func shownPools(d policies.Decision) (pools []policies.PoolPlan) {
	for _, p := range d.Pools {
		if p.Managed || p.Total > 0 {
			pools = append(pools, p)
		}
	}
	if pools == nil {
		return d.Pools
	}
	return pools
}

func newReportCluster(c policies.ClusterPlan, e policies.Exposure) reportCluster {
	r := reportCluster{
		DataDir: c.DataDir, Name: c.Name, Version: orNull(c.Version), Running: c.Server != nil, Unit: orNull(c.Unit),
		PageSizeWanted: orNull(c.Size), Sizing: "exact", RestartPending: c.RestartPending, Patroni: newReportMember(c),
		Verdict: e.Verdict, VerdictReason: e.Reason, MaxConnections: orNull(e.MaxConnections),
	}
	if c.Need.Err != nil {
		r.Sizing = "estimate"
	}
	if c.ConfigErr == nil {
		r.Configured, r.SharedMemory = orNull(string(c.Mode)), orNull(c.Need.Bytes)
		if c.Size != 0 {
			r.PagesNeeded = orNull(c.Size.Cover(c.Need.Bytes))
		}
	}
	if c.Server != nil {
		r.PID, r.OnHugePages, r.PageSizeActual = &c.Server.PID, &c.Server.Huge, orNull(c.Server.Segment.PageSize)
	}
	return r
}
