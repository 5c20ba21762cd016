package policies

import (
	"slices"

	"github.com/pghuge/pghuge/policies/state"
)

// Scope is what a run may do. Each command sets it once, and a decision asks it only the question at hand.
// The zero value is an operator's apply or rollback.
type Scope struct {
	// KeepServices forbids every stop and start, and every change of the window's timer.
	KeepServices bool
	// KeepChoices is for a run that no operator has asked for. It takes back neither a rollback nor an operator's edit,
	// and takes no cluster to be gone, or to be stopped on purpose.
	KeepChoices bool
	// KeepSchedule leaves the scheduled restarts as they are.
	KeepSchedule bool
	// Servers, unless it is nil, has the data directories of the only servers that may be stopped.
	Servers []string
}

// BootMode is the scope of `pghuge boot` and of the hooks. They may run inside a service's start, and so must never
// wait for one.
func BootMode() Scope { return Scope{KeepServices: true, KeepChoices: true, KeepSchedule: true} }

// WindowMode is the scope of a scheduled run.
func WindowMode(job state.Scheduled) Scope { return Scope{KeepSchedule: true, Servers: job.DataDirs} }

func (s Scope) covers(dataDir string) bool {
	return s.Servers == nil || slices.Contains(s.Servers, dataDir)
}

// Reason is why a server needs a restart.
type Reason int

const (
	// NoReason is for a server that runs as its goal wants it to.
	NoReason Reason = iota
	// EnterHugePages is for a server that is not on the pages that it is to have.
	EnterHugePages
	// LeaveHugePages is for a server that has pages which an undo takes from it.
	LeaveHugePages
	// Renew is for a server that `pghuge restart` has been asked to restart, and has a Cause to.
	Renew
)

// Reason says why only a restart would put the server where the goal wants it.
// An apply restarts none that is on its pages, whatever else is pending: that is for `pghuge restart`.
func (c *ClusterGoal) Reason() Reason {
	switch {
	case c.Leaves:
		return LeaveHugePages
	case c.enters && c.OffItsPages():
		return EnterHugePages
	case c.renews:
		return Renew
	}
	return NoReason
}

func (c *ClusterGoal) needsRestart() bool { return c.Reason() != NoReason }
