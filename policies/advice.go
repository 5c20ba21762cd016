package policies

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// lacksRAM reports whether a finding says that the pools are too large for the host.
func lacksRAM(f Finding) bool { return f.ID == finding.MemoryShare || f.ID == finding.MemoryFloor }

// advise gives the findings of a plan that lacks RAM a way out that is known to work.
func advise(f Facts, g goal, pools pools, restarts restarts, findings finding.List) finding.List {
	if !slices.ContainsFunc(findings, lacksRAM) {
		return findings
	}
	way, insists := "Add", slices.IndexFunc(g.clusters, func(c *cluster) bool {
		return c.Counted && !c.known && c.Mode == pgconf.On
	})
	switch {
	case !g.final && len(g.clusters) > 0:
		way = smallerBuffers(f, g, restarts) + " Or add"
	case insists >= 0:
		way = "Set huge_pages = try for " + g.clusters[insists].Name +
			", whose on is not pghuge's to take back, and run this again. Or add"
	case slices.ContainsFunc(pools, func(p *pool) bool { return p.inUse }): // or else this is that rollback
		way = "Run `pghuge rollback --all`, which needs no pool. Or add"
	}
	for i := range findings {
		if lacksRAM(findings[i]) {
			findings[i].Fix = way + " memory, or " + strings.TrimPrefix(findings[i].Fix, lessMemory)
		}
	}
	return findings
}

// smallerBuffers says how far one cluster has to come down, and how to get the servers running from there.
// That is the largest for which it helps: one that runs on huge pages keeps them, whatever its files say.
func smallerBuffers(f Facts, g goal, restarts restarts) string {
	for _, c := range slices.SortedStableFunc(slices.Values(g.clusters), func(a, b *cluster) int {
		return cmp.Compare(b.Size.Times(b.needs(b.Size)), a.Size.Times(a.needs(a.Size)))
	}) {
		if buffers := largestBuffers(f, g, restarts, c); buffers > 0 {
			return lowerBuffers(f, g, c, buffers)
		}
	}
	return offHugePages(g)
}

// toStart lists the counted clusters that are down and should not be, and the commands that start them.
// That holds for those that the advice is about in any case: they may have run since the last apply saw them.
func toStart(clusters []*cluster, about ...*cluster) (down []*cluster, commands []string) {
	// During a boot the others' turn is yet to come, and they may well run by the time that this is read.
	booting := slices.ContainsFunc(clusters, (*cluster).starting)
	for _, c := range clusters {
		start, due := postgres.StartCommand(c.Cluster), c.past.Running || c.target && !c.known || slices.Contains(about, c)
		if c.Server == nil && start != "" && c.Counted && (c.starting() || due && !booting) {
			down, commands = append(down, c), append(commands, start)
		}
	}
	return down, commands
}

func lowerBuffers(f Facts, g goal, c *cluster, buffers size.Bytes) string {
	value := fmt.Sprintf("%dMB", buffers/size.MB)
	setting, isSet := c.Config.Lookup("shared_buffers")
	where := c.ConfigFile
	if c.Abilities().WritesSettings && !strings.HasSuffix(setting.File, "/postgresql.auto.conf") {
		where = c.Abilities().Name + "'s configuration"
	} else if isSet {
		where = c.Where(setting)
	}
	way := fmt.Sprintf("Lower shared_buffers of %s to %s, the most that fits, in %s", c.Name, value, where)

	var commands []string
	switch edit, isOption := postgres.EditCommand(c.Cluster, setting, value), isSet && setting.File == ""; {
	case edit != "":
		commands = append(commands, edit)
	case isOption && c.Launcher == postgres.BySystemd:
		way, commands = way+", then", append(commands, "systemctl daemon-reload")
	case isOption && c.Launcher == postgres.ByPgCtl && c.Server != nil:
		way += ", which takes a restart by hand, then"
	default:
		way += ", then"
	}

	down, starts := toStart(g.clusters, c)
	// A start hook goes by the limits of the last apply, and the value was found under today's.
	needsApply := func(c *cluster) bool { return !c.hooked || f.State.Options.Policy.budget() != g.budget() }
	if r := g.request; down == nil {
		commands = append(commands, applyCommand(r))
	} else if r.NoRestart, r.AtBoot = true, false; slices.ContainsFunc(down, needsApply) {
		commands = append(commands, applyCommand(r, "--yes"))
	}
	return way + ": `" + strings.Join(append(commands, starts...), " && ") + "`."
}

// offHugePages is for a host on which no shared_buffers would fit. It leaves alone the servers that run.
func offHugePages(g goal) string {
	managed := slices.DeleteFunc(slices.Clone(g.clusters), func(c *cluster) bool { return !c.known })
	down, starts := toStart(managed, managed...)
	if down == nil {
		return "Leave clusters out with --cluster or skip = true, and set huge_pages = off for those."
	}
	var names []string
	for _, c := range down {
		names = append(names, c.Name)
	}
	way, first := "Take "+strings.Join(names, " and ")+" off huge pages", "pghuge rollback --all --yes"
	// A rollback of some would leave them on try, on which they could take the others' pages at the next boot.
	if r := g.request; len(down) < len(managed) {
		r.NoRestart, r.AtBoot = true, false
		way, first = way+" with huge_pages = off, and skip = true in the policy, then", applyCommand(r, "--yes")
	}
	return way + ": `" + strings.Join(append([]string{first}, starts...), " && ") + "`."
}

// applyCommand is the apply of a request: for the same clusters, at the same sizes, and restarting no more.
func applyCommand(r Request, more ...string) string {
	words, flags := append([]string{"pghuge apply"}, more...), r.Options.Flags
	if r.NoRestart {
		words = append(words, "--no-restart")
	}
	if r.AtBoot {
		words = append(words, "--at-boot")
	}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, flag, postgres.ShellWord(value))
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
func largestBuffers(f Facts, g goal, restarts restarts, c *cluster) size.Bytes {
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
	whole := c.bytes
	defer func() { c.bytes = whole }()
	steps := sort.Search(int(c.Need.Buffers/step), func(i int) bool {
		less := c.Need.Buffers - size.Bytes(i+1)*step
		c.bytes = whole - less - less/share
		_, findings := fit(f.Kernel, g, sizePools(f, g, restarts), restarts)
		return len(findings.Of(Blocker)) > 0
	})
	return size.Bytes(steps) * step
}

// wayOut is the fix for a pool that is short: the plan's own if no apply could grow it, or else the given one.
func wayOut(f Facts, o Options, otherwise string) string {
	findings := Decide(f, Request{Options: o}).Findings
	if i := slices.IndexFunc(findings, lacksRAM); i >= 0 {
		return findings[i].Fix
	}
	return otherwise
}
