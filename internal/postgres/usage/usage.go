// Package usage reads what running servers cost: their page tables, page faults and time in spinlocks.
package usage

import (
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/size"
)

// Usage is a postmaster and its children at one moment. Anyone may see it.
type Usage struct {
	// Backends are the children that serve a connection.
	Backends   []int
	PageTables size.Bytes
	// The counters include children that have ended, so they only grow. The times are in clock ticks.
	MinorFaults, UserTime, SystemTime int64
}

// Read observes the running servers among the clusters, by the pid of the postmaster.
func Read(h machine.Host, clusters []*cluster.Cluster) (map[int]Usage, error) {
	servers := map[int]bool{}
	for _, c := range clusters {
		if c.Server != nil {
			servers[c.Server.PID] = true
		}
	}
	all, err := proc.List(h.Root)
	usages := map[int]Usage{}
	for _, pid := range all.Matching(postmaster.IsServerName) {
		p := proc.Of(h.Root, pid)
		stat, err := p.Stat()
		parent := stat.PPID
		if servers[pid] {
			parent = pid
		}
		if err != nil || !servers[parent] {
			continue
		}
		a := usages[parent]
		a.MinorFaults += int64(stat.MinFlt + stat.CMinFlt)
		a.UserTime += int64(stat.UTime) + int64(stat.CUTime)
		a.SystemTime += int64(stat.STime) + int64(stat.CSTime)
		a.PageTables += p.Status().PageTables()
		if (postmaster.Child{Title: p.Title()}).HasPeer() {
			a.Backends = append(a.Backends, pid)
		}
		usages[parent] = a
	}
	return usages, err
}

// PageTables is those of a server's processes, or nil if it is down or they cannot be read.
func PageTables(h machine.Host, server *cluster.Server) *size.Bytes {
	usages, _ := Read(h, []*cluster.Cluster{{Server: server}})
	if server == nil || usages[server.PID].PageTables == 0 {
		return nil
	}
	return new(usages[server.PID].PageTables)
}
