package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/plural"
)

// Work judges what a server is in the middle of. before is the most that has been seen of it in this run.
func Work(c *cluster.Cluster, before cluster.Sight) Verdict {
	if before == cluster.ProcessesOnly {
		if v := Login(c); !v.Passes() {
			return v
		}
	}
	var clauses []string
	for _, work := range Hindrances(c, before) {
		clauses = append(clauses, work.What)
	}
	switch {
	case len(clauses) == 0:
		return Pass()
	case len(waitedFor(c)) == 0:
		return Say(Unknown, "%s", clauses[0])
	}
	return Say(Wait, "%s", strings.Join(clauses, "; "))
}

// Hindrances is what a server is known to be in the middle of, and what keeps that from being known.
func Hindrances(c *cluster.Cluster, before cluster.Sight) []cluster.Work {
	why := whyUnknown(c, before)
	if why == "" {
		return waitedFor(c)
	}
	unknown := cluster.Work{ID: finding.WorkUnknown, What: "pghuge cannot see what it is doing: " + why}
	return append(waitedFor(c), unknown)
}

func waitedFor(c *cluster.Cluster) []cluster.Work {
	return slices.DeleteFunc(slices.Clone(c.Activity.Busy), func(work cluster.Work) bool { return !work.IsWaitedFor() })
}

func workOf(c *cluster.Cluster, ids ...finding.ID) []cluster.Work {
	return slices.DeleteFunc(slices.Clone(c.Activity.Busy), func(work cluster.Work) bool { return !slices.Contains(ids, work.ID) })
}

// Cut names the work that a stop ends without waiting for it, after words such as "the restart would end".
func Cut(c *cluster.Cluster, lead string) (findings finding.List) {
	for _, work := range workOf(c, finding.WorkCut) {
		findings.Warn(work.ID, c.Name, "", "%s %s", lead, work.What)
	}
	return findings
}

func whyUnknown(c *cluster.Cluster, before cluster.Sight) string {
	impact := c.Activity
	seesLess := impact.Sight < before
	switch {
	case c.Server == nil || !c.Server.Ready() || c.ConfigErr != nil: // other checks answer for these
		return ""
	case impact.NoLogin != nil && (seesLess || !impact.Denied):
		return impact.NoLogin.Error()
	case seesLess:
		return "some of its sessions no longer show their statements"
	}
	return ""
}

// Login declines the restart of a server that has clients, and whose set-up gives pghuge no way to see their work.
func Login(c *cluster.Cluster) Verdict {
	if !c.Activity.Denied || c.Activity.Sessions == 0 {
		return Pass()
	}
	v := Say(Decline, "it has %s, and pghuge has no login to see whether a backup is running: %v",
		plural.Of(c.Activity.Sessions, "client session"), c.Activity.NoLogin)
	v.Fix = fmt.Sprintf("Let %s log in to any database, with a peer line in pg_hba.conf or its ~/.pgpass; "+
		"postgres.user and postgres.database in the policy name a login. Or use --when-busy proceed.", c.Owner.Name)
	return v
}

// seenWithoutLogin names the work that files and processes show, which --when-busy proceed would ruin.
func seenWithoutLogin(c *cluster.Cluster) (findings finding.List) {
	for _, work := range slices.Concat(waitedFor(c), c.Activity.SlowArchiver) {
		findings.Warn(work.ID, c.Name, "", "even without a login it can be seen that %s", work.What)
	}
	return findings
}

// SameServer judges whether the server that runs now, or nil, is still the one that a stop was planned for.
// A stop that was planned for none is for a unit which keeps trying a start of pghuge's.
func SameServer(planned, now *cluster.Server) Verdict {
	switch {
	case planned == nil || !planned.Ready():
		return Pass()
	case now != nil && now.PID != planned.PID:
		return Say(Gone, "someone else has restarted it since the plan was made, so pghuge does not")
	case now == nil || !now.Ready():
		v := Say(Gone, "someone else has stopped it since the plan was made, so it stays stopped")
		v.Fix = "Start it when it is to run."
		return v
	}
	return Pass()
}

func workInProgress(c Candidate) answer {
	a := answer{unchecked: c.Activity.Unchecked}
	limit := fmt.Sprintf("After %s (restart.timeout) the restart is left pending.", c.Options.Policy.Timeout)
	for _, work := range c.Activity.SlowArchiver {
		a.findings.Warn(work.ID, c.Name, limit, "the restart waits for one file, while clients are served: %s", work.What)
	}
	for _, work := range Hindrances(c.Cluster, cluster.ProcessesOnly) {
		if c.Options.ProceedsWhenBusy() {
			a.findings.Warn(work.ID, c.Name, "", "the restart does not wait, as asked: %s", work.What)
			continue
		}
		a.busy = append(a.busy, work.What)
		a.findings.Warn(work.ID, c.Name, limit+" --when-busy proceed does not wait.", "the restart waits: %s", work.What)
	}
	if ageless := workOf(c.Cluster, finding.WorkUnknown); len(ageless) > 0 && !c.Options.ProceedsWhenBusy() {
		a.findings.Warn(finding.WorkUnknown, c.Name, limit, "the restart waits for %s to end: %s",
			plural.Of(len(ageless), "transaction"), ageless[0].What)
	}
	a.findings = append(a.findings, Cut(c.Cluster, "the restart would end")...)
	return a
}
