package postgres

import (
	"context"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
)

// Launcher is what starts a cluster, by the name that the journal keeps.
type Launcher string

// launchers is every way of running a server. Of those that run a cluster, the first is its launcher.
var launchers = []launcher{
	patroniLauncher{},
	pacemakerLauncher{},
	supervisorLauncher{},
	failoverLauncher{},
	unitLauncher{},
	pgCtlLauncher{},
}

// launcher is one way of running a server. A new one embeds pgCtlLauncher, and overrides what differs.
type launcher interface {
	// claim looks for the launcher's signs on a cluster that discovery has found, and marks it if they are there.
	claim(d *discovery, c *Cluster)
	// runs reports whether a cluster has that mark.
	runs(c *Cluster) bool
	// inspect asks the launcher about a cluster of its own, and limits finds what its next start runs under.
	inspect(d *discovery, c *Cluster)
	limits(h Host, c *Cluster, pools []kernel.Pool)

	abilities(c *Cluster) Abilities
	offer(c *Cluster, permit Permit) Offer
	describe(i Instance, verb string, how Bounce) (target, action string)

	// job says what the launcher is busy with, or "", and whether it has a process that is to become the server.
	job(ctx context.Context, c Control) (what string, process bool, err error)
	// stop only asks for a fast shutdown of the server, which may be nil. start and restart wait until it is ready.
	stop(ctx context.Context, c Control, server *Server) error
	start(ctx context.Context, c Control) (*Server, error)
	restart(ctx context.Context, c Control, server *Server) (*Server, error)
}

func (c *Cluster) launcher() launcher {
	return launchers[slices.IndexFunc(launchers, func(l launcher) bool { return l.runs(c) })]
}

func (i Instance) launcher() launcher { return (&Cluster{Instance: i}).launcher() }

// Abilities is what a cluster's launcher can do. With an Offer, it is all that the planner knows of launchers.
type Abilities struct {
	// Name is what messages call a launcher that lacks an ability.
	Name string
	// StopAndStart says that it can keep the server stopped while a pool is resized.
	StopAndStart bool
	// Start says that it would now start a server that is down.
	Start bool
	// StartHook says that each start runs the drop-ins of the cluster's unit.
	StartHook bool
	// NoHook, if set, says what to do in place of that.
	NoHook finding.Finding
	// WritesSettings says that it writes postgresql.conf, from a configuration of its own.
	WritesSettings bool
	// Roams says that it may start the server on another host, from the same files.
	Roams bool
	// Retrying says that it keeps trying a start that fails.
	Retrying bool
}

// Abilities is what the cluster's launcher can do now.
func (c *Cluster) Abilities() Abilities { return c.launcher().abilities(c) }

// Offer is a launcher's answer to the wish for a restart.
type Offer struct {
	How Bounce
	// Declined says why it does not restart the server now, and Fix what would help.
	Declined, Fix string
	// Wait says what has to come about first, which is worth waiting for.
	Wait string
	// Repmgr, if set, is to be paused around the restart.
	Repmgr   *Repmgr
	Findings finding.List
}

// Permit is what the operator allows a launcher beyond a plain restart.
type Permit struct {
	// Leader is for a server that leads others.
	Leader      Bounce
	PauseRepmgr bool
}

// Offer asks the cluster's launcher for a restart.
func (c *Cluster) Offer(permit Permit) Offer { return c.launcher().offer(c, permit) }

// Describe names what a stop, a start or a restart acts on, and says for a plan what is done.
func (i Instance) Describe(verb string, how Bounce) (target, action string) {
	return i.launcher().describe(i, verb, how)
}
