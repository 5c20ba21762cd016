// Package launcher defines a way of running a server. Each is a package below this one, and a line in launchers.
package launcher

import (
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/proc"
)

// Launcher is one way of running a server. Only Placement and what Detector returns do I/O: the planner calls the rest.
type Launcher interface {
	// Detector is for one search of a host that has these processes.
	Detector(h machine.Host, processes proc.Table) discover.Detector
	// Runs reports whether a cluster has the mark of that detector.
	Runs(c *cluster.Cluster) bool
	// Placement finds what the cluster's next start runs under.
	Placement(h machine.Host, c *cluster.Cluster, pools []kernel.Pool) Placement

	Abilities(c *cluster.Cluster) cluster.Abilities
	RestartOption(c *cluster.Cluster, policy cluster.RestartPolicy) cluster.RestartOption
	// ByHand is asked of a running cluster for Restart, and of any for Start.
	ByHand(c *cluster.Cluster) ByHand
}

// Driver is the part of a launcher through which pghuge stops and starts servers. One that always declines has none.
type Driver interface {
	control.Driver
	// Drives reports whether a name that the journal keeps is this launcher's.
	Drives(name cluster.Launcher) bool
	// Describe names what a stop, a start or a restart acts on, and says for a plan what is done.
	Describe(i cluster.Instance, verb string, how cluster.RestartMethod) (target, action string)
}

// ByHand is what root would do in pghuge's place.
type ByHand struct {
	// Start is one command, or "" where the launcher starts the server by itself.
	Start string
	// Restart is steps: words, and commands in backticks.
	Restart string
}

// Placement is the caps on the cgroup of a start, and the NUMA nodes that it is bound to. Nil is every node.
type Placement struct {
	Limits []kernel.Limit
	Nodes  []kernel.Node
}

// InCgroups is the placement of a start in these cgroups.
func InCgroups(h machine.Host, groups kernel.Cgroups, pools []kernel.Pool) Placement {
	p := Placement{Limits: groups.Limits(h.Root, pools)}
	for _, limit := range p.Limits {
		p.Bind(limit.Nodes)
	}
	return p
}

// InOwnScope is the placement of a server that pghuge starts itself.
func InOwnScope(h machine.Host, pools []kernel.Pool) Placement {
	if h.Systemd == nil {
		return InCgroups(h, kernel.ReadCgroups(proc.Self(h.Root)), pools)
	}
	return InCgroups(h, kernel.Cgroups{"": "/system.slice"}, pools)
}

// BesideServer is for a launcher that starts the next server where the running one is.
func BesideServer(h machine.Host, c *cluster.Cluster, pools []kernel.Pool) Placement {
	if c.Server == nil {
		return InOwnScope(h, pools)
	}
	return InCgroups(h, kernel.ReadCgroups(proc.Of(h.Root, c.Server.PID)), pools)
}

// Bind narrows the nodes that the server may take memory from.
func (p *Placement) Bind(nodes []kernel.Node) {
	if p.Nodes == nil {
		p.Nodes = nodes
	} else if nodes != nil {
		p.Nodes = slices.DeleteFunc(slices.Clone(p.Nodes), func(n kernel.Node) bool { return !slices.Contains(nodes, n) })
	}
}
