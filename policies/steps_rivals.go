package policies

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// otherSizeMark comments out a line for a pool other than the default one. That line must stay out when the
// default pool is given up, so only the rollback of its own step brings it back.
const otherSizeMark = "#pghuge-disabled-until-rollback# "

func IsOurLine(a kernel.Assignment) bool { return a.Path == SysctlFile || a.Path == GuardFile }

func describeLine(a kernel.Assignment) string {
	what := "vm.nr_hugepages"
	if a.Size != 0 {
		what = fmt.Sprintf("the %s pool", a.Size)
	}
	if a.Node != nil {
		what += fmt.Sprint(" on NUMA node ", *a.Node)
	}
	switch {
	case a.Pages < 0:
	case a.AtLeast:
		what += fmt.Sprint(" to at least ", a.Pages)
	case a.AtMost:
		what += fmt.Sprint(" to at most ", a.Pages)
	default:
		what += fmt.Sprint(" to ", a.Pages)
	}
	return fmt.Sprintf("%s:%d sets %s", a.Path, a.Line, what)
}

// disableRivals comments out other people's lines that would set a pool after we have, even to today's count:
// tomorrow's will differ. Every line comes after a count on the kernel command line.
func (e *fileEditor) disableRivals(
	f Facts, policy config.Policy, pools sizing.Pools, counts bootloader.Counts, next *state.State,
) (steps []actions.Step) {
	edited := map[string][]string{}
	for _, a := range f.Sysctl {
		p := pools.Of(a.PageSize(f.Kernel))
		onCmdline := counts[p.Size] > 0
		isDefault := p.Size == f.Kernel.DefaultSize
		weReserve := onCmdline || isDefault && route(f, policy, p) == config.ReserveSysctl
		if IsOurLine(a) || !weReserve {
			continue
		}
		lines := edited[a.Path]
		if lines == nil {
			lines = strings.SplitAfter(string(e.found[a.Path].Content), "\n")
		}
		switch {
		case a.Stage == kernel.Initramfs:
			e.findings = append(e.findings, InitramfsRival(a, onCmdline, true)...)
		case a.AtLeast && a.Pages >= 0 && a.Pages <= p.Target:
		case !onCmdline && a.Stage == kernel.SysctlDir && a.Name < filepath.Base(SysctlFile):
			e.findings = append(e.findings, InitramfsRival(a, onCmdline, false)...)
		case !onCmdline && a.Reapplied:
			e.findings.Note(finding.TunedReapplies, "",
				"Remove the line when you can: the pool has that count for a moment whenever tuned starts.",
				"%s, and tuned then applies %s again, so pghuge's count wins", describeLine(a), SysctlFile)
		// An upgrade or the next boot would bring back a line outside /etc.
		case !strings.HasPrefix(a.Path, "/etc/") || a.Line > len(lines):
			e.findings.Block(finding.SysctlConflict, "",
				"Override that file with a copy under /etc that lacks the line, or change the tuned profile.",
				"%s after pghuge has set %d, and is not pghuge's to edit", describeLine(a), p.Target)
		case strings.HasPrefix(lines[a.Line-1], "#"): // for another pool or node that its wildcard reaches
		default:
			mark := otherSizeMark
			if isDefault {
				mark = kernel.DisabledMark
				next.Disabled = state.Union(next.Disabled, []string{a.Path})
			}
			lines[a.Line-1] = mark + lines[a.Line-1]
			edited[a.Path] = lines
			e.findings = slices.Concat(e.findings, willDisable(a, p), InitramfsRival(a, onCmdline, true))
		}
	}
	// A later step of this plan may edit one of the files again.
	e.found = maps.Clone(e.found)
	for _, path := range slices.Sorted(maps.Keys(edited)) {
		content := actions.Content(strings.Join(edited[path], ""))
		steps = append(steps, e.write(path, content)...)
		e.found[path] = File{Content: content}
	}
	return steps
}

func willDisable(a kernel.Assignment, p *sizing.Pool) (findings finding.List) {
	fix := "If a tool manages that file, remove the line there too."
	if a.Stage == kernel.Tuned {
		fix += " A running tuned puts back the count that it found when it stops: restart it, then apply again."
	}
	findings.Warn(finding.SysctlConflict, "", fix,
		"%s after pghuge has set %d, so that line will be commented out", describeLine(a), p.Target)
	return findings
}

// InitramfsRival warns of a line's copy in the initramfs, which is applied before the guard can run, and which no
// edit of the line reaches. disabled says that the line is commented out, or about to be.
func InitramfsRival(a kernel.Assignment, onCmdline, disabled bool) (findings finding.List) {
	inInitramfs := a.Copied || a.Stage == kernel.Initramfs
	harmless := a.Pages == 0 && !onCmdline
	if !inInitramfs || harmless {
		return nil
	}
	harm := "before the guard can run, so a host with too little RAM for it may not boot"
	if onCmdline {
		harm = "after pghuge's count on the kernel command line, and wins"
	}
	fix := "Remove the line, and run `dracut --force --regenerate-all`."
	if disabled {
		fix = "Run `dracut --force --regenerate-all` once the line is commented out, and before the next reboot."
	}
	findings.Warn(finding.InitramfsCopy, "", fix,
		"%s, and dracut may have copied that into the initramfs, where it is applied %s", describeLine(a), harm)
	return findings
}
