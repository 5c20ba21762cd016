package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/fleet"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/check"
	"github.com/pghuge/pghuge/policies/exposure"
	"github.com/pghuge/pghuge/policies/sizing"
)

// document is the JSON that programs read. Fields may be added, and never renamed
// or removed. A value that could not be read is null, never false or 0.
type document struct {
	Format         int                `json:"format"`
	Hostname       *string            `json:"hostname"`
	Time           time.Time          `json:"time"`
	Outcome        outcome            `json:"outcome"`
	Changed        bool               `json:"changed"`
	RestartPending bool               `json:"restart_pending"`
	RebootRequired bool               `json:"reboot_required"`
	Error          *jsonError         `json:"error"`
	Clusters       []jsonCluster      `json:"clusters"`
	Containers     []jsonContainer    `json:"containers,omitzero"`
	Pools          []jsonPool         `json:"pools"`
	Memory         *jsonMemory        `json:"memory"`
	Steps          []plan.Description `json:"steps"`
	Findings       []jsonFinding      `json:"findings"`
	Restarts       []plan.Restart     `json:"restarts"`
	Runs           []jsonRun          `json:"runs,omitzero"`
	Host           *jsonHost          `json:"host,omitzero"`
	Unseen         []string           `json:"unseen,omitzero"`
	Check          *jsonCheck         `json:"check,omitzero"`
	Size           *Size              `json:"size,omitzero"`
	Bench          *Bench             `json:"bench,omitzero"`
	Fleet          *fleet.Table       `json:"fleet,omitzero"`

	Explanations []finding.Explanation `json:"explanations,omitzero"`
}

type jsonError struct {
	ID      finding.ID `json:"id"`
	Message string     `json:"message"`
}

type jsonCluster struct {
	DataDir        string                `json:"data_dir"`
	Name           string                `json:"name"`
	Version        *int                  `json:"version"`
	Running        *bool                 `json:"running"`
	PID            *int                  `json:"pid"`
	Unit           *string               `json:"unit"`
	Configured     *string               `json:"huge_pages_configured"`
	OnHugePages    *bool                 `json:"on_huge_pages"`
	PageSizeActual *size.PageSize        `json:"page_size_actual_bytes"`
	PageSizeWanted *size.PageSize        `json:"page_size_wanted_bytes"`
	SharedMemory   *size.Bytes           `json:"shared_memory_bytes"`
	PagesNeeded    *size.Pages           `json:"pages_needed"`
	MarginPages    size.Pages            `json:"margin_pages,omitzero"`
	Sizing         string                `json:"sizing"`
	RestartPending bool                  `json:"restart_pending"`
	RestartNeeded  *bool                 `json:"restart_needed"`
	RestartReasons []policies.Cause      `json:"restart_reasons"`
	RestartDue     *time.Time            `json:"restart_due"`
	RestartWindow  *string               `json:"restart_window"`
	Patroni        *jsonMember           `json:"patroni"`
	Replication    *jsonReplication      `json:"replication"`
	Verdict        exposure.Verdict      `json:"verdict"`
	VerdictReason  string                `json:"verdict_reason"`
	VerdictRisk    string                `json:"verdict_risk"`
	MaxConnections *int64                `json:"max_connections"`
	Gate           *jsonGate             `json:"gate,omitzero"`
	Changes        []plan.Change         `json:"pending_changes,omitzero"`
	Clients        *jsonClients          `json:"clients,omitzero"`
	Activity       *observe.Activity     `json:"activity,omitzero"`
	WouldFail      map[check.Event]*bool `json:"would_fail,omitzero"`
}

type jsonMember struct {
	Scope  *string `json:"scope"`
	Member *string `json:"member"`
	Role   *string `json:"role"`
}

type jsonReplication struct {
	Role string `json:"role"`
	// SystemID is text, since JSON's numbers need not hold 64 bits.
	SystemID  string `json:"system_identifier"`
	Streaming *bool  `json:"streaming"`
	// These are there once the settings have been compared. The rolling playbook reads them.
	Limits     map[string]int64 `json:"limits,omitempty"`
	NextLimits map[string]int64 `json:"next_limits,omitempty"`
	Elsewhere  int              `json:"standbys_elsewhere,omitempty"`
}

