package policies

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/shell"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// advise rewrites the fixes of a plan that lacks RAM with a way out that is known to work.
// It returns the clusters that this way out starts.
func advise(f Facts, g goal, pools sizing.Pools, restarts restarts, findings finding.List) (started []*ClusterGoal) {
	if !slices.ContainsFunc(findings, sizing.LacksRAM) {
		return nil
	}
	insists := slices.IndexFunc(g.clusters, func(c *ClusterGoal) bool { return c.Counted && !c.Recorded && c.Mode == pgconf.On })
	way := "Add"
	switch {
	case !g.lastResort && len(g.clusters) > 0:
		way, started = smallerBuffers(f, g, restarts)
		way += " Or add"
	case insists >= 0:
		way = "Set huge_pages = try for " + g.clusters[insists].Name +
			", whose on is not pghuge's to take back, and run this again. Or add"
	case slices.ContainsFunc(pools, func(p *sizing.Pool) bool { return p.InUse }): // with no pool in use, this run is that rollback
		way = "Run `pghuge rollback --all`, which needs no pool. Or add"
	}
	for i, found := range findings {
		if sizing.LacksRAM(found) {
			findings[i].Fix = way + " memory, or " + sizing.LooserLimit(found.ID)
		}
	}
	return started
}

// smallerBuffers says how far one cluster has to come down, and how to get the servers running from there.
// It picks the largest cluster for which that helps: one that runs on huge pages keeps them, whatever its files say.
func smallerBuffers(f Facts, g goal, restarts restarts) (way string, started []*ClusterGoal) {
	for _, c := range slices.SortedStableFunc(slices.Values(g.clusters), func(a, b *ClusterGoal) int {
		return cmp.Compare(b.Size.Times(b.Needs(b.Size)), a.Size.Times(a.Needs(a.Size)))
	}) {
		if buffers := largestBuffers(f, g, restarts, c); buffers > 0 {
			return lowerBuffers(f, g, c, buffers)
		}
	}
	return offHugePages(g)
}

// toStart lists the counted clusters that are down and should not be, and the commands that start them.
// A cluster that the advice is about always should run: it may have run since the last apply saw it.
func toStart(clusters []*ClusterGoal, about ...*ClusterGoal) (down []*ClusterGoal, commands []string) {
	// During a boot the others' turn is yet to come, and they may well run by the time that this is read.
	booting := slices.ContainsFunc(clusters, (*ClusterGoal).starting)
	for _, c := range clusters {
		start := launchers.StartCommand(c.Cluster)
		isNew := c.target && !c.Recorded
		due := c.past.Running || isNew || slices.Contains(about, c)
		startable := c.Server == nil && start != "" && c.Counted
		shouldRun := c.starting() || due && !booting
		if startable && shouldRun {
			down = append(down, c)
			commands = append(commands, start)
		}
	}
	return down, commands
}

func lowerBuffers(f Facts, g goal, c *ClusterGoal, buffers size.Bytes) (way string, started []*ClusterGoal) {
	value := fmt.Sprintf("%dMB", buffers/size.MB)
	setting, isSet := c.Config.Lookup("shared_buffers")
	where := c.ConfigFile
	if launchers.Abilities(c.Cluster).WritesSettings && !strings.HasSuffix(setting.File, "/postgresql.auto.conf") {
		where = launchers.Abilities(c.Cluster).Name + "'s configuration"
	} else if isSet {
		where = c.Where(setting)
	}
	way = fmt.Sprintf("Lower shared_buffers of %s to %s, the most that fits, in %s", c.Name, value, where)

	var commands []string
	edit := launchers.EditCommand(c.Cluster, setting, value)
	isOption := isSet && setting.File == ""
	switch {
	case edit != "":
		commands = append(commands, edit)
	case isOption && c.Launcher == cluster.BySystemd:
		way += ", then"
		commands = append(commands, "systemctl daemon-reload")
	case isOption && c.Launcher == cluster.ByPgCtl && c.Server != nil:
		way += ", which takes a restart by hand, then"
	default:
		way += ", then"
	}

	down, starts := toStart(g.clusters, c)
	// A start hook goes by the limits of the last apply, and the value was found under today's.
	needsApply := func(c *ClusterGoal) bool { return !c.Hooked || f.State.Options.Policy.Budget() != g.budget() }
	if down == nil {
		commands = append(commands, ApplyCommand(g.request))
	} else if slices.ContainsFunc(down, needsApply) {
		commands = append(commands, applyBeforeStart(g.request))
	}
	return way + ": " + inTurn(append(commands, starts...)) + ".", down
}

