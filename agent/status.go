package agent

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/policies"
)

func (s *session) statusCommand() *cobra.Command {
	return s.command("status", "Show what each cluster really runs on, and the pools", cobra.NoArgs,
		func(ctx context.Context, _ []string) error { return s.status(ctx) })
}

func (s *session) status(ctx context.Context) error {
	if err := s.readPolicy(); err != nil {
		return err
	}
	// Without root the journal is closed, and status shows what it can.
	if err := s.peekJournal(); err != nil && classify(err).id != idNeedsRoot {
		return err
	}
	f, err := s.observe(ctx, look{})
	if err == nil {
		err = s.checkSelection(f)
	}
	if err != nil {
		return err
	}
	d := policies.Decide(f, policies.Request{Options: s.options})
	next := "Nothing to do."
	if d.Blocked() || len(d.Steps) > 0 {
		next = "Next: `sudo pghuge plan` shows what would change."
	}

	d.Steps = nil
	d.Findings = slices.DeleteFunc(d.Findings, func(f policies.Finding) bool { return !f.Describes() })
	for i, c := range d.Clusters {
		_, managed := s.state.Managed(c.DataDir)
		d.Clusters[i].RestartPending = c.Server != nil && c.Server.Segment.Length > 0 && managed && c.Server.Holds(c.Size) == 0 && !d.RebootRequired
		d.RestartPending = d.RestartPending || d.Clusters[i].RestartPending
	}
	s.report.set(d)
	s.out.status(d, next)
	return nil
}
