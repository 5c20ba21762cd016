package policies

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/window"
)

// Reserve is how a pool comes back at boot.
type Reserve string

const (
	reserveAuto    Reserve = "auto"
	reserveSysctl  Reserve = "sysctl"
	reserveCmdline Reserve = "cmdline"
	reserveNone    Reserve = "none"
)

// LeaderChoice is what may be done to a Patroni leader.
type LeaderChoice string

// ParseLeaderChoice reads --patroni-leader.
func ParseLeaderChoice(value string) (LeaderChoice, error) { return leaderChoice(value) }

var leaderChoice = oneOf(LeaderChoice("wait"), LeaderChoice(postgres.AsLeader), LeaderChoice(postgres.Switchover))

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
	MaxMemoryPercent int64         `json:"max_memory_percent"`
	MinFreeMemory    size.Bytes    `json:"min_free_memory_bytes"`
	Degrade          bool          `json:"degrade"`
	EditConfig       bool          `json:"edit_config"`
	EditShared       bool          `json:"edit_shared,omitempty"`
	PauseRepmgr      bool          `json:"pause_repmgr,omitempty"`
	Reserve          Reserve       `json:"reserve"`
	NeverRestart     bool          `json:"never_restart"`
	ProceedWhenBusy  bool          `json:"proceed_when_busy,omitempty"`
	Timeout          time.Duration `json:"timeout_ns"`
	Window           window.Window `json:"window,omitempty"`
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
		MaxMemoryPercent: 80, MinFreeMemory: 512 * size.MB, EditConfig: true,
		Reserve: reserveAuto, Timeout: 10 * time.Minute, Drain: defaultDrain, PatroniLeader: "wait",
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
	PolicyFile    string        `json:"policy_file,omitempty"`
}

// Options is all that the operator has said.
type Options struct {
	Flags  Flags  `json:"flags"`
	Policy Policy `json:"policy"`
}

// Query is where discovery should look.
func (o Options) Query(state State) postgres.Query {
	q := postgres.Query{Owners: o.Policy.Owners}
	for _, c := range o.Policy.Clusters {
		if c.DataDir != "" {
			q.Named = append(q.Named, postgres.Hint{
				DataDir: c.DataDir, Name: c.Name, ConfigFile: c.ConfigFile, BinDir: c.BinDir, Unit: c.Unit,
			})
		}
	}
	for _, dir := range o.Flags.PGData {
		q.Named = append(q.Named, postgres.Hint{DataDir: filepath.Clean(dir)})
	}
	for _, managed := range state.Clusters {
		q.Known = append(q.Known, managed.Known)
	}
	return q
}

// Selects reports whether the flags choose a cluster, and whether they do so by name.
func (f Flags) Selects(found postgres.Found, c *postgres.Cluster) (selected, named bool) {
	for _, dir := range f.PGData {
		named = named || found.Names(dir, c)
	}
	for _, name := range f.Clusters {
		named = named || c.Answers(name)
	}
	return named || len(f.PGData)+len(f.Clusters) == 0, named
}

func (e ClusterPolicy) matches(found postgres.Found, c *postgres.Cluster) bool {
	return found.Names(e.DataDir, c) || e.DataDir == "" && c.Answers(e.Name)
}

func (e ClusterPolicy) label() string { return cmp.Or(e.DataDir, e.Name) }

// entry is what the policy says about one cluster, and whether it says anything.
// A cluster has several names, so it can have several entries. Then any skip counts, and the first page size.
func (p Policy) entry(found postgres.Found, c *postgres.Cluster) (merged ClusterPolicy, listed bool) {
	for _, e := range p.Clusters {
		if e.matches(found, c) {
			merged.Skip, merged.PageSize, listed = merged.Skip || e.Skip, cmp.Or(merged.PageSize, e.PageSize), true
		}
	}
	return merged, listed
}

// unmatched lists the entries that are about no cluster of this host.
func (p Policy) unmatched(found postgres.Found) []ClusterPolicy {
	return slices.DeleteFunc(slices.Clone(p.Clusters), func(e ClusterPolicy) bool {
		return slices.ContainsFunc(found.Clusters, func(c *postgres.Cluster) bool { return e.matches(found, c) })
	})
}

func (p Policy) budget() kernel.Budget {
	return kernel.Budget{MaxPercent: p.MaxMemoryPercent, MinFree: p.MinFreeMemory}
}

// AskedPageSize is the page size that the operator wants for a cluster, or 0 to go by its settings.
func (o Options) AskedPageSize(found postgres.Found, c *postgres.Cluster) size.PageSize {
	entry, _ := o.Policy.entry(found, c)
	return cmp.Or(o.Flags.PageSize, entry.PageSize, o.Policy.PageSize)
}

// Over is these flags with the ones that were not given taken from earlier.
func (f Flags) Over(earlier Flags) Flags {
	if len(f.PGData)+len(f.Clusters) == 0 {
		f.PGData, f.Clusters = earlier.PGData, earlier.Clusters
	}
	f.PatroniLeader, f.Repmgr = cmp.Or(f.PatroniLeader, earlier.PatroniLeader), cmp.Or(f.Repmgr, earlier.Repmgr)
	f.BinDir, f.PageSize = cmp.Or(f.BinDir, earlier.BinDir), cmp.Or(f.PageSize, earlier.PageSize)
	f.PolicyFile, f.WhenBusy = cmp.Or(f.PolicyFile, earlier.PolicyFile), cmp.Or(f.WhenBusy, earlier.WhenBusy)
	f.Window = cmp.Or(f.Window, earlier.Window)
	return f
}
