package cluster

import (
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// Container is a server in another PID namespace. It is only looked at, from the host.
type Container struct {
	// Name is for people, as in "podman container shop". DataDir is its path in the container.
	Name, DataDir string
	// PID is the postmaster's on the host.
	PID int
	// Segment is zero for a user who may not read its mappings.
	Segment Segment
	Huge    bool
	// Mode is its huge_pages, or "" if its files cannot be read.
	Mode pgconf.Mode
	// Limits are those of its cgroups on huge pages.
	Limits []kernel.Limit
}
