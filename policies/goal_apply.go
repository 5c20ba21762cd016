package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// Request is what an apply or a restart is asked to do. A saved plan keeps it.
type Request struct {
	Options config.Options `json:"-"`
	// NoRestart leaves restarts pending.
	NoRestart bool `json:"no_restart,omitempty"`
	// AtBoot leaves every pool that has to grow for the next boot, and Short does so for those sizes.
	AtBoot bool            `json:"at_boot,omitempty"`
	Short  []size.PageSize `json:"-"`
	// Forget has the data directories of managed clusters that are gone for good.
	Forget []string `json:"forget,omitempty"`
	// Managed makes it a repair: it takes in no cluster, and takes back no operator's edit.
	Managed bool  `json:"managed,omitempty"`
	Scope   Scope `json:"-"`
	// Restart makes it the request of `pghuge restart`. Servers, once the plan has been made, has the postmasters that
	// it is about, by data directory. One that has come since is left alone.
	Restart state.Occasion              `json:"-"`
	Servers map[string]cluster.ServerID `json:"-"`
}

func decideApply(f Facts, r Request) Decision {
	g := goal{
		request: r, again: "Run `pghuge apply` when it may restart, or restart it yourself.",
		policy: r.Options.Policy, found: f.State.Pools, unseen: f.unseen(r), timing: whenSafe,
	}
	g.findings = append(leftOut(f, g.policy), keptForUnseen(g.unseen)...)
	for _, observed := range f.Clusters {
		c := newCluster(f, f.State, observed)
		g.clusters = append(g.clusters, c)
		g.findings = append(g.findings, c.enrol(f, r)...)
	}
	g.deferred = deferredPools(f, g)
	for _, c := range g.clusters {
		if c.target {
			// That a server has pages now does not say that its next start will, so no `on` precedes the pool.
			c.deferred = g.deferred[c.Size] && (c.Server.Holds(c.Size) == 0 || c.Mode != pgconf.On)
			willAskForPages := c.MayEdit(g.policy) || c.Mode != pgconf.Off && c.Size == c.ConfiguredSize
			c.enters = c.Counted && !c.deferred && willAskForPages
		}
	}
	for _, c := range g.clusters {
		g.findings = append(g.findings, c.RestartNeeded(f)...)
	}
	if bootWaivesMargins(f, g) {
		g.margins = sizing.Waived
	}
	g.findings = append(g.findings, FitCgroups(g.clusters, func(c *ClusterGoal) bool { return c.target })...)
	g.changes = func(pools sizing.Pools, restarts restarts) changes { return applyChanges(f, g, pools, restarts) }
	return decide(f, g)
}

// StartStopped is the part of a refused run that must happen anyway: starting the servers that an earlier run left stopped.
func StartStopped(f Facts, r Request) []actions.Step {
	g := goal{request: r, policy: r.Options.Policy, lastResort: true}
	g.changes = func(sizing.Pools, restarts) changes { return changes{} }
	for _, observed := range f.Clusters {
		if c := newCluster(f, state.State{}, observed); c.Server == nil {
			c.target = true // it is started as it is, and never stopped
			g.clusters = append(g.clusters, c)
		}
	}
	return decide(f, g).Steps
}

// enrol decides whether an apply sets the cluster up or only counts it.
func (c *ClusterGoal) enrol(f Facts, r Request) (findings finding.List) {
	entry, listed := r.Options.Policy.Entry(f.Found, c.Cluster)
	selected, named := r.Options.Flags.Selects(f.Found, c.Cluster)
	wanted := selected && !entry.Skip && (c.Recorded || !r.Managed)
	c.Selected = selected
	named = wanted && (named || listed)
	if selected && !r.Scope.KeepChoices {
		c.ExpectedUp = c.Server != nil || c.LeftStopped != nil // the operator has seen it, and that it is stopped
	}

	onIsToCome := c.deferred || c.IsDegraded()
	operatorTookOnBack := c.Recorded && c.Mode != pgconf.On && !onIsToCome
	wantedWhileDown := named || c.named || c.LeftStopped != nil
	switch {
	case !wanted:
	case r.Scope.KeepChoices && slices.Contains(f.State.RolledBack, c.DataDir):
	case r.Scope.KeepChoices && slices.ContainsFunc(f.Clusters, func(c *cluster.Cluster) bool { return c.Upgrading }):
	case (r.Scope.KeepChoices || r.Managed) && operatorTookOnBack:
	case !c.live() && !wantedWhileDown:
		if !c.Recorded {
			findings.Note(finding.ClusterIdle, c.Name, "To set it up anyway, name it with --cluster.",
				"it is stopped and does not start at boot, so it gets no pages")
		}
	default:
		c.target = true
		c.Managed = true
		c.Degraded = false
		c.Causes = slices.DeleteFunc(c.Causes, func(cause Cause) bool { return cause.Kind == OtherPages }) // this run decides on those
		c.named = c.named || named && !launchers.Abilities(c.Cluster).StartHook
		c.Size = cmp.Or(r.Options.AskedPageSize(f.Found, c.Cluster), c.Size)
		findings = c.obstacles(f.Kernel)
	}
	return slices.Concat(findings, c.count(f, r.Options.Policy, named), c.Fallback(f))
}

