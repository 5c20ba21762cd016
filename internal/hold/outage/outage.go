// Package outage is the record of one server's outage: all that another process needs in order to end it.
package outage

import (
	"reflect"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/hold/archiver"
	"github.com/pghuge/pghuge/internal/hold/commands"
	"github.com/pghuge/pghuge/internal/hold/connections"
	"github.com/pghuge/pghuge/internal/hold/pooler"
	"github.com/pghuge/pghuge/internal/hold/repmgrd"
	"github.com/pghuge/pghuge/internal/hold/sessions"
)

// Holds is every kind of hold, in the order in which they are engaged. They are released in the opposite order.
// Each is embedded, so that the keys of its record are among those of the outage.
type Holds struct {
	archiver.Archiver
	repmgrd.Repmgrd
	commands.Commands
	pooler.Pooler
	connections.Connections
	sessions.Sessions
}

// All lists them.
func (h *Holds) All() (all []hold.Hold) {
	for _, field := range reflect.ValueOf(h).Elem().Fields() {
		all = append(all, field.Addr().Interface().(hold.Hold))
	}
	return all
}

// Record is on disk before anything that it names is done.
type Record struct {
	Instance cluster.Instance `json:"instance"`
	Holds
	// Stop is nil until the stop is about to be sent.
	Stop *Stop `json:"stop,omitempty"`
	// Timeout is restart.timeout.
	Timeout time.Duration `json:"timeout_ns"`
}

// Holding reports whether any hold is open.
func (r *Record) Holding() bool { return slices.ContainsFunc(r.All(), hold.Hold.Open) }

// Empty reports whether there is nothing to release and no server to start.
func (r *Record) Empty() bool { return r.Stop == nil && !r.Holding() }

// Findings says what harm the open holds do.
func (r *Record) Findings() (findings finding.List) {
	for _, h := range r.All() {
		findings = append(findings, h.Unreleased(r.Instance.Name)...)
	}
	return findings
}
