package policies

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/shell"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/gate"
	"github.com/pghuge/pghuge/policies/state"
)

// restart is a server that a run starts.
type restart struct {
	*ClusterGoal
	// stop is false for one that an earlier run has stopped already.
	stop  bool
	offer cluster.RestartOption
	// clients is nil for a server that has none.
	clients *Clients
}

// wouldReturn reports whether a server that leaves goes back to try, and cannot be held stopped while the pool shrinks.
func (r restart) wouldReturn() bool {
	return r.Leaves && r.Mode == pgconf.Try && !launchers.Abilities(r.Cluster).StopAndStart
}

// restarts is in the order in which they happen.
type restarts []restart

func (rs restarts) stops(c *ClusterGoal) bool {
	return slices.ContainsFunc(rs, func(r restart) bool { return r.ClusterGoal == c && r.stop })
}

// leavePending reports whether the cluster still needs a restart after these.
func (rs restarts) leavePending(c *ClusterGoal) bool { return c.needsRestart() && !rs.stops(c) }

// timing says what a restart does when this is not the moment for it.
type timing int

const (
	// whenSafe keeps to the window and waits for work in progress. A blocker of the gate refuses the run.
	whenSafe timing = iota
	// nowOrNever knows no window and waits for nothing. What the gate does not pass is left pending, and the run goes on.
	nowOrNever
)

// choice is the restarts of a run, and what there is to say of those that it leaves pending.
type choice struct {
	restarts restarts
	looked   map[*ClusterGoal]*gate.Looked
	// whyPending is by data directory.
	whyPending map[string]string
	findings   finding.List
}

// chooseRestarts picks, of the servers that need a restart, those that may have it now, and says why of the others.
// Servers that an earlier run left stopped come first, so that only one is ever down.
func chooseRestarts(f Facts, g goal) choice {
	chosen := choice{looked: map[*ClusterGoal]*gate.Looked{}, whyPending: map[string]string{}}
	var starts restarts
	for _, c := range standbysFirst(g.clusters) {
		if c.needsRestart() {
			report, clients := considerRestart(f, g, c, chosen.restarts)
			chosen.findings = append(chosen.findings, report.Findings...)
			chosen.looked[c] = report.Looked
			if report.Answer != gate.Decline {
				// The step waits out a Wait, and the blockers of a Refuse keep the whole plan from running.
				chosen.restarts = append(chosen.restarts, restart{ClusterGoal: c, stop: true, offer: report.Offer, clients: clients})
				continue
			}
			chosen.leavePending(g, c, report.Verdict)
		}
		if c.needsRestart() || c.target && !g.request.Scope.KeepServices {
			chosen.findings = append(chosen.findings, gate.StartFaults(c.Cluster, c.target, finding.Warning)...)
		}
		if mayStart(g, c) {
			// A launcher that keeps retrying would take the pages as soon as the server is back on try.
			stop := launchers.Abilities(c.Cluster).Retrying && !c.target && permit(f, g, c).Passes()
			starts = append(starts, restart{ClusterGoal: c, stop: stop})
			if c.Server == nil {
				chosen.findings.Warn(finding.LeftStopped, c.Name, "",
					"a run that broke off left it stopped, so this one starts it")
			}
		}
	}
	chosen.restarts = append(starts, chosen.restarts...)
	return chosen
}

func (ch *choice) leavePending(g goal, c *ClusterGoal, v gate.Verdict) {
	if c.Leaves && c.supervised() && v.Fix != "" {
		v.Fix += " Then roll back again, which gives the pages back."
	}
	ch.whyPending[c.DataDir] = v.Why
	ch.findings.Warn(finding.RestartOwed, c.Name, cmp.Or(v.Fix, g.again), "a restart is pending: %s", v.Why)
}

// considerRestart asks the operator's options, the gate, and then the clock.
func considerRestart(f Facts, g goal, c *ClusterGoal, earlier restarts) (gate.Report, *Clients) {
	if permitted := permit(f, g, c); !permitted.Passes() {
		return notPermitted(g, c, permitted), nil
	}
	report, clients := askGate(f, g, c, earlier)
	if report.Answer == gate.Decline {
		return report, nil
	}
	instead := inWindow(f, g, c)
	if g.timing == nowOrNever {
		instead = withoutWaiting(report)
	}
	if !instead.Passes() {
		return gate.Report{Verdict: instead}, nil
	}
	return report, clients
}

// notPermitted still tells what the restart will activate once it happens, and what would then hold it back.
func notPermitted(g goal, c *ClusterGoal, why gate.Verdict) gate.Report {
	accepted, findings := gate.Acceptance(candidate(g, c, nil))
	if why.Fix == "" {
		why.Fix = accepted.Fix
	}
	return gate.Report{Verdict: why, Findings: append(gate.ListChanges(c.Cluster), findings...)}
}

