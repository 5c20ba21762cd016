package policies

import (
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// Health is the state of a host, numbered as monitoring plugins exit.
type Health int

// The states.
const (
	healthy Health = iota
	warned
	critical
	Unknown
)

func (h Health) String() string { return [...]string{"ok", "warning", "critical", "unknown"}[h] }

// Event is a moment at which a server has to get its pages.
type Event string

// The events.
const (
	NextStart Event = "start"
	Recovery  Event = "recovery"
	NextBoot  Event = "boot"
)

var failureAt = map[Event]ID{
	NextStart: finding.StartWouldFail, Recovery: finding.RecoveryWouldFail, NextBoot: finding.BootWouldFail,
}

// Checkup is the result of Check. It has no steps, and its blockers are what is critical.
type Checkup struct {
	Decision
	Health Health
}

// Fails reports whether a cluster would stay down after an event.
func (c Checkup) Fails(cluster ClusterPlan, event Event) bool {
	return slices.ContainsFunc(c.Blockers(), func(f Finding) bool {
		return f.Cluster == cluster.Name && f.ID == failureAt[event]
	})
}

// Check judges the host as it stands: what is on huge pages now, what is owed, and whether
// the next start, a crash recovery and the next boot would work if nobody did anything.
func Check(f Facts, o Options, s Safeguards) Checkup {
	f.Safeguards = s
	g, judged := standingGoal(f, o)
	pools, fix := sizePools(f, g, nil), newRemedy(f, o)
	findings := append(leftOut(f, o.Policy), keptForUnseen(g.unseen)...)
	for _, c := range judged {
		findings = slices.Concat(findings, checkUse(f, o.Policy, c), checkSettings(f, c),
			checkRecovery(f, o.Policy, c, fix))
	}
	for _, p := range pools {
		// A pool that an apply left for the next boot waits for it until something else grows it.
		p.Deferred = f.State.DeferredIn != "" && f.State.DeferredIn == f.Kernel.BootID && p.inUse && p.Target > p.Pages()
		findings = slices.Concat(findings, checkStarts(f, judged, p, fix), checkBoot(f, g, judged, pools, p, fix),
			checkWaste(f, g, p))
	}
	findings = withStarts(judged, slices.Concat(findings, checkCgroups(f, g.clusters, judged), checkDebts(f)))
	findings = append(findings, checkScheduled(f, o, judged)...)
	if f.RunInProgress {
		findings = whileRunning(findings)
	}

	result := Checkup{Decision: outcome(f, g, pools, nil, findings)}
	for i, c := range g.clusters {
		result.Clusters[i].Down = whyDown(c, findings)
	}
	showDue(f, f.State.Scheduled, &result.Decision)
	switch {
	case result.Blocked():
		result.Health = critical
	case slices.ContainsFunc(findings, Finding.Unmeasured):
		result.Health = Unknown
	case len(findings.Of(Warning)) > 0:
		result.Health = warned
	}
	return result
}

// Status is what an apply would size, without its steps, beside what Check says is owed and would fail.
// It reports whether an apply has anything to do.
func Status(f Facts, o Options) (d Decision, work bool) {
	d, standing := Decide(f, Request{Options: o}), Check(f, o, f.Safeguards)
	work = d.Blocked() || len(d.Steps) > 0
	d.Steps, d.RestartPending, d.RebootRequired = nil, standing.RestartPending, standing.RebootRequired
	closed := map[string]bool{}
	for i, c := range standing.Clusters {
		own := &d.Clusters[i]
		own.RestartPending, own.Down, own.Gate, own.Clients = c.RestartPending, c.Down, nil, nil
		own.Window, own.Due = c.Window, c.Due
		closed[c.Name] = c.Closed
	}
	// That we may not measure a cluster is nothing against it.
	described := finding.List(d.Findings).Where(func(f Finding) bool {
		return f.Describes() && (!f.Unmeasured() || !closed[f.Cluster])
	})
	d.Findings = append(described, finding.List(standing.Findings).Where(func(f Finding) bool {
		return f.Severity == Blocker && !closed[f.Cluster] ||
			slices.Contains([]ID{finding.ClusterDown, finding.LeftStopped, finding.RestartOwed, finding.RunInProgress,
				finding.LastResort, finding.RestartHeld}, f.ID)
	})...).Sorted()
	return d, work
}

// standingGoal is what past runs and the settings on disk have set as the goal.
// judged is the selected clusters that run or are expected to.
func standingGoal(f Facts, o Options) (g goal, judged []*cluster) {
	g = goal{policy: o.Policy, found: f.State.Pools, request: Request{Options: o}, unseen: f.unseen(Request{Unattended: true})}
	for _, observed := range f.Clusters {
		c := newCluster(f, f.State, observed)
		g.clusters = append(g.clusters, c)
		selected, named := o.Flags.Selects(f.Found, observed)
		c.count(f, o.Policy, named) // checkSettings has more to say of a failed measurement
		if c.Selected = selected; !selected || !named && !c.known && !c.live() && c.stopped == nil {
			continue
		}
		judged = append(judged, c)
		entry, _ := o.Policy.entry(f.Found, observed)
		setUp := c.known && !c.degraded && (c.Size == c.past.PageSize || c.Server != nil && c.Server.Huge)
		c.enters = (c.Mode == pgconf.On || c.Mode == pgconf.Try && setUp) &&
			!entry.Skip && c.ConfigErr == nil && !c.awaitsBoot(f.Kernel.BootID)
		if s := scheduledFor(f.State.Scheduled, c.DataDir); s != nil && !s.Rollback && !c.known {
			c.enters = true // nothing could be done ahead of its restart
		}
		c.leaves = c.stillLeaving(f.State)
	}
	return g, judged
}

// whileRunning replaces what seems wrong with a host that a run is half way through changing.
func whileRunning(findings finding.List) finding.List {
	notes, severity := findings.Of(Info), Info
	if len(notes) < len(findings) {
		severity = Warning
	}
	notes.Add(severity, finding.RunInProgress, "", "Check again when it has ended.",
		"a run of pghuge is in progress, so the host is not judged")
	return notes
}

// whyDown says why a stopped cluster cannot be taken to be well, or is "".
func whyDown(c *cluster, findings finding.List) string {
	if c.MayRun {
		return "cannot see whether it runs"
	}
	for _, f := range findings.Sorted() {
		if c.Server == nil && f.Cluster == c.Name &&
			slices.Contains([]ID{finding.StartWouldFail, finding.ClusterDown, finding.LeftStopped}, f.ID) {
			return f.Message
		}
	}
	return ""
}

// checkUse warns of a cluster that is down, or not on the pages that it should be on.
func checkUse(f Facts, policy Policy, c *cluster) (findings finding.List) {
	entry, _ := policy.entry(f.Found, c.Cluster)
	switch {
	case c.Server != nil || c.MayRun:
	case c.stopped != nil:
		findings.Warn(finding.LeftStopped, c.Name, "`pghuge apply` or `pghuge rollback` starts it.",
			"a run of pghuge stopped it and has not started it again")
	case c.known && !entry.Skip && (c.running || c.Service.Active == "failed"):
		findings.Warn(finding.ClusterDown, c.Name,
			"Start it. If it is stopped on purpose, `pghuge apply` takes note of that.",
			"it is not running")
	}
	switch {
	case c.leaves:
		findings.Warn(finding.RestartOwed, c.Name, "Run `pghuge rollback` when it may restart.",
			"a restart is still owed: it keeps the pages that a rollback has taken from it")
	case entry.Skip || c.ConfigErr != nil:
	case c.awaitsBoot(f.Kernel.BootID):
		findings.Warn(finding.RebootRequired, c.Name, "Reboot when it suits you.",
			"a reboot is still owed: it brings its %s", c.Size.Count(c.Pages))
	case c.Mode == pgconf.Off:
		setting, _ := c.Config.Lookup("huge_pages")
		findings.Warn(finding.TurnedOff, c.Name,
			"`pghuge apply` turns it on; skip = true in the cluster's policy entry accepts it.",
			"huge_pages is off in %s", c.Where(setting))
	case c.needsRestart():
		findings.Warn(finding.RestartOwed, c.Name, "Run `pghuge apply` when it may restart.",
			"a restart is still owed: it does not run on %s pages yet", c.Size)
		fallthrough
	default:
		findings = append(findings, c.fallback(f)...)
		if c.offItsPages() && len(f.Kernel.Pools) == 0 {
			findings.Warn(finding.NoHugePages, "", "Boot a kernel with CONFIG_HUGETLBFS.",
				"the kernel offers no huge pages")
		}
	}
	return findings
}

// checkWaste warns of pages that are kept from everything else and serve nobody.
func checkWaste(f Facts, g goal, p *pool) finding.List {
	idle := p.Pages() - p.after
	if !p.Managed {
		idle = p.Available()
		for _, c := range g.clusters {
			if c.Mode == pgconf.On || c.Server == nil {
				idle -= max(c.needs(p.Size)-c.Server.Holds(p.Size), 0)
			}
		}
		if others := g.policy.OtherUsers; others != nil {
			idle -= max(p.Size.Cover(*others)-f.othersHold(p.Pool), 0)
		}
	}
	return idlePages(p, min(idle, p.Available()))
}