type jsonGate struct {
	Checked    []string `json:"checked"`
	NotChecked []string `json:"not_checked"`
}

type jsonPool struct {
	PageSize size.PageSize              `json:"page_size_bytes"`
	Current  size.Pages                 `json:"current_pages"`
	Target   size.Pages                 `json:"target_pages"`
	InUse    size.Pages                 `json:"in_use_pages"`
	OnDemand size.Pages                 `json:"on_demand_pages"`
	Others   size.Pages                 `json:"other_users_pages"`
	Nodes    map[kernel.Node]size.Pages `json:"nodes"`
}

type jsonMemory struct {
	RAM       size.Bytes `json:"total_bytes"`
	InPools   size.Bytes `json:"in_pools_after_bytes"`
	Available size.Bytes `json:"available_after_bytes"`
}

type jsonFinding struct {
	ID       finding.ID       `json:"id"`
	Severity finding.Severity `json:"severity"`
	Cluster  *string          `json:"cluster"`
	Message  string           `json:"message"`
	Fix      *string          `json:"fix"`
}

type jsonHost struct {
	Kernel           *string               `json:"kernel"`
	CPUs             *int                  `json:"cpus"`
	Preemption       *kernel.PreemptMode   `json:"preemption"`
	PreemptionSource *kernel.PreemptSource `json:"preemption_source"`
	PageTables       *size.Bytes           `json:"page_tables_bytes"`
	THPEnabled       *string               `json:"thp_enabled"`
	THPShmem         *string               `json:"thp_shmem_enabled"`
	THPDefrag        *string               `json:"thp_defrag"`
}

type jsonCheck struct {
	State   string `json:"state"`
	Summary string `json:"summary"`
}

// WriteJSON prints the result as one object, which says where and when it was made. An unknown hostname is "".
func (r Result) WriteJSON(w io.Writer, hostname string, now time.Time) {
	d := r.document()
	d.Hostname = orNull(validText(hostname))
	d.Time = now.UTC().Truncate(time.Second)
	writeObject(w, d)
}

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func (r Result) document() document {
	d := document{
		Format: 1, Outcome: r.outcome(), Changed: r.changed(), Size: r.Size, Bench: r.Bench, Fleet: r.Fleet,
		RestartPending: r.Host.RestartPending, RebootRequired: r.Host.RebootRequired,
		Memory:   orNull(jsonMemory{r.Plan.Budget.RAM, r.Plan.Budget.InPools, r.Plan.Budget.Available}),
		Clusters: []jsonCluster{}, Pools: []jsonPool{}, Steps: []plan.Description{}, Findings: []jsonFinding{},
	}
	d.Restarts = []plan.Restart{}
	if r.Run != nil {
		d.Restarts = append(d.Restarts, r.Run.Restarts...)
	}
	if r.Err != nil {
		d.Error = &jsonError{IDOf(r.Err), r.Err.Error()}
	}
	for _, step := range r.Plan.Steps {
		d.Steps = append(d.Steps, step.Describe())
	}
	for _, f := range slices.Concat(r.Met, r.Plan.Findings).Sorted() {
		cured := d.Outcome == applied && f.Symptom()
		stays := r.Run != nil && slices.Contains([]string{"boot", "restart", "rescue"}, r.Run.Command)
		if !cured || stays {
			d.Findings = append(d.Findings, findingOf(f))
		}
	}
	for _, c := range r.Host.Clusters {
		if c.Selected {
			d.Clusters = append(d.Clusters, r.cluster(c))
		}
	}
	for _, c := range r.Host.Containers {
		d.Containers = append(d.Containers, containerOf(c))
	}
	for _, p := range shownPools(r.Host.Pools) {
		d.Pools = append(d.Pools, jsonPool{p.Size, p.Pages(), p.Target, p.Held(), p.OnDemand, p.Others, p.Layout()})
	}
	d.Explanations = r.Explanations
	if r.History != nil {
		d.Runs = runs(r.History)
	}
	if p := r.Platform; r.Evidence != nil {
		d.Unseen = r.Evidence.Unseen
		d.Host = &jsonHost{
			Kernel: orNull(p.Release), CPUs: orNull(p.CPUs), PageTables: orNull(r.Evidence.PageTables),
			Preemption: orNull(p.Preemption.Mode), PreemptionSource: orNull(p.Preemption.Source),
			THPEnabled: orNull(p.THP.Enabled), THPShmem: orNull(p.THP.Shmem), THPDefrag: orNull(p.THP.Defrag),
		}
	}
	if r.Check != nil {
		d.Check = &jsonCheck{r.Check.Health.String(), r.checkSummary()}
	}
	return d
}

