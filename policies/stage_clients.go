package policies

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

const defaultDrain = 5 * time.Second

// Clients is what a planned restart does for a server's clients.
type Clients struct {
	actions.Clients
	// Held is what would be paused now. The restart looks again.
	Held []pgbouncer.Pause
	// Cache is the most that is read back.
	Cache size.Bytes
}

// planClients says how the restart of a running server spares its clients, and what stands in the way of that.
func planClients(f Facts, r Request, c *cluster) (clients *Clients, findings finding.List) {
	if r.Bare {
		return nil, nil
	}
	policy := r.Options.Policy
	clients = &Clients{Clients: actions.Clients{Before: policy.Before, After: policy.After}}
	for _, err := range f.System.CommandErrs {
		findings.Block(finding.CommandFailed, "", "Correct that, or remove it from the policy.", "%v", err)
	}
	if poolers := f.Poolers[c.DataDir]; !policy.NoHold {
		clients.Drain, clients.Held = cmp.Or(policy.Drain, defaultDrain), poolers.Pauses
		for _, err := range poolers.Unreachable {
			findings = append(findings, actions.NotHeld(c.Name, err))
		}
	}

	cold := func(why, fix string) {
		findings.Note(finding.NotRewarmed, c.Name, fix, "its cache will not be re-warmed: %s", why)
	}
	switch cache := c.Impact.Cache; {
	case policy.NoPrewarm || !c.Server.Ready():
	case cache.Autoprewarm:
		findings.Note(finding.NotRewarmed, c.Name, "", "its cache is left to autoprewarm, which is on")
	case c.Impact.NoLogin != nil || !cache.Superuser:
		cold("that takes a superuser's login",
			fmt.Sprintf("Let %s log in locally as one. Or: %s", c.Owner.Name, postgres.UseAutoprewarm))
	case !cache.Contrib:
		cold("the libraries pg_buffercache and pg_prewarm are not on this host",
			"Install PostgreSQL's contrib package. No extension need be created.")
	default:
		clients.Prewarm, clients.Cache = true, min(c.Need.Buffers, cmp.Or(c.Server.Segment.Length, c.Need.Buffers))
	}
	return clients, findings
}

// checkDebts finds the clients that a run has held, and that neither it nor its watchdog has released.
func checkDebts(f Facts) (findings finding.List) {
	const fix = "`pghuge apply` or `pghuge rollback` does that first, even if it has nothing else to do."
	for _, debt := range f.Debts {
		for _, pause := range debt.Pauses {
			findings.Block(finding.ClientsPaused, debt.Instance.Name, fix, "a run has paused %s, and not resumed", pause)
		}
		if debt.Repmgr != nil && !debt.Repmgr.Paused {
			findings.Block(finding.FailoverPaused, debt.Instance.Name, fix, "a run has paused repmgrd, and not unpaused it")
		}
		if debt.After != nil {
			findings.Block(finding.ClientsPaused, debt.Instance.Name, fix, "a run that broke off has not run restart.after")
		}
	}
	return findings
}
