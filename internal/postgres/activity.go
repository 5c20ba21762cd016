package postgres

import (
	"regexp"
	"strings"

	"github.com/pghuge/pghuge/internal/size"
)

// Activity is a postmaster and its children at one moment. Anyone may see it.
type Activity struct {
	// Backends are the children that serve a connection.
	Backends   []int
	PageTables size.Bytes
	// The counters include children that have ended, so they only grow. The times are in clock ticks.
	MinorFaults, UserTime, SystemTime int64
}

// A backend's title names its peer: "postgres: alice shop 10.0.0.5(51234) idle".
var peerInTitle = regexp.MustCompile(`^postgres: .* (\[local\]|\S+\(\d+\))( |$)`)

// Activities observes the running servers among the clusters, by the pid of the postmaster.
func (h Host) Activities(clusters []*Cluster) (map[int]Activity, error) {
	servers := map[int]bool{}
	for _, c := range clusters {
		if c.Server != nil {
			servers[c.Server.PID] = true
		}
	}
	all, err := h.processes(isServerName)
	activities := map[int]Activity{}
	for _, p := range all {
		stat, err := p.Stat()
		postmaster := stat.PPID
		if servers[p.PID] {
			postmaster = p.PID
		}
		if err != nil || !servers[postmaster] {
			continue
		}
		a := activities[postmaster]
		a.MinorFaults += int64(stat.MinFlt + stat.CMinFlt)
		a.UserTime += int64(stat.UTime) + int64(stat.CUTime)
		a.SystemTime += int64(stat.STime) + int64(stat.CSTime)
		if status, err := p.NewStatus(); err == nil {
			a.PageTables += size.Bytes(status.VmPTE)
		}
		if peerInTitle.MatchString(strings.Join(h.nulList(procPath(p.PID, "cmdline")), " ")) {
			a.Backends = append(a.Backends, p.PID)
		}
		activities[postmaster] = a
	}
	return activities, err
}

// PageTables is those of a server's processes, or nil if it is down or they cannot be read.
func (h Host) PageTables(server *Server) *size.Bytes {
	activities, _ := h.Activities([]*Cluster{{Server: server}})
	if server == nil || activities[server.PID].PageTables == 0 {
		return nil
	}
	return new(activities[server.PID].PageTables)
}
