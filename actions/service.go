package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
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

// Service stops or starts a server. It is the one restart path, for every mode and every launcher: the wait for work
// in progress, the cache's list, checkpoint, watchdog, gate, restart.before, pause, stop, start, proof, resume,
// restart.after, and for a standby the wait until it streams. The re-warm follows.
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
	// KeepPages does the same with its huge pages, so that a new server with try finds none.
	KeepPages bool `json:"keep_pages,omitempty"`
	// Settings is a digest of all that the start will load, by which the first format's saved plans go stale.
	Settings string `json:"settings,omitempty"`
	// LastResort marks a start after which nothing is left to undo. If it fails, the server is started with Overrides.
	LastResort bool              `json:"last_resort,omitempty"`
	Overrides  map[string]string `json:"overrides,omitempty"`
	Clients    Clients           `json:"clients,omitzero"`
	// Repmgr, if set, is paused from before the stop until the server is ready.
	Repmgr *postgres.Repmgr `json:"repmgr,omitempty"`
}

// Describe implements Step.
func (s *Service) Describe() plan.Description {
	target, summary := s.Instance.Describe(string(s.Verb), s.Bounce)
	if s.Verb != Start {
		if summary = "checkpoint and " + summary; s.Bounce == "" {
			summary += " (drops its connections)"
		}
	}
	if s.Repmgr != nil {
		summary += ", with repmgrd paused"
	}
	intent := fmt.Sprintf("%#v", []any{s.Instance.DataDir, s.Instance.BinDir, strings.Join(s.Instance.Options, "\x00"),
		s.Prove})
	if commands := [][]string{s.Clients.Before, s.Clients.After}; len(slices.Concat(commands...)) > 0 {
		intent += fmt.Sprintf("%#v", commands)
	}
	return plan.Description{Kind: string(s.Verb), Target: target, Summary: summary, Vital: s.Verb == Start,
		Intent: intent}
}

// Control is the means to stop and start the step's server.
func (s *Service) Control(h *Host) postgres.Control {
	return postgres.Control{
		Host: h.Host, Instance: s.Instance, How: s.Bounce, Timeout: s.Timeout, Waiting: h.Waiting,
		Report: func(f finding.Finding) { h.Findings = append(h.Findings, f) },
	}
}

// Run implements Step.
func (s *Service) Run(ctx context.Context, h *Host) error {
	if s.Verb != Start {
		h.startRewarms(s.Instance.DataDir)
		if err := s.prepare(ctx, h); err != nil {
			h.endOutage(ctx, s.Instance, h.readyServer(s.Instance))
			return err
		}
		h.stopping(s.Instance)
	}
	// From here on an interruption waits: a server half way down or up must get to either end.
	err := s.drive(context.WithoutCancel(ctx), h)
	switch {
	case errors.Is(err, postgres.ErrStillBusy):
		return fmt.Errorf("cannot %s %s: %w, so %w", s.Verb, s.Instance.Name, err, plan.ErrHandsOff)
	case err != nil:
		return fmt.Errorf("cannot %s %s: %w", s.Verb, s.Instance.Name, err)
	}
	return nil
}

// prepare returns once the server may be stopped at once. If that is not so within the timeout, it is plan.Postponed.
func (s *Service) prepare(ctx context.Context, h *Host) error {
	for deadline := time.Now().Add(s.Timeout); ; {
		busy, err := h.askGate(ctx, s, false)
		if err = cmp.Or(err, h.inWindow(s)); err == nil && busy == "" {
			busy, err = s.approach(ctx, h)
			err = cmp.Or(err, h.inWindow(s)) // a checkpoint or a pause can outlast it
		}
		if errors.As(err, new(plan.Postponed)) && busy != "" {
			return plan.Postponed(fmt.Sprintf("%s, and %v", busy, err))
		}
		if err != nil || busy == "" {
			return err
		}
		if h.endOutage(ctx, s.Instance, h.readyServer(s.Instance)); !time.Now().Before(deadline) {
			return plan.Postponed(fmt.Sprintf("it has waited %s, and %s", s.Timeout, busy))
		}
		h.Waiting("waiting: " + busy)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(time.Second, time.Until(deadline))):
		}
	}
}