// shownPools leaves out the empty pools that nobody wants, unless that is all of them.
func shownPools(all []sizing.PoolPlan) (pools []sizing.PoolPlan) {
	for _, p := range all {
		if p.Managed || p.Total > 0 {
			pools = append(pools, p)
		}
	}
	if pools == nil {
		return all
	}
	return pools
}

func (r Result) cluster(c policies.ClusterPlan) jsonCluster {
	e := c.Judge(r.Platform)
	j := jsonCluster{
		DataDir: validText(c.DataDir), Name: validText(c.Name), Version: orNull(c.Version), Unit: orNull(c.Unit),
		PageSizeWanted: orNull(c.Size), Sizing: sizingMethod(c.Need.Err), RestartPending: c.RestartPending,
		Verdict: e.Verdict, VerdictReason: e.Reason, VerdictRisk: risks[e.Verdict],
		MaxConnections: orNull(e.MaxConnections),
	}
	j.RestartDue = orNull(c.Due)
	j.RestartWindow = orNull(string(c.Window))
	if !c.MayRun {
		j.Running = new(c.Server != nil)
	}
	if c.Server != nil {
		j.PID = &c.Server.PID
		j.OnHugePages = &c.Server.Huge
		j.PageSizeActual = orNull(c.Server.Segment.PageSize)
	}
	if c.ConfigErr == nil {
		j.Configured = orNull(string(c.Mode))
		j.SharedMemory = orNull(c.Need.Bytes)
		if c.Size != 0 {
			j.PagesNeeded = orNull(c.Size.Cover(c.Need.Bytes))
			j.MarginPages = c.Margin()
		}
	}
	if replication := c.Replication; replication.SystemID != 0 {
		j.Replication = &jsonReplication{
			Role: "primary", SystemID: fmt.Sprint(replication.SystemID),
			Limits: c.Activity.Limits, NextLimits: c.Activity.NextLimits, Elsewhere: len(c.Activity.Elsewhere),
		}
		if replication.Standby {
			j.Replication.Role = "standby"
			j.Replication.Streaming = &replication.Receives
			j.Replication.Elsewhere = len(c.Activity.Standbys)
		}
	}
	if m := c.Patroni; m != nil {
		j.Patroni = &jsonMember{orNull(m.Config.Scope), orNull(m.Config.Name), orNull(m.Role())}
	}
	j.Changes = changesOf(c.Changes)
	j.RestartReasons = []policies.Cause{}
	for _, planned := range r.Plan.Clusters {
		if planned.DataDir == c.DataDir {
			j.Gate = (*jsonGate)(planned.Gate)
			j.Clients = clientsOf(planned.Clients)
			j.RestartNeeded, j.RestartReasons = restartNeed(planned, c)
			if c.RestartPending { // the look after a run compares nothing
				j.Changes = changesOf(planned.Changes)
			}
		}
	}
	if r.Evidence != nil {
		j.Activity = r.Evidence.Activity[c.DataDir]
	}
	if r.Check != nil {
		j.WouldFail = wouldFail(*r.Check, c)
	}
	return j
}

// validText spells each byte that is not UTF-8 as \xNN. JSON and metrics cannot hold it, and names must stay apart.
func validText(text string) string {
	var valid strings.Builder
	for i, r := range text {
		if _, width := utf8.DecodeRuneInString(text[i:]); r == utf8.RuneError && width == 1 {
			fmt.Fprintf(&valid, `\x%02x`, text[i])
		} else {
			valid.WriteRune(r)
		}
	}
	return valid.String()
}

func sizingMethod(estimated error) string {
	if estimated != nil {
		return "estimate"
	}
	return "exact"
}