// applyBeforeStart is the apply that fits the pool now, for servers that are then started by hand.
func applyBeforeStart(r Request) string {
	r.NoRestart = true
	r.AtBoot = false
	r.Managed = r.Managed || r.Restart != ""
	r.Restart = ""
	return ApplyCommand(r, "--yes")
}

// inTurn lists commands one by one. Joined by &&, only the first would get the rights of a sudo in front.
func inTurn(commands []string) string { return "`" + strings.Join(commands, "`, then `") + "`" }

// offHugePages is for a host on which no shared_buffers would fit. It leaves alone the servers that run.
func offHugePages(g goal) (way string, started []*ClusterGoal) {
	managed := slices.DeleteFunc(slices.Clone(g.clusters), func(c *ClusterGoal) bool { return !c.Recorded })
	down, starts := toStart(managed, managed...)
	if down == nil {
		return "Leave clusters out with --cluster or skip = true, and set huge_pages = off for those.", nil
	}
	var names []string
	for _, c := range down {
		names = append(names, c.Name)
	}
	way = "Take " + strings.Join(names, " and ") + " off huge pages"
	first := "pghuge rollback --all --yes"
	// A rollback of some would leave them on try, on which they could take the others' pages at the next boot.
	if len(down) < len(managed) {
		way += " with huge_pages = off, and skip = true in the policy, then"
		first = applyBeforeStart(g.request)
	}
	return way + ": " + inTurn(append([]string{first}, starts...)) + ".", down
}

// ApplyCommand is the apply, or the restart, of a request: for the same clusters, at the same sizes, and restarting no more.
func ApplyCommand(r Request, more ...string) string { return commandLine("apply", r, more...) }

// commandLine spells a command of pghuge with the flags of a request.
func commandLine(command string, r Request, more ...string) string {
	if r.Restart != "" {
		command = "restart"
	}
	words := append([]string{"pghuge", command}, more...)
	if flag, has := map[state.Occasion]string{state.WhenReplaced: "--if-replaced", state.Always: "--force"}[r.Restart]; has {
		words = append(words, flag)
	}
	flags := r.Options.Flags
	if r.NoRestart {
		words = append(words, "--no-restart")
	}
	if r.Managed {
		words = append(words, "--managed")
	}
	if r.AtBoot {
		words = append(words, "--at-boot")
	}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, flag, shell.Word(value))
			}
		}
	}
	add("--cluster", flags.Clusters...)
	add("--pgdata", flags.PGData...)
	if flags.PageSize != 0 {
		add("--page-size", flags.PageSize.String())
	}
	add("--bindir", flags.BinDir)
	add("--policy", flags.PolicyFile)
	return strings.Join(words, " ")
}

// largestBuffers asks the stages themselves what shared_buffers would fit. It is 0 if none would.
func largestBuffers(f Facts, g goal, restarts restarts, c *ClusterGoal) size.Bytes {
	const (
		step = 16 * size.MB
		// Each buffer brings at least a 56th of its size with it, in descriptors and tables.
		share = 56
	)
	if !c.Counted {
		return 0
	}
	// What is available will differ a little by the time that the advice is followed.
	f.Kernel.Memory.Available -= 2*step + f.Kernel.Memory.Total/200
	whole := c.Bytes
	defer func() { c.Bytes = whole }()
	steps := sort.Search(int(c.Need.Buffers/step), func(i int) bool {
		less := c.Need.Buffers - size.Bytes(i+1)*step
		c.Bytes = whole - less - less/share
		_, findings := fit(f, g, sizePools(f, g, restarts), restarts)
		return len(findings.Of(finding.Blocker)) > 0
	})
	return size.Bytes(steps) * step
}

// wayOut is the fix for a pool that is short: the plan's own if no apply could grow it, or else the given one.
func wayOut(f Facts, o config.Options, otherwise string) string {
	findings := Decide(f, Request{Options: o, Managed: true}).Findings
	if i := slices.IndexFunc(findings, sizing.LacksRAM); i >= 0 {
		return findings[i].Fix
	}
	return otherwise
}

// operands spells names that a cluster's owner may have chosen, so that they are neither shell syntax nor options.
func operands(names ...string) string {
	var words []string
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "-") }) {
		words = append(words, "--")
	}
	for _, name := range names {
		words = append(words, shell.Word(name))
	}
	return strings.Join(words, " ")
}
