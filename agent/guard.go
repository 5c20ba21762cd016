package agent

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/policies"
)

func (s *session) guardCommand() *cobra.Command {
	return s.command("guard", "Keep a host with too little RAM for its pool bootable; runs before systemd-sysctl", cobra.NoArgs,
		func(ctx context.Context, _ []string) error { return s.guard(ctx) })
}

// guard runs so early that it uses only /etc, /proc and /run: no journal, no lock, no D-Bus.
func (s *session) guard(ctx context.Context) error {
	ours, err := actions.ReadContent(s.root, policies.SysctlFile)
	if err != nil || ours == nil {
		return err
	}
	k, err := kernel.Read(s.root)
	if err != nil {
		return err
	}
	override, finding := policies.Guard(k, ours)
	now, err := actions.ReadContent(s.root, policies.GuardFile)
	// An override that is there already is this boot's, and a start hook may have fitted it to a running server.
	if err != nil || finding == nil || now != nil {
		return err
	}
	step := &actions.File{Path: policies.GuardFile, After: override}
	s.log.Warn(finding.Message, "id", finding.ID, "fix", finding.Fix)
	s.report.set(policies.Decision{Steps: []actions.Step{step}, Findings: []policies.Finding{*finding}})
	s.report.Outcome, s.report.Changed = outcomeApplied, true
	return step.Run(ctx, s.host)
}
