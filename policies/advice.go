package policies

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// lacksRAM reports whether a finding says that the pools are too large for the host.
func lacksRAM(f Finding) bool { return f.ID == finding.MemoryShare || f.ID == finding.MemoryFloor }

// advise gives the findings of a plan that lacks RAM a way out that is known to work.
func advise(f Facts, g goal, restarts restarts, findings finding.List) finding.List {
	if !slices.ContainsFunc(findings, lacksRAM) {
		return findings
	}
	way := "Run `pghuge rollback --all`, which needs no pool."
	if !g.final && len(g.clusters) > 0 {
		way = smallerBuffers(f, g, restarts)
	}
	for i := range findings {
		if lacksRAM(findings[i]) {
			findings[i].Fix = way + " Or add memory, or " + strings.TrimPrefix(findings[i].Fix, lessMemory)
		}
	}
	return findings
}

// smallerBuffers says how far the largest cluster has to come down, and how to get it running from there.
func smallerBuffers(f Facts, g goal, restarts restarts) string {
	c := slices.MaxFunc(g.clusters, func(a, b *cluster) int {
		return cmp.Compare(a.Size.Times(a.needs(a.Size)), b.Size.Times(b.needs(b.Size)))
	})
	start := ""
	if c.Server == nil {
		start = postgres.StartCommand(c.Cluster)
	}
	buffers := largestBuffers(f, g, restarts, c)
	switch {
	case buffers == 0 && c.known && start != "":
		return "Take it off huge pages: `pghuge rollback --all --yes && " + start + "`."
	case buffers == 0:
		return "Leave clusters out with --cluster or skip = true, and set huge_pages = off for those."
	}
	value := fmt.Sprintf("%dMB", buffers/size.MB)
	setting, isSet := c.Config.Lookup("shared_buffers")
	where := c.ConfigFile
	if c.Abilities().WritesSettings {
		where = c.Abilities().Name + "'s configuration"
	} else if isSet {
		where = c.Where(setting)
	}
	way := fmt.Sprintf("Lower shared_buffers of %s to %s, the most that fits, in %s", c.Name, value, where)

	var commands []string
	if edit := postgres.EditCommand(c.Cluster, setting, value); edit != "" {
		commands = append(commands, edit)
	} else {
		way += ", then"
	}
	switch apply := applyCommand(g.request.Options.Flags, c); {
	case start == "":
		commands = append(commands, apply)
	case c.hooked:
		commands = append(commands, start)
	default:
		commands = append(commands, apply+" --yes --no-restart", start)
	}
	return way + ": `" + strings.Join(commands, " && ") + "`."
}

// applyCommand is an apply that takes the cluster in, with the flags that its size depends on.
func applyCommand(flags Flags, c *cluster) string {
	words := []string{"pghuge apply"}
	if !c.live() || len(flags.PGData)+len(flags.Clusters) > 0 {
		words = append(words, "--pgdata", postgres.ShellWord(c.DataDir))
	}
	if flags.PageSize != 0 {
		words = append(words, "--page-size", flags.PageSize.String())
	}
	if flags.BinDir != "" {
		words = append(words, "--bindir", postgres.ShellWord(flags.BinDir))
	}
	if flags.PolicyFile != "" {
		words = append(words, "--policy", postgres.ShellWord(flags.PolicyFile))
	}
	return strings.Join(words, " ")
}

// largestBuffers asks the stages themselves what shared_buffers would fit. It is 0 if none would.
func largestBuffers(f Facts, g goal, restarts restarts, c *cluster) size.Bytes {
	const (
		step = 16 * size.MB
		// Each buffer brings at least a 56th of its size with it, in descriptors and tables.
		share = 56
	)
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
