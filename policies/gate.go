package policies

import (
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
)

// gate is the checks that a server has to pass before it is stopped.
func gate(c *cluster) finding.List {
	findings := startFaults(c, Blocker)
	if !c.Server.Ready() {
		findings.Block(finding.ServerBusy, c.Name, "Wait until it takes connections.",
			"it is starting, stopping or replaying WAL, and is not to be restarted over")
	}
	r := c.Impact
	if len(r.Pending) > 0 {
		findings.Warn(finding.PendingSettings, c.Name, "", "the restart also activates: %s", strings.Join(r.Pending, ", "))
	}
	if len(r.Unlisted) > 0 {
		findings.Warn(finding.PendingSettings, c.Name, "For a list, let "+c.Owner.Name+" log in locally without a password.",
			"the restart also activates whatever has changed since the start in %s", strings.Join(r.Unlisted, ", "))
	}
	for _, work := range r.Busy {
		findings.Warn(work.ID, c.Name, "Wait for it, or use --no-restart.", "%s", work.What)
	}
	if r.Standby {
		findings.Warn(finding.Standby, c.Name, "See synchronous_standby_names on the primary.",
			"it is a standby: if it is a synchronous one, commits on the primary wait while it restarts")
	}
	return findings
}

// startFaults is what would stop the cluster's next start whatever the pool.
func startFaults(c *cluster, severity Severity) (findings finding.List) {
	faults := c.Restart.Faults
	if c.Need.Err != nil {
		// A start that fails early fails the measurement too, and a target is refused for that.
		if faults = []error{c.Need.Err}; c.target {
			return nil
		}
	}
	for _, fault := range faults {
		findings.Add(severity, finding.StartWouldFail, c.Name,
			"Correct that first: once stopped, the server would stay down whatever pghuge undid.",
			"its next start would fail, with or without huge pages: %v", fault)
	}
	return findings
}
