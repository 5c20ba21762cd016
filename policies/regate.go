package policies

import (
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/policies/gate"
)

// Regate runs the gate and asks the launcher again, on the facts of the moment before a step stops its server.
func Regate(planned, now Facts, r Request, step *actions.Service) gate.Verdict {
	g, _ := standingGoal(now, r.Options)
	g.request = r
	i := slices.IndexFunc(g.clusters, func(c *ClusterGoal) bool { return c.DataDir == step.Instance.DataDir })
	if i < 0 {
		return gate.Say(gate.Unknown, "its data directory cannot be found")
	}
	c := g.clusters[i]
	if c.Server == nil || !c.Server.Ready() {
		return gate.Pass() // gate.SameServer judges that
	}
	then := planned.Cluster(c.DataDir)
	report, _ := askGate(now, g, c, nil)
	report.Add(driftSince(now, then, c, step.Verb))
	switch {
	case report.Answer == gate.Decline && report.Looked == nil:
		return gate.Say(gate.Wait, "%s", report.Why) // the launcher allowed it a moment ago, and may again
	case !report.Passes():
		return report.Verdict
	case then != nil && len(c.StartCheck.Unchecked) > len(then.StartCheck.Unchecked):
		return gate.Say(gate.Unknown, "pghuge can no longer check all of: %s", strings.Join(c.StartCheck.Unchecked, ", "))
	}
	return asShown(then, c.Cluster)
}

// driftSince finds a need or a pool that has changed since the plan, so that the server might not get its pages.
func driftSince(now Facts, then *cluster.Cluster, c *ClusterGoal, verb actions.Verb) (findings finding.List) {
	need, room, onDemand := c.roomAtRestart(now)
	if !c.Recorded {
		room += onDemand // the plan has warned of that
	}
	switch {
	case c.Need.Err != nil || c.Mode == pgconf.Off && verb == actions.Restart:
	case then != nil && need > c.ConfiguredSize.Cover(then.Need.Bytes):
		findings.Block(finding.Drift, c.Name, "Run it again.",
			"its settings have changed since the plan was made, and it now needs %s", c.ConfiguredSize.Count(need))
	case verb == actions.Restart && c.Mode == pgconf.On && need > room:
		findings.Block(finding.Drift, c.Name, "Run it again.",
			"the pool has changed since the plan was made: it needs %s and could get %d", c.ConfiguredSize.Count(need),
			max(room, 0))
	}
	return findings
}