// withoutWaiting declines what the gate would refuse or wait for.
func withoutWaiting(report gate.Report) gate.Verdict {
	switch {
	case report.Passes():
		return report.Verdict
	case report.Answer == gate.Refuse:
		return gate.Declined(report.Why, report.Blockers[0].Fix)
	case len(report.Busy) > 0:
		return gate.Declined(report.Busy[0], "")
	}
	return gate.Declined(report.Why, report.Fix)
}

// standbysFirst puts each server before the one that it follows. Its limits may then rise
// before those of its primary do, and a Patroni leader hands over to a replica that is done.
func standbysFirst(clusters []*ClusterGoal) []*ClusterGoal {
	rank := func(c *ClusterGoal) int {
		if !c.Replication.Standby {
			return 2
		}
		return min(len(c.Activity.Standbys), 1)
	}
	return slices.SortedStableFunc(slices.Values(clusters), func(a, b *ClusterGoal) int { return rank(a) - rank(b) })
}

// mayStart reports whether the run starts a server that an earlier one stopped.
func mayStart(g goal, c *ClusterGoal) bool {
	busyAndUnselected := !c.Selected && c.Server != nil && !c.Server.Ready()
	canStart := !g.request.Scope.KeepServices && launchers.Abilities(c.Cluster).Start
	// A start hook that waited for its own unit would hold up the start that it is part of.
	return c.LeftStopped != nil && canStart &&
		!busyAndUnselected
}

// permit declines a restart that the operator, or the moment, does not allow.
func permit(f Facts, g goal, c *ClusterGoal) gate.Verdict {
	r := g.request
	entry, _ := r.Options.Policy.Entry(f.Found, c.Cluster)
	_, named := r.Options.Flags.Selects(f.Found, c.Cluster)
	unmatched := r.Options.Policy.Unmatched(f.Found)
	lost := slices.IndexFunc(unmatched, func(e config.ClusterPolicy) bool { return e.Skip })
	wouldReturn := c.Leaves && c.Mode == pgconf.Try && launchers.Abilities(c.Cluster).WritesSettings
	switch {
	case r.Scope.KeepServices:
		return gate.Declined("`pghuge boot` restarts nothing", "")
	case r.NoRestart:
		return gate.Declined("--no-restart was given", "")
	case r.Options.Policy.NeverRestart:
		return gate.Declined(`restart.mode is "never"`, "")
	case !r.Scope.covers(c.DataDir):
		return gate.Declined("it was not approved for this window", "")
	case f.Postponed[c.DataDir] != "":
		return gate.Declined(f.Postponed[c.DataDir], "")
	case entry.Skip:
		return gate.Declined("its policy entry says skip = true", "Restart it yourself, or remove that.")
	case lost >= 0 && !named:
		return gate.Declined(fmt.Sprintf("the policy skips %q, which matches no cluster and may mean this one",
			unmatched[lost].Label()),
			"Correct or remove that [[cluster]] entry, or name this cluster with --cluster.")
	case f.System.TooEarly[c.Unit]:
		return gate.Declined("the system is too early in its boot for a restart to finish", "")
	case wouldReturn && !r.Options.Policy.EditConfig:
		return gate.Declined("on try it would take the pages again, and postgres.edit_config is false",
			"Set huge_pages to off in your template, have that reloaded, and roll back again.")
	}
	return gate.Pass()
}

func candidate(g goal, c *ClusterGoal, earlier restarts) gate.Candidate {
	asked := state.Scheduled{Options: g.request.Options, Rollback: g.rollback, All: g.all, Restart: g.request.Restart}
	asked.Options.Flags.Accept = nil // the gate adds those that it needs
	candidate := gate.Candidate{Cluster: c.Cluster, Options: g.request.Options, SetUp: c.target, Command: scheduledCommand(asked)}
	if window := g.request.Options.Flags.Window; window != "" {
		candidate.Command += " --window " + shell.Word(string(window))
	}
	for _, other := range g.clusters {
		candidate.All = append(candidate.All, other.Cluster)
		if earlier.stops(other) {
			candidate.Earlier = append(candidate.Earlier, other.Cluster)
		}
	}
	return candidate
}

// askGate puts a restart to the gate, together with what it would do for the server's clients.
func askGate(f Facts, g goal, c *ClusterGoal, earlier restarts) (gate.Report, *Clients) {
	report := gate.Ask(candidate(g, c, earlier))
	if report.Answer == gate.Decline {
		return report, nil
	}
	if fits := fitsPgBouncer(f, g.request.Options.Policy, c); !fits.Passes() && report.Answer != gate.Refuse {
		report.Verdict = fits
		return report, nil
	}
	clients, findings := planClients(f, g.request, c)
	report.Add(findings)
	return report, clients
}
