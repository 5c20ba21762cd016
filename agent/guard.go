package agent

import (
	"context"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/policies"
)

// guard runs so early that it uses only /etc, /proc and /run: no journal, no lock, no D-Bus, and so no loop.
func guard(ctx context.Context, t *tools, _ request) report.Result {
	ours, err := actions.ReadContent(t.root, policies.SysctlFile)
	if err != nil || ours == nil {
		return report.Failed(err)
	}
	k, err := kernel.Read(t.root)
	if err != nil {
		return report.Failed(err)
	}
	override, why := policies.Guard(k, ours)
	now, err := actions.ReadContent(t.root, policies.GuardFile)
	// An override that is there already is this boot's, and a start hook may have fitted it to a running server.
	if err != nil || why == nil || now != nil {
		return report.Failed(err)
	}
	step := &actions.File{Path: policies.GuardFile, After: override}
	t.log.Warn(why.Message, "id", why.ID, "fix", why.Fix)
	d := policies.Decision{Steps: []actions.Step{step}, Findings: []finding.Finding{*why}}
	return report.Result{Plan: d, Acts: true, Err: step.Run(ctx, t.env)}
}
