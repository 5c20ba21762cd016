package policies

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// sysctlLines is our lines for the default pool's target.
func sysctlLines(f Facts, g goal, pools sizing.Pools, next state.State) string {
	p := pools.Of(f.Kernel.DefaultSize)
	today := f.Files[SysctlFile].Content
	lines := fmt.Sprintf("%svm.nr_hugepages = %d\n", guardLine(f.Kernel.Memory.Total, g.policy, pools, p), p.Target)
	lines += onDemandLines(f, g.policy, pools, next)
	// The first release did not name the page size, and that alone is no reason to write its file again.
	if withSysctl(today, lines).Same(today) {
		return lines
	}
	return fmt.Sprintf(sizeFormat, p.Size) + lines
}

// persistCount puts the default pool's target in our file. While the pool is to stay below that until the next boot,
// an override keeps `sysctl --system` from growing it.
func (e *fileEditor) persistCount(f Facts, g goal, pools sizing.Pools, next state.State) []actions.Step {
	ours := sysctlLines(f, g, pools, next)
	if p := pools.Of(f.Kernel.DefaultSize); p.After < p.Target {
		return append(e.write(GuardFile, override(p.After)),
			e.write(SysctlFile, withSysctl(e.found[SysctlFile].Content, ours))...)
	}
	return e.sysctl(ours)
}

func withSysctl(content actions.Content, ours string) actions.Content {
	onDemand := readOnDemand(content).line
	return withOurs(content, ours, func(line string) bool {
		return strings.HasPrefix(line, guardMark) || line == onDemand || len(kernel.ParseAssignments(line, "")) > 0
	})
}

// sysctl gives our file these lines of ours, or none. An override by the guard goes: the target is known to fit.
func (e *fileEditor) sysctl(ours string) []actions.Step {
	return append(e.write(SysctlFile, withSysctl(e.found[SysctlFile].Content, ours)), e.write(GuardFile, nil)...)
}

// releaseSysctl takes our count out, and lets other people's lines count again.
func (e *fileEditor) releaseSysctl(next *state.State) []actions.Step {
	steps := e.sysctl("")
	for _, path := range next.Disabled {
		steps = append(steps, e.write(path, enabled(e.found[path].Content))...)
	}
	next.Disabled = nil
	return steps
}

func enabled(content actions.Content) actions.Content {
	if content == nil {
		return nil
	}
	return actions.Content(strings.ReplaceAll(string(content), kernel.DisabledMark, ""))
}

func sysctlRisks(sys System) (findings finding.List) {
	if !sys.Guard && sys.Systemd {
		findings.Warn(finding.NoGuard, "", "Install the package or run `make install`, which enable it.",
			"pghuge-guard.service is not enabled, so this host may not come up if it ever boots with much less memory")
	}
	if sys.LeakyInitramfs {
		findings.Warn(finding.InitramfsCopy, "",
			"Install the package or run `make install`, which add a dracut module that keeps it out.",
			"dracut copies %s into each new initramfs, where neither the guard nor a rollback reaches it", SysctlFile)
	}
	return findings
}