const UseMmap = "Set shared_memory_type = mmap, the default."

// obstacles finds what would keep a cluster off huge pages whatever the pool.
func (c *ClusterGoal) obstacles(k kernel.Facts) (findings finding.List) {
	if c.Need.Err != nil {
		fix := "Correct the cause, which may stop its next start too; an estimate is never applied."
		if c.Need.Doubted {
			fix = "Correct the cause, or leave it out with skip = true in its policy entry."
		}
		findings.Block(finding.SizingFailed, c.Name, fix, "cannot measure it: %v", c.Need.Err)
	}
	if !c.Tested() {
		findings.Warn(finding.Untested, c.Name, "Try a restart on a copy first.",
			"pghuge is not tested with %s %d; its size is its own answer, but a start could fail for a cause that is not checked",
			cmp.Or(c.Program, "PostgreSQL"), c.Version)
	}
	if s, other := c.OtherMemoryType(); other {
		findings.Block(finding.SysvMemory, c.Name, UseMmap,
			"huge pages need shared_memory_type = mmap, and %s sets another type", c.Where(s))
	}

	var sizes []string
	for _, p := range k.Pools {
		sizes = append(sizes, p.Size.String())
	}
	useDefault := fmt.Sprintf("Use --page-size %s.", k.DefaultSize)
	switch _, offered := k.Pool(c.Size); {
	case len(sizes) == 0:
		findings.Block(finding.NoHugePages, "",
			"Boot a kernel with CONFIG_HUGETLBFS, or run pghuge on the host and not in a container.",
			"the kernel offers no huge pages")
	case !offered:
		findings.Block(finding.PageSizeUnusable, c.Name, "Choose one of them with --page-size.",
			"this kernel has no %s pages; it offers %s", c.Size, strings.Join(sizes, ", "))
	case c.Size == c.ConfiguredSize:
	case c.Version < 14:
		findings.Block(finding.PageSizeUnusable, c.Name, useDefault,
			"PostgreSQL %d uses only the default page size: huge_page_size came with 14", c.Version)
	case c.StartCheck.PageSizeErr != nil:
		findings.Block(finding.PageSizeUnusable, c.Name, useDefault,
			"its postgres rejects %s pages: %v", c.Size, c.StartCheck.PageSizeErr)
	}
	return findings
}

// deferredPools picks the pools that cannot, or are not to, grow before the next boot.
func deferredPools(f Facts, g goal) map[size.PageSize]bool {
	deferred := map[size.PageSize]bool{}
	r := g.request
	for _, p := range sizePools(f, g, nil) {
		// Asking again for pages that only a boot can bring would change nothing, except the journal.
		waiting := slices.ContainsFunc(g.clusters, func(c *ClusterGoal) bool {
			awaitsThisPool := c.Size == p.Size && c.past.PageSize == p.Size && c.AwaitsBoot(f.Kernel.BootID)
			asksAgain := p.Size == f.Kernel.DefaultSize && !r.Scope.KeepChoices && c.target
			return awaitsThisPool &&
				!asksAgain
		})
		// Pages of this kind are unlikely enough that no server is stopped on the chance.
		risky := mayWaitForBoot(f, g.policy, p) &&
			!g.policy.Budget().AllowsTaking(p.Growth(p.Peak), f.Kernel.Memory.Available)
		mustGrow := p.InUse && p.Target > p.Pages()
		askedFor := r.AtBoot || slices.Contains(r.Short, p.Size)
		leftForBoot := askedFor || waiting || risky
		deferred[p.Size] = mustGrow && leftForBoot
	}
	return deferred
}

