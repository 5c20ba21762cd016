package policies

import (
	"cmp"
	"fmt"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/config"
)

// Clients is what a planned restart does for a server's clients.
type Clients struct {
	actions.Clients
	Pooled
	NewConnections
	// Direct is who is connected now, other than through a local PgBouncer.
	Direct []Direct
	// Cache is the most that is read back.
	Cache size.Bytes
}

// Direct is the sessions of one client.
type Direct struct {
	plan.Sessions
	// Held says that its next connection waits for the new server. Otherwise it is refused.
	Held bool
}

func (clients *Clients) planSessions(policy config.Policy, c *ClusterGoal) {
	clients.DrainSessions = cmp.Or(policy.Drain, config.DefaultDrain)
	var each []plan.Sessions
	for _, client := range c.Activity.Direct {
		each = append(each, plan.Sessions{ApplicationName: client.Application, Address: client.Address, Count: 1})
	}
	for _, sum := range plan.Tally(each) {
		clients.Direct = append(clients.Direct, Direct{sum, clients.HoldConnections && sum.Address != cluster.UnixSocket})
	}
}

// planClients says how the restart of a running server spares its clients, and what stands in the way of that.
func planClients(f Facts, r Request, c *ClusterGoal) (clients *Clients, findings finding.List) {
	policy := r.Options.Policy
	clients = &Clients{Clients: actions.Clients{Before: policy.Before, After: policy.After}}
	for _, err := range f.System.CommandErrs {
		findings.Block(finding.CommandFailed, "", "Correct that, or remove it from the policy.", "%v", err)
	}
	findings = append(findings, clients.planPauses(f, policy, c)...)
	findings = append(findings, clients.planConnections(f, policy, c)...)
	clients.planSessions(policy, c)

	cold := func(why, fix string) {
		findings.Note(finding.NotRewarmed, c.Name, fix, "its cache will not be re-warmed: %s", why)
	}
	switch cache := c.Activity.Cache; {
	case policy.NoPrewarm || !c.Server.Ready():
	case cache.Autoprewarm:
		findings.Note(finding.NotRewarmed, c.Name, "", "its cache is left to autoprewarm, which is on")
	case c.Activity.NoLogin != nil || !cache.Superuser:
		cold("that takes a superuser's login",
			fmt.Sprintf("Let %s log in locally as one. Or: %s", c.Owner.Name, cluster.UseAutoprewarm))
	case !cache.Contrib:
		cold("the libraries pg_buffercache and pg_prewarm are not on this host",
			"Install PostgreSQL's contrib package. No extension need be created.")
	default:
		clients.Prewarm = true
		clients.Cache = min(c.Need.Buffers, cmp.Or(c.Server.Segment.Length, c.Need.Buffers))
	}
	return clients, findings
}
