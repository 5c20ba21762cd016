package actions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
)

// Verb is what a Service step does, and is its kind.
type Verb string

// The verbs. Stop and Restart checkpoint first.
const (
	Stop    Verb = "stop"
	Start   Verb = "start"
	Restart Verb = "restart"
)

// Clients is what a stop does for the server's clients. The zero value is nothing.
type Clients struct {
	// Drain is how long a pause in PgBouncer may wait for open transactions. If it is 0, nothing is paused.
	Drain   time.Duration `json:"drain_ns,omitempty"`
	Prewarm bool          `json:"prewarm,omitempty"`
	Before  []string      `json:"before,omitempty"`
	After   []string      `json:"after,omitempty"`
	// HoldConnections makes new TCP connections wait for the new server.
	HoldConnections bool `json:"hold_connections,omitempty"`
	// DrainSessions is how long the open transactions of direct sessions get to end. If it is 0, they are cut.
	DrainSessions time.Duration `json:"drain_sessions_ns,omitempty"`
}

// Service stops or starts a server. It is only data: package restart carries it out.
type Service struct {
	Verb     Verb             `json:"verb"`
	Instance cluster.Instance `json:"instance"`
	Timeout  time.Duration    `json:"timeout_ns"`
	// Method is the kind of restart, for a launcher that has several.
	Method cluster.RestartMethod `json:"bounce,omitempty"`
	// Prove, if set, is the page size that the new server's memory must turn out to be on.
	Prove size.PageSize `json:"prove_bytes,omitempty"`
	// FreeLate has the old server's small pages freed after the new one is up, and not during the outage.
	FreeLate bool `json:"free_late,omitempty"`
	// KeepPages does the same with its huge pages, so that a new server with try finds none.
	KeepPages bool `json:"keep_pages,omitempty"`
	// Settings is a digest of all that the start will load, by which the first format's saved plans go stale.
	Settings string `json:"settings,omitempty"`
	// LastResort marks a start after which nothing is left to undo. If it fails, the server is started with Overrides.
	LastResort bool              `json:"last_resort,omitempty"`
	Overrides  map[string]string `json:"overrides,omitempty"`
	Clients    Clients           `json:"clients,omitzero"`
	// Routine marks a restart or a start that no apply has caused, and that a rollback has nothing to do with.
	Routine bool `json:"routine,omitempty"`
	// Why is the causes of such a restart, for people.
	Why string `json:"why,omitempty"`
	// Rescue marks the start of a server that pghuge has not stopped.
	Rescue bool `json:"rescue,omitempty"`
	// StartedBy, if set, names the program that makes that start. pghuge only waits for it.
	StartedBy string `json:"started_by,omitempty"`
	// Repmgr, if set, is paused from before the stop until the server is ready.
	Repmgr *cluster.Repmgr `json:"repmgr,omitempty"`
}

// Describe implements Step.
func (s *Service) Describe() plan.Description {
	target, summary := launchers.Driver(s.Instance).Describe(s.Instance, string(s.Verb), s.Method)
	if s.StartedBy != "" {
		summary = "wait for " + s.StartedBy + " to start " + s.Instance.Name
	}
	if s.Verb != Start {
		summary = "checkpoint and " + summary
	}
	if s.Verb != Start && s.Method == "" {
		summary += " (drops its connections)"
	}
	if s.Repmgr != nil {
		summary += ", with repmgrd paused"
	}
	if s.Why != "" && s.Verb != Start {
		summary += ", for " + s.Why
	}
	intent := fmt.Sprintf("%#v", []any{s.Instance.DataDir, s.Instance.BinDir, strings.Join(s.Instance.Options, "\x00"),
		s.Prove})
	if commands := [][]string{s.Clients.Before, s.Clients.After}; len(slices.Concat(commands...)) > 0 {
		intent += fmt.Sprintf("%#v", commands)
	}
	effect := plan.Effect{Method: cmp.Or(string(s.Method), string(s.Instance.Launcher)), PausesFailover: s.Repmgr != nil}
	return plan.Description{Kind: string(s.Verb), Target: target, Summary: summary, Effect: effect, Intent: intent,
		OpensOutage: s.Verb == Stop, EndsOutage: s.Verb == Start}
}

// IsRoutine reports whether a step is a Service that is marked so.
func IsRoutine(step Step) bool {
	service, isService := step.(*Service)
	return isService && service.Routine
}

// IsRescue reports whether a step is a Service that is marked so.
func IsRescue(step Step) bool {
	service, isService := step.(*Service)
	return isService && service.Rescue
}
