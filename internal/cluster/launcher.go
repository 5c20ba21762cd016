package cluster

import (
	"path/filepath"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
)

// Launcher is what starts a cluster, by the name that the journal keeps.
type Launcher string

const (
	// BySystemd is the cluster's own service.
	BySystemd Launcher = "systemd"
	// ByPatroni is Patroni's REST API.
	ByPatroni Launcher = "patroni"
	// ByPgCtl is pg_ctl, and ByCtlCluster Debian's wrapper around it. pghuge runs either as the cluster's owner.
	ByPgCtl      Launcher = "pg_ctl"
	ByCtlCluster Launcher = "pg_ctlcluster"
)

// StartsByUnit reports whether the next start is that of the cluster's own unit.
func (c *Cluster) StartsByUnit() bool { return c.Launcher == BySystemd && c.UnitFile != nil }

// StartsByPgCtl reports whether pghuge would run pg_ctl. Nobody knows what will start a stopped cluster that has no launcher.
func (c *Cluster) StartsByPgCtl() bool {
	return c.Launcher == ByPgCtl && c.Server != nil && c.Supervisor == ""
}

// StartsByDebian reports whether the next start goes through pg_ctlcluster.
func (c *Cluster) StartsByDebian() bool {
	if c.Launcher == ByCtlCluster {
		return c.Supervisor == ""
	}
	isWrapper := func(arg string) bool { return filepath.Base(arg) == "pg_ctlcluster" }
	return c.Debian != "" && c.StartsByUnit() && slices.ContainsFunc(c.UnitFile.Command(nil), isWrapper)
}

// Abilities is what a cluster's launcher can do. With a RestartOption, it is all that the planner knows of launchers.
type Abilities struct {
	// Name is what messages call a launcher that lacks an ability.
	Name string
	// StopAndStart says that the launcher can keep the server stopped while a pool is resized.
	StopAndStart bool
	// Start says that the launcher would now start a server that is down.
	Start bool
	// StartHook says that each start runs the drop-ins of the cluster's unit.
	StartHook bool
	// NoHook, if set, says what to do for lack of that hook.
	NoHook finding.Finding
	// WritesSettings says that the launcher writes postgresql.conf, from a configuration of its own.
	WritesSettings bool
	// SharedStorage says that the launcher may start the server on another host, from the same files.
	SharedStorage bool
	// Retrying says that the launcher keeps trying a start that fails.
	Retrying bool
}

// RestartMethod is a kind of restart. Each is for one role, and is refused if the server has the other by then.
type RestartMethod string

// The kinds that Patroni has.
const (
	AsReplica  RestartMethod = "replica"
	AsLeader   RestartMethod = "restart"
	Switchover RestartMethod = "switchover"
)

// RestartOption is a launcher's answer to the wish for a restart.
type RestartOption struct {
	Method RestartMethod
	// Declined says why the launcher does not restart the server now, and Fix what would help.
	Declined, Fix string
	// Wait says what has to come about first, which is worth waiting for.
	Wait string
	// Repmgr, if set, is to be paused around the restart.
	Repmgr   *Repmgr
	Findings finding.List
}

// RestartPolicy is what the operator allows a launcher beyond a plain restart.
type RestartPolicy struct {
	// Leader is for a server that leads others.
	Leader      RestartMethod
	PauseRepmgr bool
}