// approach does all that comes just before a stop. It says what the server has become busy with meanwhile.
func (s *Service) approach(ctx context.Context, h *Host) (busy string, err error) {
	// Whatever comes between the checkpoint and the stop adds to the shutdown's own checkpoint.
	streams, cache := s.Control(h).Streams(ctx), h.noteCache(ctx, s)
	if err := s.checkpoint(ctx, h); err != nil {
		return "", err
	}
	o := h.beginOutage(s, streams, cache)
	if busy, err = h.askGate(ctx, s, true); err != nil || busy != "" {
		return busy, err
	}
	looked := time.Now()
	if err := h.pauseFailover(ctx, s, o); err != nil {
		return "", err
	}
	if err := h.holdClients(ctx, s, o); err != nil || time.Since(looked) < time.Second {
		return "", err
	}
	return h.askGate(ctx, s, true)
}

func (s *Service) checkpoint(ctx context.Context, h *Host) error {
	switch err := s.Control(h).Checkpoint(ctx); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, command.ErrTimeout) && !h.ProceedWhenBusy:
		// The shutdown would have to write the same buffers, with every client turned away.
		return plan.Postponed(fmt.Sprint("its checkpoint has not finished within ", s.Timeout))
	case err != nil:
		h.Log.Warn("no checkpoint ahead of the shutdown, which may take longer", "cluster", s.Instance.Name, "error", err)
	}
	return nil
}

func (s *Service) drive(ctx context.Context, h *Host) error {
	control := s.Control(h)
	if s.FreeLate || s.KeepPages {
		release := postgres.PinPages(h.Host, s.Instance, s.KeepPages)
		defer func() {
			h.Waiting("freeing the old server's memory")
			release()
		}()
	}
	if s.Verb == Stop {
		return control.Stop(ctx)
	}
	server, err := h.resumingEarly(ctx, control, func() (*postgres.Server, error) {
		if s.Verb == Start {
			return s.start(ctx, h)
		}
		return control.Restart(ctx)
	})
	if err != nil {
		return err
	}
	streamed := h.endOutage(ctx, s.Instance, server)
	if s.Prove != 0 && server.Holds(s.Prove) == 0 {
		return fmt.Errorf("it started, but its shared memory is on %s pages and not on %s pages",
			server.Segment.PageSize, s.Prove)
	}
	if streamed {
		return control.AwaitStreaming(ctx)
	}
	return nil
}

// start tries twice where nothing else is left to try, and then with the values that the server was running with.
func (s *Service) start(ctx context.Context, h *Host) (*postgres.Server, error) {
	control := s.Control(h)
	failed := func(err error) bool { return err != nil && !errors.Is(err, postgres.ErrStillBusy) }
	server, err := control.Start(ctx)
	if failed(err) && s.LastResort {
		server, err = control.Start(ctx)
	}
	if !failed(err) || !s.LastResort || control.Server(s.Instance) != nil {
		return server, err
	}
	server, again := control.StartWith(ctx, s.Overrides)
	if again != nil {
		return nil, fmt.Errorf("%w; with the values that it was running with: %w", err, again)
	}
	if o := h.outages[s.Instance.DataDir]; o != nil {
		o.activated = nil // the overrides hold the pending settings back
	}
	with := "as it was before"
	if len(s.Overrides) > 0 {
		with = "with its earlier " + strings.Join(slices.Sorted(maps.Keys(s.Overrides)), ", ") + " on the command line"
	}
	h.Findings.Block(finding.LastResort, s.Instance.Name,
		"Correct the cause, then stop it with pg_ctl and start it in the usual way.",
		"%v. As a last resort pg_ctl has started it %s", err, with)
	return server, nil
}
