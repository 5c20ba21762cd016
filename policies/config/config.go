// Package config is what the operator has said: the policy file, and the flags that choose clusters or beat it.
package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/window"
)

// Reserve is how a pool comes back at boot.
type Reserve string

// The values of boot.reserve.
const (
	ReserveAuto    Reserve = "auto"
	ReserveSysctl  Reserve = "sysctl"
	ReserveCmdline Reserve = "cmdline"
	ReserveNone    Reserve = "none"
)

// LeaderChoice is what may be done to a Patroni leader.
type LeaderChoice string

// ParseLeaderChoice reads --patroni-leader.
func ParseLeaderChoice(value string) (LeaderChoice, error) { return leaderChoice(value) }

var leaderChoice = oneOf(LeaderChoice("wait"), LeaderChoice(cluster.AsLeader), LeaderChoice(cluster.Switchover))

// WhenBusy is what a restart does about work in progress: wait, or proceed.
type WhenBusy string

// ParseWhenBusy reads --when-busy.
func ParseWhenBusy(value string) (WhenBusy, error) { return oneOf[WhenBusy]("wait", "proceed")(value) }

// RepmgrChoice is what may be done to a server that repmgrd watches: wait, or pause.
type RepmgrChoice string

// ParseRepmgrChoice reads --repmgr.
func ParseRepmgrChoice(value string) (RepmgrChoice, error) {
	return oneOf[RepmgrChoice]("wait", "pause")(value)
}

// ProceedsWhenBusy reports whether the operator lets a restart end work in progress.
func (o Options) ProceedsWhenBusy() bool {
	return o.Flags.WhenBusy == "proceed" || o.Flags.WhenBusy == "" && o.Policy.ProceedWhenBusy
}

// Policy is the policy file. The state keeps a copy, for the start hook to follow.
type Policy struct {
	// PageSize is 0 for "auto".
	PageSize        size.PageSize `json:"page_size_bytes"`
	Headroom        size.Bytes    `json:"headroom_bytes"`
	HeadroomPercent float64       `json:"headroom_percent"`
	// OtherUsers is nil for "auto".
	OtherUsers       *size.Bytes   `json:"other_users_bytes"`
	OnDemand         OnDemand      `json:"on_demand,omitzero"`
	MaxMemoryPercent int64         `json:"max_memory_percent"`
	MinFreeMemory    size.Bytes    `json:"min_free_memory_bytes"`
	Degrade          bool          `json:"degrade"`
	EditConfig       bool          `json:"edit_config"`
	EditShared       bool          `json:"edit_shared,omitempty"`
	LoginUser        string        `json:"login_user,omitempty"`
	LoginDatabase    string        `json:"login_database,omitempty"`
	PauseRepmgr      bool          `json:"pause_repmgr,omitempty"`
	Reserve          Reserve       `json:"reserve"`
	NeverRestart     bool          `json:"never_restart"`
	ProceedWhenBusy  bool          `json:"proceed_when_busy,omitempty"`
	Timeout          time.Duration `json:"timeout_ns"`
	Window           window.Window `json:"window,omitempty"`
	Accept           Accepted      `json:"accept,omitempty"`
	NoConnectionHold bool          `json:"no_connection_hold,omitempty"`
	NoPrewarm        bool          `json:"no_prewarm,omitempty"`
	Before           []string      `json:"before,omitempty"`
	After            []string      `json:"after,omitempty"`
	NoHold           bool          `json:"no_hold,omitempty"`
	// Drain is 0 in a copy that the first release stored.
	Drain         time.Duration   `json:"drain_ns,omitempty"`
	PatroniLeader LeaderChoice    `json:"patroni_leader,omitempty"`
	Owners        []string        `json:"owners"`
	Clusters      []ClusterPolicy `json:"clusters,omitempty"`
}

// OnDemand is pool.on_demand. The zero value, which a policy that an earlier release has stored has, leaves it as it is.
type OnDemand struct {
	Auto bool        `json:"auto,omitempty"`
	Size *size.Bytes `json:"bytes,omitempty"`
}

// ClusterPolicy adds a cluster, or overrides one that was found. Without DataDir it goes by Name.
type ClusterPolicy struct {
	DataDir    string        `json:"data_dir,omitempty"`
	Name       string        `json:"name,omitempty"`
	ConfigFile string        `json:"config_file,omitempty"`
	BinDir     string        `json:"bindir,omitempty"`
	Unit       string        `json:"unit,omitempty"`
	PageSize   size.PageSize `json:"page_size_bytes,omitempty"`
	Skip       bool          `json:"skip,omitempty"`
}

// Default is the policy of a host without a policy file.
func Default() Policy {
	return Policy{
		MaxMemoryPercent: 80, MinFreeMemory: 512 * size.MB, EditConfig: true, OnDemand: OnDemand{Auto: true},
		Reserve: ReserveAuto, Timeout: 10 * time.Minute, Drain: DefaultDrain, PatroniLeader: "wait",
		Owners: []string{"postgres"},
	}
}

// Flags are the command-line options that choose clusters or beat the policy. Paths are absolute.
type Flags struct {
	PGData        []string      `json:"pgdata,omitempty"`
	Clusters      []string      `json:"clusters,omitempty"`
	BinDir        string        `json:"bindir,omitempty"`
	PageSize      size.PageSize `json:"page_size_bytes,omitempty"`
	PatroniLeader LeaderChoice  `json:"patroni_leader,omitempty"`
	WhenBusy      WhenBusy      `json:"when_busy,omitempty"`
	Repmgr        RepmgrChoice  `json:"repmgr,omitempty"`
	Window        window.Window `json:"window,omitempty"`
	Accept        Accepted      `json:"accept,omitempty"`
	PolicyFile    string        `json:"policy_file,omitempty"`
}

