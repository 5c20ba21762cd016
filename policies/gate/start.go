package gate

import (
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
)

func wouldStart(c Candidate) answer {
	a := answer{findings: StartFaults(c.Cluster, c.SetUp, finding.Blocker), unchecked: c.StartCheck.Unchecked}
	if !c.Server.Ready() {
		a.findings.Block(finding.ServerBusy, c.Name, "Wait until it takes connections.",
			"it is starting, stopping or replaying WAL, and is not to be restarted over")
	}
	if unknown := c.StartCheck.Unknown; len(unknown) > 0 && !c.Options.ProceedsWhenBusy() {
		a.declined = new(Declined("pghuge cannot tell whether it would come back as it is, for it cannot check "+
			strings.Join(unknown, "; "),
			"Check that by hand, and restart it yourself or run this again with --when-busy proceed."))
	}
	return a
}

// StartFaults is what would stop the cluster's next start whatever the pool. setUp is as in a Candidate.
func StartFaults(c *cluster.Cluster, setUp bool, severity finding.Severity) (findings finding.List) {
	faults := c.StartCheck.Faults
	if c.Need.Err != nil && !c.Need.Doubted {
		// A start that fails early fails the measurement too, and a run that sets it up is refused for that.
		if setUp {
			return nil
		}
		faults = []error{c.Need.Err}
	}
	for _, fault := range faults {
		findings.Add(severity, finding.StartWouldFail, c.Name,
			"Correct that first: once stopped, the server would stay down whatever pghuge undid.",
			"its next start would fail, with or without huge pages: %v", fault)
	}
	return findings
}
