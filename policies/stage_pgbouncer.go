package policies

import (
	"cmp"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold/pooler"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/gate"
)

// Pooled is what a planned restart does for the clients of this host's PgBouncers.
type Pooled struct {
	// Held is what would be paused now. The restart looks again.
	Held []pgbouncer.Pause
	// HeldClients will wait in PgBouncer. CutClients are in session mode, and lose their connections.
	HeldClients, CutClients []pgbouncer.Group
}

func (clients *Clients) planPauses(f Facts, policy config.Policy, c *ClusterGoal) (findings finding.List) {
	if policy.NoHold {
		return nil
	}
	poolers := f.Poolers[c.DataDir]
	clients.Drain = cmp.Or(policy.Drain, config.DefaultDrain)
	clients.Pooled = Pooled{Held: poolers.Pauses, HeldClients: poolers.Held, CutClients: poolers.Cut}
	for _, err := range poolers.Unreachable {
		findings = append(findings, pooler.NotHeld(c.Name, err))
	}
	if len(poolers.Cut) > 0 {
		findings.Warn(finding.ClientsCut, c.Name, "See that they connect again, or use pool_mode = transaction.",
			"PgBouncer cannot hold a client in session mode, so these will be cut off: %s", pgbouncer.Describe(poolers.Cut))
	}
	for _, pause := range poolers.Refilled {
		findings.Warn(finding.ClientsNotHeld, c.Name, "Set min_pool_size in [pgbouncer] instead, or give this server a PgBouncer of its own.",
			"the min_pool_size of %s makes logins fail during the pause: a client that was idle gets an error "+
				"if its next statement comes just after the resume, before its pool has logged in again", pause)
	}
	return findings
}

// fitsPgBouncer declines a restart for which PgBouncer would not let its clients wait.
func fitsPgBouncer(f Facts, policy config.Policy, c *ClusterGoal) gate.Verdict {
	if limit := f.Poolers[c.DataDir].Limit; limit.TooShort() && !policy.NoHold {
		return gate.Declined(pooler.WouldTimeOut(limit),
			"Raise it for the restart, or move it to [pgbouncer], where pghuge raises it by itself.")
	}
	return gate.Pass()
}
