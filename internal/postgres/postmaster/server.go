// Package postmaster finds a cluster's running server, and the processes that it has.
package postmaster

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/proc"
)

// Find finds the cluster's postmaster as it is now, or returns nil.
func Find(h machine.Host, i cluster.Instance) *cluster.Server {
	lock := parsePidFile(h.Files(i).Text(filepath.Join(i.DataDir, "postmaster.pid")))
	// After a crash the file is stale, and its number may be anyone's.
	p, ok := Read(h, lock.PID)
	if !ok || !i.RunsAs(p) {
		return nil
	}
	return Describe(h, i, p)
}

// FindInScratch describes the caller's own postmaster in a scratch directory, where Find sees none.
func FindInScratch(h machine.Host, i cluster.Instance, pid int) *cluster.Server {
	return Describe(h, i, cluster.Postmaster{PID: pid})
}

// Describe is the server whose postmaster this is.
func Describe(h machine.Host, i cluster.Instance, p cluster.Postmaster) *cluster.Server {
	s := parsePidFile(h.Files(i).Text(filepath.Join(i.DataDir, "postmaster.pid")))
	if s.PID != p.PID {
		s = cluster.Server{PID: p.PID}
	}
	entry := proc.Of(h.Root, p.PID)
	mapping := entry.LargestShared()
	s.Segment = cluster.Segment{Length: mapping.Length, PageSize: mapping.PageSize, Resident: entry.Resident(mapping)}
	s.Huge = mapping.Huge || mapping.Length == 0 && p.TouchedHugePages
	return &s
}

// parsePidFile reads postmaster.pid, which grows line by line while the server starts.
func parsePidFile(content string) cluster.Server {
	lines := append(strings.Split(content, "\n"), make([]string, 8)...)
	var s cluster.Server
	s.PID, _ = strconv.Atoi(lines[0])
	if seconds, err := strconv.ParseInt(lines[2], 10, 64); err == nil {
		s.Started = time.Unix(seconds, 0)
	}
	s.Port, _ = strconv.Atoi(lines[3])
	if s.Socket = lines[4]; s.Socket == "" {
		s.Socket = lines[5]
	}
	if s.Socket == "*" || s.Socket == "0.0.0.0" {
		s.Socket = "localhost"
	}
	if s.Phase = cluster.Phase(strings.TrimSpace(lines[7])); s.Phase == "" && s.PID != 0 {
		s.Phase = cluster.Starting
	}
	return s
}

// Snapshot is an instance with its server and its settings as they are now, found without a search.
func Snapshot(h machine.Host, i cluster.Instance) *cluster.Cluster {
	c := &cluster.Cluster{Instance: i, Server: Find(h, i)}
	c.Replication = Replication(h, i, c.Server)
	configfiles.Load(h, c)
	return c
}

// PinPages keeps the server's shared memory allocated until release, even once the server has gone.
// It does nothing unless the server is on the kind of pages that huge says.
func PinPages(h machine.Host, i cluster.Instance, huge bool) (release func()) {
	s := Find(h, i)
	if s == nil || s.Huge != huge {
		return func() {}
	}
	p := proc.Of(h.Root, s.PID)
	return p.Pin(p.LargestShared())
}

// Environment tells an operator's command about a running server.
func Environment(h machine.Host, i cluster.Instance, s *cluster.Server) []string {
	role := "primary"
	if Replication(h, i, s).Standby {
		role = "standby"
	}
	return []string{
		"PGHUGE_CLUSTER=" + i.Name, "PGHUGE_DATA_DIR=" + i.DataDir, "PGHUGE_BINDIR=" + i.BinDir,
		fmt.Sprint("PGHUGE_VERSION=", i.Version), "PGHUGE_OWNER=" + i.Owner.Name, "PGHUGE_UNIT=" + i.Unit,
		"PGHUGE_HOST=" + s.Socket, fmt.Sprint("PGHUGE_PORT=", s.Port), "PGHUGE_ROLE=" + role,
	}
}
