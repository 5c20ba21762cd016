// Package hold defines what is opened for an outage and must be closed again, perhaps by another process.
// Each kind is a package below this one, and a line in outage.Holds.
package hold

import (
	"context"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/plan"
)

// Hold is one kind of hold for one outage. Its exported fields are its record, which is on disk before Engage is called.
// A later process has only those when it calls Release. The zero value holds nothing.
type Hold interface {
	Stage() Stage
	// Prepare fills in the record. It changes nothing, and may be slow: no client waits yet.
	Prepare(ctx context.Context, t Target) error
	// Engage opens the hold. An error leaves the restart pending, and Release is still called.
	Engage(ctx context.Context, t Target) error
	// Release closes it, and is safe to repeat. What it cannot close stays in the record, and is reported to the target.
	Release(ctx context.Context, t Target) Stats
	// Discard empties the record of a hold that was never engaged.
	Discard()
	// Open reports whether the record has anything to release.
	Open() bool
	// Unreleased says what harm the record does for as long as it stays.
	Unreleased(cluster string) finding.List
}

// Stage is when a hold is engaged and released.
type Stage int

const (
	// BeforeGate is engaged ahead of the full gate, and makes no client wait.
	BeforeGate Stage = iota + 1
	// AroundRestart is engaged after the gate, and released once the launcher has finished.
	AroundRestart
	// AroundOutage makes clients wait. It is released as soon as the server takes connections.
	AroundOutage
)

// Target is the server that a hold is for.
type Target struct {
	control.Control
	// Server is the one to be stopped. In Release it is the one that is ready, or nil.
	Server *cluster.Server
	// Options are zero when a later process releases the hold.
	Options Options
	// BrokeOff says that the run which engaged the hold ended, or was suspended, before it sent the stop.
	BrokeOff bool
}

// Options is what the plan has asked for.
type Options struct {
	// Drain is how long a pause in PgBouncer may wait for open transactions. If it is 0, nothing is paused.
	Drain         time.Duration
	Before, After []string
	Repmgr        *cluster.Repmgr
	// HoldConnections makes new TCP connections wait.
	HoldConnections bool
	// DrainSessions is how long the open transactions of direct sessions get to end.
	DrainSessions time.Duration
}

// Stats is what a hold has cost.
type Stats struct {
	// Clients counts those that were waiting at the release.
	Clients int
	// Cut is the direct sessions that the restart has ended.
	Cut []plan.Sessions
}

// Add reports a finding about the target.
func (t Target) Add(severity finding.Severity, id finding.ID, fix, format string, args ...any) {
	var one finding.List
	one.Add(severity, id, t.Instance.Name, fix, format, args...)
	t.Report(one[0])
}

// NextRunReleases is the fix for a hold that its run and its watchdog have left open.
const NextRunReleases = "`pghuge apply` or `pghuge rollback` does that first, even if it has nothing else to do."
