package policies

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
)

// restart is a server that a run starts.
type restart struct {
	*cluster
	// stop is false for one that an earlier run has stopped already.
	stop  bool
	offer postgres.Offer
	// clients is nil for a server that has none.
	clients *Clients
}

// wouldReturn reports whether a server that leaves goes back to try, and cannot be held stopped while the pool shrinks.
func (r restart) wouldReturn() bool {
	return r.leaves && r.Mode == pgconf.Try && !r.Abilities().StopAndStart
}

// restarts is in the order in which they happen.
type restarts []restart

func (rs restarts) stops(c *cluster) bool {
	return slices.ContainsFunc(rs, func(r restart) bool { return r.cluster == c && r.stop })
}

// owed reports whether the cluster still needs a restart after these.
func (rs restarts) owed(c *cluster) bool { return c.needsRestart() && !rs.stops(c) }

// chooseRestarts picks, of the servers that need a restart, those that may have it now, and says why of the others.
// Servers that an earlier run left stopped come first, so that only one is ever down.
func chooseRestarts(f Facts, g goal) (chosen restarts, gates map[*cluster]*Gate, findings finding.List) {
	var starts restarts
	gates = map[*cluster]*Gate{}
	for _, c := range standbysFirst(g.clusters) {
		why, fix := forbidden(f, g, c)
		if c.needsRestart() {
			offer, a := postgres.Offer{Declined: why, Fix: fix}, answer{}
			if why == "" {
				offer, a = askForRestart(f, g, c, chosen)
			}
			if closed := outsideWindow(f, g); closed != "" && offer.Declined == "" {
				offer, a = postgres.Offer{Declined: closed}, answer{}
			}
			if findings, gates[c] = append(findings, a.findings...), a.looked; offer.Declined == "" {
				chosen = append(chosen, restart{c, true, offer, a.clients})
				continue
			}
			if c.leaves && c.supervised() && offer.Fix != "" {
				offer.Fix += " Then roll back again, which gives the pages back."
			}
			findings.Warn(finding.RestartOwed, c.Name, cmp.Or(offer.Fix, g.again),
				"a restart is still owed: %s", offer.Declined)
		}
		if c.needsRestart() || c.target && !g.request.Unattended {
			findings = append(findings, startFaults(c, Warning)...)
		}
		if mayStart(g, c) {
			// A launcher that keeps retrying would take the pages as soon as the server is back on try.
			starts = append(starts, restart{cluster: c, stop: c.Abilities().Retrying && !c.target && why == ""})
			if c.Server == nil {
				findings.Warn(finding.LeftStopped, c.Name, "",
					"a run that broke off left it stopped, so this one starts it")
			}
		}
	}
	return append(starts, chosen...), gates, findings
}

// standbysFirst puts each server before the one that it follows. Its limits may then rise
// before those of its primary do, and a Patroni leader hands over to a replica that is done.
func standbysFirst(clusters []*cluster) []*cluster {
	rank := func(c *cluster) int {
		if !c.Replication.Standby {
			return 2
		}
		return min(len(c.Impact.Standbys), 1)
	}
	return slices.SortedStableFunc(slices.Values(clusters), func(a, b *cluster) int { return rank(a) - rank(b) })
}

// mayStart reports whether the run starts a server that an earlier one stopped.
func mayStart(g goal, c *cluster) bool {
	// A start hook that waited for its own unit would hold up the start that it is part of.
	return c.stopped != nil && !g.request.Unattended && c.Abilities().Start &&
		(c.Selected || c.Server == nil || c.Server.Ready())
}

// forbidden says why the operator, or the moment, allows no restart of a cluster, and is "" if they do.
func forbidden(f Facts, g goal, c *cluster) (why, fix string) {
	r := g.request
	entry, _ := r.Options.Policy.entry(f.Found, c.Cluster)
	_, named := r.Options.Flags.Selects(f.Found, c.Cluster)
	unmatched := r.Options.Policy.unmatched(f.Found)
	lost := slices.IndexFunc(unmatched, func(e ClusterPolicy) bool { return e.Skip })
	switch {
	case r.Unattended:
		return "`pghuge boot` restarts nothing", ""
	case r.NoRestart:
		return "--no-restart was given", ""
	case r.Options.Policy.NeverRestart:
		return `restart.mode is "never"`, ""
	case r.Only != nil && !slices.Contains(r.Only, c.DataDir):
		return "it was not approved for this window", ""
	case f.Postponed[c.DataDir] != "":
		return f.Postponed[c.DataDir], ""
	case entry.Skip:
		return "its policy entry says skip = true", "Restart it yourself, or remove that."
	case lost >= 0 && !named:
		return fmt.Sprintf("the policy skips %q, which matches no cluster and may mean this one",
				unmatched[lost].label()),
			"Correct or remove that [[cluster]] entry, or name this cluster with --cluster."
	case f.System.TooEarly[c.Unit]:
		return "the system is too early in its boot for a restart to finish", ""
	case c.leaves && c.Mode == pgconf.Try && c.Abilities().WritesSettings && !r.Options.Policy.EditConfig:
		return "on try it would take the pages again, and postgres.edit_config is false",
			"Set huge_pages to off in your template, have that reloaded, and roll back again."
	}
	return "", ""
}

// askForRestart asks the launcher and then the gate.
func askForRestart(f Facts, g goal, c *cluster, earlier restarts) (postgres.Offer, answer) {
	options := g.request.Options
	offer := c.Offer(postgres.Permit{
		Leader:      postgres.Bounce(cmp.Or(options.Flags.PatroniLeader, options.Policy.PatroniLeader)),
		PauseRepmgr: options.Flags.Repmgr == "pause" || options.Flags.Repmgr == "" && options.Policy.PauseRepmgr,
	})
	if offer.Declined != "" {
		return offer, answer{findings: offer.Findings}
	}
	a := gate(candidate{c, options, g.clusters, earlier})
	if offer.Wait != "" {
		a.busy = append(a.busy, offer.Wait)
	}
	clients, findings := planClients(f, g.request, c)
	a.clients, a.findings = clients, slices.Concat(a.findings, offer.Findings, findings)
	// The undo of a failure neither waits nor gives up: it leaves this restart owed, and puts the rest back.
	if blockers := a.findings.Of(Blocker); g.urgent && len(blockers) > 0 {
		return postgres.Offer{Declined: blockers[0].Message, Fix: blockers[0].Fix}, answer{}
	} else if g.urgent && len(a.busy) > 0 {
		return postgres.Offer{Declined: a.busy[0]}, answer{}
	}
	return offer, a
}
