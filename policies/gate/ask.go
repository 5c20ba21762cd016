package gate

import (
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/policies/config"
)

// Candidate is a server that is to be stopped.
type Candidate struct {
	*cluster.Cluster
	Options config.Options
	// SetUp says that this run sets the cluster up, and so is refused already if it cannot be measured.
	SetUp bool
	// All is the host's clusters, and Earlier those that restart before this one.
	All, Earlier []*cluster.Cluster
	// Command is the command line that asks for this run again.
	Command string
}

// Looked is what was looked at before a restart, as phrases for people.
type Looked struct{ Checked, NotChecked []string }

// Report is all that the gate has to say of a restart.
type Report struct {
	Verdict
	// Offer is how the launcher would restart the server.
	Offer    cluster.RestartOption
	Findings finding.List
	// Busy has a clause for each thing that the restart would wait for.
	Busy []string
	// Looked is nil if the restart was declined before the checks.
	Looked *Looked
}

// Ask puts a restart to its launcher, and then to every check.
func Ask(c Candidate) Report {
	offer := launchers.RestartOption(c.Cluster, cluster.RestartPolicy{Leader: c.Options.LeaderRestart(), PauseRepmgr: c.Options.PausesRepmgr()})
	if offer.Declined != "" {
		return Report{Verdict: Declined(offer.Declined, offer.Fix), Findings: append(ListChanges(c.Cluster), offer.Findings...)}
	}
	if login := Login(c.Cluster); !login.Passes() && !c.Options.ProceedsWhenBusy() {
		return Report{Verdict: login, Findings: append(ListChanges(c.Cluster), seenWithoutLogin(c.Cluster)...)}
	}

	r := Report{Verdict: Pass(), Offer: offer, Looked: &Looked{Checked: []string{}, NotChecked: []string{}}}
	for _, check := range checks {
		a := check.run(c)
		r.Add(a.findings)
		r.Busy = append(r.Busy, a.busy...)
		if a.declined != nil {
			r.Verdict = r.And(*a.declined)
		}
		r.Looked.Checked = append(r.Looked.Checked, check.name)
		r.Looked.NotChecked = append(r.Looked.NotChecked, a.unchecked...)
	}
	r.Add(offer.Findings)
	if offer.Wait != "" {
		r.Busy = append(r.Busy, offer.Wait)
	}
	if len(r.Busy) > 0 {
		r.Verdict = r.And(Say(Wait, "%s", strings.Join(r.Busy, "; ")))
	}
	return r
}

// Add takes in more findings about the restart. A blocker among them refuses it.
func (r *Report) Add(findings finding.List) {
	r.Findings = append(r.Findings, findings...)
	if blockers := r.Findings.Of(finding.Blocker); len(blockers) > 0 {
		r.Verdict = Verdict{Answer: Refuse, Why: blockers[0].Message, Blockers: blockers}
	}
}
