package check

import (
	"cmp"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/state"
)

// checkScheduled says why a scheduled restart has not happened, or will not.
func checkScheduled(f policies.Facts, o config.Options, judged []*policies.ClusterGoal) (findings finding.List) {
	for _, c := range judged {
		s := state.JobFor(f.State.Scheduled, c.DataDir)
		if s == nil {
			continue
		}
		stillNeeded := c.Leaves || !s.Rollback && c.OffItsPages()
		if s.Restart != "" {
			stillNeeded = s.Awaits(c.Cluster) && c.Reason() != policies.NoReason
		}
		if !stillNeeded {
			continue
		}
		again := policies.ApproveAgain(*s)
		switch outdated := s.Outdated(o.Policy); {
		case s.Failed:
			findings.Warn(finding.RestartHeld, c.Name, again,
				"its scheduled restart has failed, and is not tried again: %s", s.Held)
		case s.Window.Passed(f.Now):
			findings.Warn(finding.RestartHeld, c.Name, policies.AskAgain(*s),
				"its scheduled restart has not happened: %s", cmp.Or(s.Held, s.Window.Closed(f.Now)))
		case outdated != nil:
			findings.Warn(finding.RestartHeld, c.Name, again, "its scheduled restart is held back: %v", outdated)
		case f.Timer.Usable() && !f.Timer.Runs:
			findings.Warn(finding.RestartHeld, c.Name, again,
				"its scheduled restart will not happen: %s is not there, not enabled or not started", systemd.WindowTimer)
		case f.Timer.Usable() && !f.Timer.Covers(*s):
			findings.Warn(finding.RestartHeld, c.Name, again,
				"its scheduled restart may not happen: %s is not set for the window %s", systemd.WindowTimer, s.Window)
		case f.HeldBack[c.DataDir] != "":
			findings.Warn(finding.RestartHeld, c.Name, "Correct that, or: "+again,
				"its scheduled restart would be held back: %s", f.HeldBack[c.DataDir])
		case s.Held != "":
			findings.Warn(finding.RestartHeld, c.Name, "It is tried again. If the cause is to stay: "+again,
				"its scheduled restart was held back: %s", s.Held)
		}
	}
	return findings
}

// checkOutages finds the clients that a run has held, and that neither it nor its watchdog has released.
func checkOutages(f policies.Facts) (findings finding.List) {
	for _, record := range f.Outages {
		findings = append(findings, record.Findings()...)
	}
	return findings
}
