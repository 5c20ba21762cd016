package postgres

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
