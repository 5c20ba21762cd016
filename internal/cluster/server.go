package cluster

import (
	"fmt"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Phase is the state that a postmaster writes into postmaster.pid.
type Phase string

// The phases in which a server takes no connections. It is "" where the file cannot be read.
const (
	Starting Phase = "starting"
	Stopping Phase = "stopping"
)

// Server is a running postmaster.
type Server struct {
	PID     int
	Phase   Phase
	Started time.Time
	Port    int
	// Socket is the first socket directory, or else the first address.
	Socket string
	// Huge is whether it runs on huge pages. Anyone may see that; Segment takes root or the owner.
	Huge    bool
	Segment Segment
}

// Segment is a server's main shared memory. The zero value means that it could not be seen.
type Segment struct {
	Length   size.Bytes
	PageSize size.PageSize
	// Resident is how much of it is in memory, which only root can see.
	Resident size.Bytes
}

// Ready reports whether startup and crash recovery are over.
func (s *Server) Ready() bool { return s.Phase == "ready" || s.Phase == "standby" }

// ServerID tells a postmaster from every later one, even after a reboot.
type ServerID string

// ID is "" for no server.
func (s *Server) ID() ServerID {
	if s == nil {
		return ""
	}
	return ServerID(fmt.Sprint(s.PID, "@", s.Started.Unix()))
}

// Holds is the number of pages that the server holds in one pool. It is 0 for no server.
func (s *Server) Holds(pageSize size.PageSize) size.Pages {
	if s == nil || !s.Huge || s.Segment.PageSize != pageSize {
		return 0
	}
	return pageSize.Cover(s.Segment.Length)
}

// Replication is a cluster's place among its copies, as its files and processes show it.
type Replication struct {
	// SystemID is the same for a primary and its standbys, and 0 where it cannot be read.
	SystemID uint64
	Standby  bool
	// Receives says that it has a WAL receiver.
	Receives bool
}

// StandbyLimits are the settings that a standby must have at least as high as its primary.
var StandbyLimits = []string{
	"max_connections", "max_locks_per_transaction", "max_prepared_transactions", "max_wal_senders", "max_worker_processes",
}

// Postmaster is a server's first process as /proc shows it. Without root, Exe, Cwd and Env are empty.
type Postmaster struct {
	PID, Parent int
	User        safefile.User
	Args        []string
	Env         proc.Env
	Exe, Cwd    string
	// Contained marks a process in a PID namespace below ours.
	Contained        bool
	TouchedHugePages bool
	// Service is the system service whose cgroup it is in.
	Service string
}

// InPatroniUnit is false for nil.
func (p *Postmaster) InPatroniUnit() bool { return p != nil && strings.HasPrefix(p.Service, "patroni") }

// Succeeds reports whether there is a server, and it is not the old one. Either may be nil.
func (s *Server) Succeeds(old *Server) bool { return s != nil && (old == nil || s.PID != old.PID) }
