package policies

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/kernel"
)

// disabledMark comments out someone's line in a way that we can recognise and take back.
const disabledMark = "#pghuge-disabled# "

func isCountLine(line string) bool {
	return strings.HasPrefix(line, guardMark) || len(kernel.ParseAssignments(line, "")) > 0
}

// sysctl plans our file with the pool's target. An override by the guard goes: the target is known to fit.
func (d *decider) sysctl(p *pool) []actions.Step {
	return append(d.write(SysctlFile, d.withCount(d.Files[SysctlFile].Content, p)), d.write(GuardFile, nil)...)
}

func (d *decider) withCount(content actions.Content, p *pool) actions.Content {
	return withOurs(content, fmt.Sprintf("%svm.nr_hugepages = %d\n", d.guardLine(p), p.Target), isCountLine)
}

func (d *decider) dropSysctl() []actions.Step {
	return append(d.write(SysctlFile, withOurs(d.Files[SysctlFile].Content, "", isCountLine)), d.write(GuardFile, nil)...)
}

func (d *decider) vetSysctl() {
	if !d.System.Guard && d.System.Systemd {
		d.note(Warning, noGuard, nil, "Install the package or run `make install`, which enable it.",
			"pghuge-guard.service is not enabled, so this host may not come up if it ever boots with much less memory")
	}
	if d.System.LeakyInitramfs {
		d.note(Warning, initramfsCopy, nil, "Install the package or run `make install`, which add a dracut module that keeps it out.",
			"dracut copies %s into each new initramfs, where neither the guard nor a rollback reaches it", SysctlFile)
	}
}

// rivals lists other people's lines that would set the pool after we have. Every line does if our count is on the command line.
func (d *decider) rivals(all bool) []kernel.Assignment {
	return slices.DeleteFunc(slices.Clone(d.Sysctl), func(a kernel.Assignment) bool {
		return a.Path == SysctlFile || a.Path == GuardFile || !all && a.Stage == kernel.SysctlDir && a.Name < filepath.Base(SysctlFile)
	})
}

// disableRivals comments those lines out, even one with today's count: tomorrow's will differ.
func (d *decider) disableRivals(p *pool, all bool) (steps []actions.Step) {
	lines := map[string][]string{}
	var paths []string
	for _, a := range d.rivals(all) {
		if lines[a.Path] == nil {
			lines[a.Path] = strings.SplitAfter(string(d.Files[a.Path].Content), "\n")
		}
		sets := fmt.Sprintf("%s:%d sets vm.nr_hugepages to %d after", a.Path, a.Line, a.Pages)
		if a.Pages < 0 {
			sets = fmt.Sprintf("%s:%d sets vm.nr_hugepages after", a.Path, a.Line)
		}
		// An upgrade or the next boot would bring back a line outside /etc.
		if !strings.HasPrefix(a.Path, "/etc/") || a.Line > len(lines[a.Path]) {
			d.note(Blocker, sysctlConflict, nil, "Override that file with a copy under /etc that lacks the line, or change the tuned profile.",
				"%s pghuge has set %d, and is not pghuge's to edit", sets, p.Target)
			continue
		}
		d.note(Warning, sysctlConflict, nil, "If a tool manages that file, remove the line there too.",
			"%s pghuge has set %d, so that line will be commented out", sets, p.Target)
		lines[a.Path][a.Line-1] = disabledMark + lines[a.Path][a.Line-1]
		paths = union(paths, []string{a.Path})
	}
	for _, path := range paths {
		steps = append(steps, d.write(path, actions.Content(strings.Join(lines[path], "")))...)
	}
	d.out.State.Disabled = union(d.out.State.Disabled, paths)
	return steps
}

// enableRivals takes the comments back.
func (d *decider) enableRivals() (steps []actions.Step) {
	for _, path := range d.State.Disabled {
		if content := d.Files[path].Content; content != nil {
			steps = append(steps, d.write(path, actions.Content(strings.ReplaceAll(string(content), disabledMark, "")))...)
		}
	}
	d.out.State.Disabled = nil
	return steps
}