func applyChanges(f Facts, g goal, pools sizing.Pools, restarts restarts) changes {
	next, findings := nextState(f, g, pools)
	next.DeferredIn = ""
	for _, p := range pools {
		if p.Deferred {
			next.DeferredIn = f.Kernel.BootID
		}
		findings = append(findings, describePool(f, g, p)...)
	}
	files := &fileEditor{found: f.Files}
	edits := newSettingsEditor(f, g)
	onDemand, limited := planOnDemand(f, g, pools, restarts, &next)
	persist, release := persistPools(f, g, pools, files, &next)
	persist = slices.Concat(onDemand, persist, installHooks(f.System, g.clusters, files))
	for _, c := range g.clusters {
		holds := c.Server.Holds(c.Size)
		keepsRunning := pools.Of(c.Size).Managed && c.Counted && !restarts.stops(c)
		if keepsRunning && holds > c.Pages {
			findings.Note(finding.PagesStillHeld, c.Name,
				"Restart it, and the start hook or the next apply gives them back.",
				"it holds %d pages and its next start needs %d; the rest stay until it lets go", holds, c.Pages)
		}
		switch {
		case !c.target || !c.Counted || c.ConfigErr != nil:
		case c.deferred:
			// The edit is planned all the same, so that what would block it shows now.
			trial := newSettingsEditor(f, g)
			trial.turnOn(c)
			findings = append(findings, trial.findings...)
		default:
			edits.turnOn(c)
		}
	}
	return changes{
		persist: persist, release: release, settings: edits.steps, state: next,
		findings: slices.Concat(findings, limited, files.findings, edits.findings),
	}
}

// describePool says when a pool's pages come, and reports those that serve nobody.
func describePool(f Facts, g goal, p *sizing.Pool) (findings finding.List) {
	switch {
	case p.Deferred:
		findings.Warn(finding.RebootRequired, "",
			"Reboot when it suits you: pghuge never does. The start hook, or `pghuge boot`, then finishes the job.",
			"the next boot reserves %s; until then huge_pages stays as it is", p.Size.Count(p.Target))
	case p.Peak > p.Pages() && p.MayWait:
		findings.Note(finding.RebootPossible, "", "", "%s pages need aligned free memory; if the kernel has none "+
			"to give now, they come with a reboot and nothing restarts until then", p.Size)
	}
	return append(findings, describeIdle(f, g, p)...)
}

// describeIdle says what becomes of the pages that nothing uses.
func describeIdle(f Facts, g goal, p *sizing.Pool) (findings finding.List) {
	const sayHowMany = "If they are meant for another program, set pool.other_users."
	_, recorded := f.State.Pools[p.Size]
	idle := p.Available()
	if recorded {
		idle = min(idle, p.Pages()-p.After) // the rest is there on purpose
	}
	taken := min(idle, p.Need-Holdings(g.clusters, p.Size))
	switch claimed := p.ClaimedBy != ""; {
	case idle <= 0 || !p.InUse || g.policy.OtherUsers != nil:
	case claimed && recorded:
		findings.Warn(finding.IdlePagesUsed, "", sayHowMany,
			"%d idle pages of %s will be given back, though there is a sign of another user: %s", idle, p.Size, p.ClaimedBy)
	case claimed:
		findings.Note(finding.IdlePages, "", `If no other program needs them, set pool.other_users = "0".`,
			"%d idle pages of %s are kept, as there is a sign of another user: %s", idle, p.Size, p.ClaimedBy)
		return findings
	case !recorded && taken > 0:
		findings.Warn(finding.IdlePagesUsed, "", sayHowMany,
			"%d idle pages of %s will be put to use, as there is no sign of another user", taken, p.Size)
	}
	return append(findings, IdlePages(p, idle)...)
}

func IdlePages(p *sizing.Pool, idle size.Pages) (findings finding.List) {
	if idle > 0 {
		findings.Warn(finding.IdlePages, "",
			"`pghuge apply` puts them to use or gives back its own; pool.other_users says how many are for others.",
			"nothing uses %s (%s)", p.Size.Count(idle), p.Size.Times(idle))
	}
	return findings
}

// Decide plans an apply: every chosen cluster is to be on huge pages, now and after a boot.
func Decide(f Facts, r Request) Decision {
	if r.Scope.KeepSchedule {
		return decideApply(f, r)
	}
	return schedule(f, state.Scheduled{Options: r.Options},
		func(f Facts, o config.Options) Decision {
			r.Options = o
			return decideApply(f, r)
		},
		func(d Decision, s state.Scheduled, dataDir string) bool {
			c := d.clusterIn(dataDir)
			if c == nil {
				_, unseen := d.State.Managed(dataDir)
				return unseen
			}
			return !c.Selected || c.RestartPending && !s.Rollback
		})
}
