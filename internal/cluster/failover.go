package cluster

import (
	"slices"
	"strings"
)

// Failover is a manager that starts no server, but promotes a standby when a primary stays away.
type Failover struct {
	// Name is "" where there is only Pgpool.
	Name string
	// Steps says how to restart beside the manager.
	Steps string
	// Repmgr is set where pghuge can pause the manager.
	Repmgr *Repmgr
	// Pgpool may stand in front of a server of any launcher, and beside another manager.
	Pgpool *PgpoolRisk
}

// Repmgr is a node's repmgr, which runs as the cluster's owner.
type Repmgr struct {
	Program string `json:"program"`
	Config  string `json:"config"`
}

// PgpoolRisk is why a restart could set off a failover.
type PgpoolRisk struct {
	Reasons []string
	// Daemons are the Pgpools of this host to stop.
	Daemons []PgpoolDaemon
	// Elsewhere says that there may be others, which pghuge can neither see nor see stopped.
	Elsewhere bool
}

// Why is the reason for leaving the restart pending.
func (r *PgpoolRisk) Why() string {
	return "Pgpool-II could take a restart for a failure, and fail over: " + strings.Join(r.Reasons, "; ")
}

// Steps puts the stop and the start of each Pgpool around the steps that restart the server.
func (r *PgpoolRisk) Steps(restart string) string {
	var stops, starts []string
	for _, d := range r.Daemons {
		stops = append(stops, d.Stop)
		starts = append(starts, d.Start)
	}
	if r.Elsewhere {
		stops = append(stops, "on every other host whose Pgpool leads to this server, stop that Pgpool, "+
			"unless it runs with backend_flag = 'DISALLOW_TO_FAILOVER' for this server")
		starts = append(starts, "start those on other hosts again")
	}
	steps := strings.Join(slices.Concat(stops, []string{restart}, starts), "; ")
	return "Restart it while no Pgpool can fail over, in this order: " + steps + "."
}

// PgpoolDaemon is the steps that stop and start one Pgpool: commands for root in backticks, or else words.
type PgpoolDaemon struct{ Stop, Start string }