// Options is all that the operator has said.
type Options struct {
	Flags  Flags  `json:"flags"`
	Policy Policy `json:"policy"`
}

// Inventory lists the clusters that earlier runs have recorded.
type Inventory interface{ Known() []cluster.Known }

// Query is where discovery should look.
func (o Options) Query(recorded Inventory) cluster.Query {
	q := cluster.Query{Owners: o.Policy.Owners}
	for _, c := range o.Policy.Clusters {
		if c.DataDir != "" {
			q.Named = append(q.Named, cluster.Hint{
				DataDir: c.DataDir, Name: c.Name, ConfigFile: c.ConfigFile, BinDir: c.BinDir, Unit: c.Unit,
			})
		}
	}
	for _, dir := range o.Flags.PGData {
		q.Named = append(q.Named, cluster.Hint{DataDir: filepath.Clean(dir)})
	}
	q.Known = recorded.Known()
	return q
}

// NamesClusters reports whether the flags choose some clusters, in place of all.
func (f Flags) NamesClusters() bool { return len(f.Clusters)+len(f.PGData) > 0 }

// Selects reports whether the flags choose a cluster, and whether they do so by name.
func (f Flags) Selects(found cluster.Found, c *cluster.Cluster) (selected, named bool) {
	for _, dir := range f.PGData {
		named = named || found.Names(dir, c)
	}
	for _, name := range f.Clusters {
		named = named || c.IsCalled(name)
	}
	return named || len(f.PGData)+len(f.Clusters) == 0, named
}

func (e ClusterPolicy) matches(found cluster.Found, c *cluster.Cluster) bool {
	return found.Names(e.DataDir, c) || e.DataDir == "" && c.IsCalled(e.Name)
}

// Label names the entry in a message.
func (e ClusterPolicy) Label() string { return cmp.Or(e.DataDir, e.Name) }

// Entry is what the policy says about one cluster, and whether it says anything.
// A cluster has several names, so it can have several entries. Then any skip counts, and the first page size.
func (p Policy) Entry(found cluster.Found, c *cluster.Cluster) (merged ClusterPolicy, listed bool) {
	for _, e := range p.Clusters {
		if e.matches(found, c) {
			merged.Skip = merged.Skip || e.Skip
			merged.PageSize = cmp.Or(merged.PageSize, e.PageSize)
			listed = true
		}
	}
	return merged, listed
}

// Unmatched lists the entries that are about no cluster of this host.
func (p Policy) Unmatched(found cluster.Found) []ClusterPolicy {
	return slices.DeleteFunc(slices.Clone(p.Clusters), func(e ClusterPolicy) bool {
		return slices.ContainsFunc(found.Clusters, func(c *cluster.Cluster) bool { return e.matches(found, c) })
	})
}

// Budget is the policy's limits on memory.
func (p Policy) Budget() kernel.Budget {
	return kernel.Budget{MaxPercent: p.MaxMemoryPercent, MinFree: p.MinFreeMemory}
}

// AskedPageSize is the page size that the operator wants for a cluster, or 0 to go by its settings.
func (o Options) AskedPageSize(found cluster.Found, c *cluster.Cluster) size.PageSize {
	entry, _ := o.Policy.Entry(found, c)
	return cmp.Or(o.Flags.PageSize, entry.PageSize, o.Policy.PageSize)
}

// Over is these flags with the ones that were not given taken from earlier.
func (f Flags) Over(earlier Flags) Flags {
	if len(f.PGData)+len(f.Clusters) == 0 {
		f.PGData = earlier.PGData
		f.Clusters = earlier.Clusters
	}
	f.PatroniLeader = cmp.Or(f.PatroniLeader, earlier.PatroniLeader)
	f.Repmgr = cmp.Or(f.Repmgr, earlier.Repmgr)
	f.BinDir = cmp.Or(f.BinDir, earlier.BinDir)
	f.PageSize = cmp.Or(f.PageSize, earlier.PageSize)
	f.PolicyFile = cmp.Or(f.PolicyFile, earlier.PolicyFile)
	f.WhenBusy = cmp.Or(f.WhenBusy, earlier.WhenBusy)
	f.Window = cmp.Or(f.Window, earlier.Window)
	f.Accept = f.Accept.With(earlier.Accept)
	return f
}

// AsksMoreThan reports whether the policy wants more pages beside the clusters' than an earlier one did.
func (p Policy) AsksMoreThan(earlier Policy) bool {
	moreForOthers := p.OtherUsers != nil && (earlier.OtherUsers == nil || *p.OtherUsers > *earlier.OtherUsers)
	return moreForOthers || p.Headroom > earlier.Headroom || p.HeadroomPercent > earlier.HeadroomPercent
}

// Window is the one that the operator asks for. State.WindowFor has the one in force for a server.
func (o Options) Window() window.Window { return cmp.Or(o.Flags.Window, o.Policy.Window) }

// DefaultDrain is pgbouncer.drain_timeout where the policy has none.
const DefaultDrain = 5 * time.Second

// LeaderRestart is how the operator lets a Patroni leader be restarted.
func (o Options) LeaderRestart() cluster.RestartMethod {
	return cluster.RestartMethod(cmp.Or(o.Flags.PatroniLeader, o.Policy.PatroniLeader))
}

// PausesRepmgr reports whether the operator lets a restart pause repmgrd.
func (o Options) PausesRepmgr() bool {
	if o.Flags.Repmgr != "" {
		return o.Flags.Repmgr == "pause"
	}
	return o.Policy.PauseRepmgr
}
