// Package check judges a host as it stands: whether its servers are on their pages, and whether the next start,
// a crash recovery and the next boot would work. It asks package policies what an apply or a start hook would do.
package check

import (
	"cmp"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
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

var failureAt = map[Event]finding.ID{
	NextStart: finding.StartWouldFail, Recovery: finding.RecoveryWouldFail, NextBoot: finding.BootWouldFail,
}

// Result is what Run finds. It has no steps, and its blockers are what is critical.
type Result struct {
	policies.Decision
	Health Health
}

// Fails reports whether a cluster would stay down after an event.
func (c Result) Fails(cluster policies.ClusterPlan, event Event) bool {
	return slices.ContainsFunc(c.Blockers(), func(f finding.Finding) bool {
		return f.Cluster == cluster.Name && f.ID == failureAt[event]
	})
}

// Run judges the host as it stands: what is on huge pages now, what is pending, and whether
// the next start, a crash recovery and the next boot would work if nobody did anything.
func Run(f policies.Facts, o config.Options) Result {
	standing := policies.Stand(f, o)
	fix := newRemedy(f, o)
	findings := standing.Findings
	for _, c := range standing.Judged {
		findings = slices.Concat(findings, checkUse(f, o.Policy, c), checkSettings(f, c), checkRecovery(f, o.Policy, c, fix),
			checkOffer(o, c), c.RestartNeeded(f))
	}
	for _, p := range standing.Pools {
		findings = slices.Concat(findings, checkStarts(f, standing.Judged, p, fix), checkBoot(f, o.Policy, standing, p, fix),
			checkWaste(f, o.Policy, standing.Clusters, p))
	}
	findings = slices.Concat(findings, checkCgroups(f, standing.Clusters, standing.Judged), checkOutages(f),
		checkScheduled(f, o, standing.Judged))
	var containers []policies.ContainerNeed
	if !o.Flags.NamesClusters() {
		containers = policies.ContainerNeeds(f)
	}
	for _, c := range containers {
		findings = append(findings, c.Diagnose(f.Kernel)...)
	}
	policies.NameRescue(f, o.Policy, findings)
	if f.RunInProgress {
		findings = whileRunning(findings)
	}

	result := Result{Decision: standing.Outcome(f, findings)}
	result.Containers = containers
	for i, c := range standing.Clusters {
		result.Clusters[i].Down = whyDown(c, findings)
	}
	switch {
	case result.Blocked():
		result.Health = critical
	case slices.ContainsFunc(findings, finding.Finding.Unmeasured):
		result.Health = Unknown
	case len(findings.Of(finding.Warning)) > 0:
		result.Health = warned
	default:
		result.Health = healthy
	}
	return result
}

// Status is what an apply would size, without its steps, beside what Run says is pending and would fail.
// It reports whether an apply has anything to do.
func Status(f policies.Facts, o config.Options) (d policies.Decision, work bool) {
	d = policies.Decide(f, policies.Request{Options: o})
	standing := Run(f, o)
	work = d.Blocked() || len(d.Steps) > 0
	d.Steps = nil
	d.Containers = standing.Containers
	d.RestartPending = standing.RestartPending
	d.RebootRequired = standing.RebootRequired
	closed := map[string]bool{}
	for i, c := range standing.Clusters {
		own := &d.Clusters[i]
		own.RestartPending = c.RestartPending
		own.Down = c.Down
		own.Causes = c.Causes
		own.Gate = nil
		own.Clients = nil
		own.Window = c.Window
		own.Due = c.Due
		closed[c.Name] = c.Closed
	}
	// A user who may not read a cluster cannot measure it, which is no fault of the cluster.
	described := finding.List(d.Findings).Where(func(f finding.Finding) bool {
		return f.Describes() && (!f.Unmeasured() || !closed[f.Cluster])
	})
	d.Findings = append(described, finding.List(standing.Findings).Where(func(f finding.Finding) bool {
		return f.Severity == finding.Blocker && !closed[f.Cluster] ||
			slices.Contains([]finding.ID{finding.ClusterDown, finding.LeftStopped, finding.RestartOwed, finding.RunInProgress,
				finding.LastResort, finding.RestartHeld, finding.RestartNeeded, finding.OnDemand,
				finding.ContainerFallback, finding.ContainerBusError}, f.ID)
	})...).Sorted()
	return d, work
}

// whileRunning replaces what seems wrong with a host that a run is half way through changing.
func whileRunning(findings finding.List) finding.List {
	notes := findings.Of(finding.Info)
	severity := finding.Info
	if len(notes) < len(findings) {
		severity = finding.Warning
	}
	notes.Add(severity, finding.RunInProgress, "", "Check again when it has ended.",
		"a run of pghuge is in progress, so the host is not judged")
	return notes
}

// whyDown says why a stopped cluster cannot be taken to be well, or is "".
func whyDown(c *policies.ClusterGoal, findings finding.List) string {
	if c.MayRun {
		return "cannot see whether it runs"
	}
	for _, f := range findings.Sorted() {
		if c.Server == nil && f.Cluster == c.Name &&
			slices.Contains([]finding.ID{finding.StartWouldFail, finding.ClusterDown, finding.LeftStopped}, f.ID) {
			return f.Message
		}
	}
	return ""
}

// checkUse finds a cluster that is down, or not on the pages that it should be on.
func checkUse(f policies.Facts, policy config.Policy, c *policies.ClusterGoal) (findings finding.List) {
	entry, _ := policy.Entry(f.Found, c.Cluster)
	switch {
	case c.Server != nil || c.MayRun:
	case c.LeftStopped != nil:
		findings.Block(finding.LeftStopped, c.Name, "`pghuge apply --no-restart --managed` starts it.",
			"a run of pghuge stopped it and has not started it again")
	case c.ShouldRun() && !entry.Skip:
		findings.Block(finding.ClusterDown, c.Name,
			c.HowToStart()+" If it is stopped on purpose, `pghuge apply --no-restart --managed` takes note of that.",
			"it is not running")
	}
	switch {
	case c.Reason() == policies.LeaveHugePages:
		findings.Warn(finding.RestartOwed, c.Name, "Run `pghuge rollback` when it may restart.",
			"a restart is pending: it keeps the pages that a rollback has taken from it")
	case c.Reason() == policies.Renew:
		findings.Warn(finding.RestartOwed, c.Name, "", "a restart is pending for %s", cmp.Or(c.Why(), "--force"))
	case entry.Skip || c.ConfigErr != nil:
	case c.AwaitsBoot(f.Kernel.BootID):
		findings.Warn(finding.RebootRequired, c.Name, "Reboot when it suits you.",
			"a reboot is pending: it brings its %s", c.Size.Count(c.Pages))
	case c.Mode == pgconf.Off && !c.IsDegraded():
		setting, _ := c.Config.Lookup("huge_pages")
		findings.Warn(finding.TurnedOff, c.Name,
			"`pghuge apply` turns it on; skip = true in the cluster's policy entry accepts it.",
			"huge_pages is off in %s", c.Where(setting))
	case c.Reason() == policies.EnterHugePages:
		findings.Warn(finding.RestartOwed, c.Name, "Run `pghuge apply` when it may restart.",
			"a restart is pending: it does not run on %s pages yet", c.Size)
		fallthrough
	default:
		findings = append(findings, c.Fallback(f)...)
		if c.OffItsPages() && len(f.Kernel.Pools) == 0 {
			findings.Warn(finding.NoHugePages, "", "Boot a kernel with CONFIG_HUGETLBFS.",
				"the kernel offers no huge pages")
		}
	}
	return findings
}

// checkWaste warns of pages that are kept from everything else and serve nobody.
func checkWaste(f policies.Facts, policy config.Policy, clusters []*policies.ClusterGoal, p *sizing.Pool) finding.List {
	idle := p.Pages() - p.After
	if !p.Managed {
		idle = p.Available()
		for _, c := range clusters {
			if c.Mode == pgconf.On || c.Server == nil {
				idle -= max(c.Needs(p.Size)-c.Server.Holds(p.Size), 0)
			}
		}
		if others := policy.OtherUsers; others != nil {
			idle -= max(p.Size.Cover(*others)-f.OthersHold(p.Pool), 0)
		}
	}
	return policies.IdlePages(p, min(idle, p.Available()))
}
