package actions

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/internal/postgres"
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

// Service stops or starts a server.
type Service struct {
	Verb     Verb              `json:"verb"`
	Instance postgres.Instance `json:"instance"`
	Timeout  time.Duration     `json:"timeout_ns"`
	// Bounce is the kind of restart, for a launcher that has several.
	Bounce postgres.Bounce `json:"bounce,omitempty"`
	// Prove, if set, is the page size that the new server's memory must turn out to be on.
	Prove size.PageSize `json:"prove_bytes,omitempty"`
	// FreeLate has the old server's small pages freed after the new one is up, and not during the outage.
	FreeLate bool `json:"free_late,omitempty"`
	// Settings is a digest of all that the start will load, so that any edit makes a saved plan stale.
	Settings string `json:"settings,omitempty"`
}

// Describe implements Step.
func (s *Service) Describe() plan.Description {
	target, summary := s.Instance.Describe(string(s.Verb), s.Bounce)
	if s.Verb != Start {
		if summary = "checkpoint and " + summary; s.Bounce == "" {
			summary += " (drops its connections)"
		}
	}
	return plan.Description{Kind: string(s.Verb), Target: target, Summary: summary, Vital: s.Verb == Start}
}

// Control is the means to stop and start the step's server.
func (s *Service) Control(h *Host) postgres.Control {
	return postgres.Control{Host: h.Host, Instance: s.Instance, How: s.Bounce, Timeout: s.Timeout, Waiting: h.Waiting}
}

// Run implements Step.
func (s *Service) Run(ctx context.Context, h *Host) error {
	control := s.Control(h)
	if s.Verb != Start {
		if err := control.Checkpoint(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			h.Log.Warn("no checkpoint ahead of the shutdown, which may take longer", "cluster", s.Instance.Name, "error", err)
		}
	}

	// From here on an interruption waits: a server half way down or up must get to either end.
	ctx = context.WithoutCancel(ctx)
	if s.FreeLate {
		release := h.Pin(s.Instance)
		defer func() {
			h.Waiting("freeing the old server's memory")
			release()
		}()
	}
	var server *postgres.Server
	var err error
	switch s.Verb {
	case Start:
		server, err = control.Start(ctx)
	case Stop:
		err = control.Stop(ctx)
	default:
		server, err = control.Restart(ctx)
	}
	switch {
	case errors.Is(err, postgres.ErrStillBusy):
		return fmt.Errorf("cannot %s %s: %w, so %w", s.Verb, s.Instance.Name, err, plan.ErrHandsOff)
	case err != nil:
		return fmt.Errorf("cannot %s %s: %w", s.Verb, s.Instance.Name, err)
	case s.Prove != 0 && server.Holds(s.Prove) == 0:
		return fmt.Errorf("%s started, but its shared memory is on %s pages and not on %s pages",
			s.Instance.Name, server.Segment.PageSize, s.Prove)
	}
	return nil
}
