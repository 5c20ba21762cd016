package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// Request is what an apply is asked to do. A saved plan keeps it.
type Request struct {
	Options Options `json:"-"`
	// NoRestart leaves restarts owed.
	NoRestart bool `json:"no_restart,omitempty"`
	// AtBoot leaves every pool that has to grow for the next boot, and Short does so for those sizes.
	AtBoot bool            `json:"at_boot,omitempty"`
	Short  []size.PageSize `json:"-"`
	// Forget has the data directories of managed clusters that are gone for good.
	Forget []string `json:"forget,omitempty"`
	// Unattended is `pghuge boot`: it touches no service, and takes back neither a rollback nor an operator's edit.
	Unattended bool `json:"-"`
	// Bare is a plan that the first release saved. Its restarts do nothing for clients, since it showed nothing.
	Bare bool `json:"-"`
	// Only is set in a scheduled run, and has the data directories of the servers that it may stop.
	Only []string `json:"-"`
}

func decideApply(f Facts, r Request) Decision {
	g := goal{
		request: r, again: "Run `pghuge apply` when it may restart, or restart it yourself.",
		policy: r.Options.Policy, found: f.State.Pools, unseen: f.unseen(r),
	}
	g.findings = append(leftOut(f, g.policy), keptForUnseen(g.unseen)...)
	for _, observed := range f.Clusters {
		c := newCluster(f, f.State, observed)
		if r.Bare {
			c.Instance = c.Bare()
		}
		g.clusters, g.findings = append(g.clusters, c), append(g.findings, c.enrol(f, r)...)
	}
	g.deferred = deferredPools(f, g)
	for _, c := range g.clusters {
		if c.target {
			// That a server has pages now does not say that its next start will, so no `on` precedes the pool.
			c.deferred = g.deferred[c.Size] && (c.Server.Holds(c.Size) == 0 || c.Mode != pgconf.On)
			c.enters = c.Counted && !c.deferred && (c.mayEdit(g.policy) || c.Mode != pgconf.Off && c.Size == c.configured)
		}
	}
	g.findings = append(g.findings, fitCgroups(g.clusters, func(c *cluster) bool { return c.target })...)
	g.changes = func(pools pools, restarts restarts) changes { return applyChanges(f, g, pools, restarts) }
	return decide(f, g)
}

// Revival is the part of a refused run that must happen anyway: starting the servers that an earlier run left stopped.
func Revival(f Facts, r Request) []actions.Step {
	g := goal{request: r, policy: r.Options.Policy, final: true}
	g.changes = func(pools, restarts) changes { return changes{} }
	for _, observed := range f.Clusters {
		if c := newCluster(f, State{}, observed); c.Server == nil {
			c.target = true // it is started as it is, and never stopped
			g.clusters = append(g.clusters, c)
		}
	}
	return decide(f, g).Steps
}

// enrol decides whether an apply sets the cluster up or only counts it.
func (c *cluster) enrol(f Facts, r Request) (findings finding.List) {
	entry, listed := r.Options.Policy.entry(f.Found, c.Cluster)
	selected, named := r.Options.Flags.Selects(f.Found, c.Cluster)
	wanted := selected && !entry.Skip
	c.Selected, named = selected, wanted && (named || listed)
	if selected && !r.Unattended {
		c.running = c.Server != nil || c.stopped != nil // the operator has seen it, and that it is stopped
	}

	switch {
	case !wanted:
	case r.Unattended && slices.Contains(f.State.RolledBack, c.DataDir):
	case r.Unattended && slices.ContainsFunc(f.Clusters, func(c *postgres.Cluster) bool { return c.Upgrading }):
	case r.Unattended && c.known && c.Mode != pgconf.On && !c.deferred && (!c.degraded || c.Mode != pgconf.Try):
	case !c.live() && !named && !c.named && c.stopped == nil:
		if !c.known {
			findings.Note(finding.ClusterIdle, c.Name, "To set it up anyway, name it with --cluster.",
				"it is stopped and does not start at boot, so it gets no pages")
		}
	default:
		c.target, c.Managed, c.degraded = true, true, false
		c.named = c.named || named && !c.Abilities().StartHook
		c.Size = cmp.Or(r.Options.AskedPageSize(f.Found, c.Cluster), c.Size)
		findings = c.obstacles(f.Kernel)
	}
	return slices.Concat(findings, c.count(f, r.Options.Policy, named), c.fallback(f))
}

const useMmap = "Set shared_memory_type = mmap, the default."

