package cluster

// Hint names a cluster, and overrides what was found with the fields that it sets.
type Hint struct {
	DataDir, Name, ConfigFile, BinDir, Unit string
}

// Query says where to look beyond the usual places.
type Query struct {
	// Owners are the users whose clusters count, beside those that installed units name.
	Owners []string
	// Named clusters are taken whoever owns them.
	Named []Hint
	// Known clusters were found by an earlier run, and may be stopped or gone by now.
	Known []Known
}

// Known is enough to find a stopped cluster again.
type Known struct {
	DataDir    string `json:"data_dir"`
	ConfigFile string `json:"config_file"`
	BinDir     string `json:"bindir"`
	Unit       string `json:"unit,omitempty"`
	OwnerUID   int    `json:"owner_uid"`
}

// Known is what a later run needs to find the cluster.
func (i Instance) Known() Known { return Known{i.DataDir, i.ConfigFile, i.BinDir, i.Unit, i.Owner.UID} }

// Ignored is something that looks like PostgreSQL and is left alone.
type Ignored struct {
	What string
	Why  IgnoreReason
	Err  error
}

// IgnoreReason is the reason for leaving something alone.
type IgnoreReason int

// The reasons.
const (
	OtherOwner IgnoreReason = iota
	Unusable
)

// Found is the result of a search for clusters.
type Found struct {
	// Clusters is sorted by data directory.
	Clusters []*Cluster
	Ignored  []Ignored `json:"Strangers"`
	// Named maps each hint's DataDir to its cluster, or Missing to the reason why there is none.
	Named   map[string]*Cluster
	Missing map[string]error
	// Containers are the servers in other PID namespaces, which are no clusters of this host.
	Containers []Container
	// PgBouncers are the processes that are called so.
	PgBouncers []int
}

// Names reports whether the directory of a hint led to this cluster.
func (f Found) Names(dir string, c *Cluster) bool {
	return f.Named[dir] != nil && f.Named[dir].DataDir == c.DataDir
}

// Absence is what can be told of a cluster that an earlier run knew, and that was not found.
type Absence struct {
	// Vacated says that its volume is there, and its data directory is not.
	Vacated bool
	// Expected says that a configuration or an enabled unit still waits for that directory.
	Expected bool
	// Dropped says that its configuration in Debian's layout has gone with it, as after pg_dropcluster.
	Dropped bool
}

// Identity is what a cluster is known by once it is no longer where it was.
type Identity struct {
	SystemID uint64 `json:"system_id,omitempty"`
	Version  int    `json:"version,omitempty"`
	Port     string `json:"port,omitempty"`
	// Volume is the file system of its data directory.
	Volume string `json:"volume,omitempty"`
	// Formerly is its last place before this one.
	Formerly *Former `json:"formerly,omitempty"`
}

// Former is a place where a cluster was.
type Former struct {
	DataDir    string `json:"data_dir"`
	ConfigFile string `json:"config_file"`
	// Copied says that it left by an upgrade, so that the old cluster may still be there.
	Copied bool `json:"copied,omitempty"`
	// Earlier is the place before that.
	Earlier *Former `json:"earlier,omitempty"`
}
