package policies

import (
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/policies/state"
)

// Our own files. SysctlFile sorts after those of packages and people, and GuardFile after that.
const (
	SysctlFile = "/etc/sysctl.d/zz-pghuge.conf"
	GuardFile  = "/run/sysctl.d/zzz-pghuge-guard.conf"

	header = "# Written by pghuge; `pghuge rollback` takes it back.\n"
)

// FilesToRead names the system's files that a decision may change, past those that steps have changed.
func FilesToRead(f Facts, past []actions.Past) []string {
	paths := append([]string{SysctlFile, GuardFile}, f.State.Disabled...)
	for _, a := range f.Sysctl {
		paths = append(paths, a.Path)
	}
	for _, c := range f.Clusters {
		if c.Unit != "" {
			paths = append(paths, hookFile(c.Unit))
		}
	}
	for _, step := range past {
		if file, ok := step.Step.(*actions.File); ok {
			paths = append(paths, file.Path)
		}
	}
	return state.Union(paths, nil)
}

// fileEditor plans changes to the system's files.
type fileEditor struct {
	found    map[string]File
	findings finding.List
}

// write plans the step that gives a file some content, if it has another.
func (e *fileEditor) write(path string, content actions.Content) []actions.Step {
	file := e.found[path]
	if file.Err != nil {
		e.findings.Block(finding.FileUnusable, "", "Repair or remove it.", "cannot read %s: %v", path, file.Err)
		return nil
	}
	if file.Content.Same(content) {
		return nil
	}
	return []actions.Step{&actions.File{
		Path: path, Before: file.Content, After: content, OwnDir: file.NoDir,
		Unit: strings.HasPrefix(path, "/etc/systemd/"),
	}}
}

// withOurs puts our lines in place of those that isOurs recognises, and keeps what others have added to our file.
func withOurs(content actions.Content, ours string, isOurs func(line string) bool) actions.Content {
	theirs := slices.DeleteFunc(slices.Collect(strings.Lines(string(content))), func(line string) bool {
		return line == header || isOurs(line)
	})
	if ours != "" {
		ours = header + ours
	}
	if all := ours + strings.Join(theirs, ""); all != "" {
		return actions.Content(all)
	}
	return nil
}