// obstacles finds what would keep a cluster off huge pages whatever the pool.
func (c *cluster) obstacles(k kernel.Facts) (findings finding.List) {
	if c.Need.Err != nil {
		fix := "Correct the cause, which may stop its next start too; an estimate is never applied."
		if c.Need.Doubted {
			fix = "Correct the cause, or leave it out with skip = true in its policy entry."
		}
		findings.Block(finding.SizingFailed, c.Name, fix, "cannot measure it: %v", c.Need.Err)
	}
	if c.Version > postgres.NewestTested || c.Program != "" {
		findings.Warn(finding.Untested, c.Name, "Try a restart on a copy first.",
			"pghuge is not tested with %s %d; its size is its own answer, but a start could fail for a cause that is not checked",
			cmp.Or(c.Program, "PostgreSQL"), c.Version)
	}
	if s, other := c.OtherMemoryType(); other {
		findings.Block(finding.SysvMemory, c.Name, useMmap,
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
	case c.Size == c.configured:
	case c.Version < 14:
		findings.Block(finding.PageSizeUnusable, c.Name, useDefault,
			"PostgreSQL %d uses only the default page size: huge_page_size came with 14", c.Version)
	case c.Restart.PageSizeErr != nil:
		findings.Block(finding.PageSizeUnusable, c.Name, useDefault,
			"its postgres rejects %s pages: %v", c.Size, c.Restart.PageSizeErr)
	}
	return findings
}

// deferredPools picks the pools that cannot, or are not to, grow before the next boot.
func deferredPools(f Facts, g goal) map[size.PageSize]bool {
	deferred, r := map[size.PageSize]bool{}, g.request
	for _, p := range sizePools(f, g, nil) {
		// Asking again for pages that only a boot can bring would change nothing, except the journal.
		waiting := slices.ContainsFunc(g.clusters, func(c *cluster) bool {
			return c.Size == p.Size && c.past.PageSize == p.Size && c.awaitsBoot(f.Kernel.BootID) &&
				(p.Size != f.Kernel.DefaultSize || r.Unattended || !c.target)
		})
		// Pages of this kind are unlikely enough that no server is stopped on the chance.
		risky := mayWaitForBoot(f, g.policy, p) &&
			!g.policy.budget().AllowsTaking(p.growth(p.peak), f.Kernel.Memory.Available)
		deferred[p.Size] = p.inUse && p.Target > p.Pages() &&
			(r.AtBoot || waiting || risky || slices.Contains(r.Short, p.Size))
	}
	return deferred
}

func applyChanges(f Facts, g goal, pools pools, restarts restarts) changes {
	state, findings := nextState(f, g, pools)
	state.DeferredIn = ""
	for _, p := range pools {
		if p.Deferred {
			state.DeferredIn = f.Kernel.BootID
		}
		findings = append(findings, describePool(f, g, p)...)
	}
	files, edits := &fileEditor{found: f.Files}, newSettingsEditor(f, g)
	persist, release := persistPools(f, g, pools, files, &state)
	persist = append(persist, installHooks(f.System, g.clusters, files)...)
	for _, c := range g.clusters {
		if holds := c.Server.Holds(c.Size); pools.of(c.Size).Managed && c.Counted && !restarts.stops(c) &&
			holds > c.Pages {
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
		persist: persist, release: release, settings: edits.steps, state: state,
		findings: slices.Concat(findings, files.findings, edits.findings),
	}
}

// describePool says when a pool's pages come, and reports those that serve nobody.
func describePool(f Facts, g goal, p *pool) (findings finding.List) {
	switch {
	case p.Deferred:
		findings.Warn(finding.RebootRequired, "",
			"Reboot when it suits you: pghuge never does. The start hook, or `pghuge boot`, then finishes the job.",
			"the next boot reserves %s; until then huge_pages stays as it is", p.Size.Count(p.Target))
	case p.peak > p.Pages() && p.MayWait:
		findings.Note(finding.RebootPossible, "", "", "%s pages need aligned free memory; if the kernel has none "+
			"to give now, they come with a reboot and nothing restarts until then", p.Size)
	}
	_, recorded := f.State.Pools[p.Size]
	idle := p.Available()
	if recorded {
		idle = min(idle, p.Pages()-p.after) // the rest is there on purpose
	}
	taken := min(idle, p.Need-holdings(g.clusters, p.Size))
	if taken > 0 && p.inUse && !recorded && g.policy.OtherUsers == nil {
		findings.Note(finding.IdlePagesUsed, "", "If they are meant for another program, set pool.other_users.",
			"%d idle pages of %s will be put to use", taken, p.Size)
	}
	return append(findings, idlePages(p, idle)...)
}

func idlePages(p *pool, idle size.Pages) (findings finding.List) {
	if idle > 0 {
		findings.Warn(finding.IdlePages, "",
			"`pghuge apply` puts them to use or gives back its own; pool.other_users says how many are for others.",
			"nothing uses %s (%s)", p.Size.Count(idle), p.Size.Times(idle))
	}
	return findings
}
