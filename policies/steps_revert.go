package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// revertFiles takes back the steps' changes to the system's files and the kernel arguments. A rollback then fits
// our own lines to the clusters that stay, since those may have changed since any record was right.
func revertFiles(f Facts, g goal, r Reversal, pools sizing.Pools, files *fileEditor, next *state.State) (steps []actions.Step) {
	contents := map[string]actions.Content{}
	ownDir := map[string]bool{}
	change := func(path string, edit func(actions.Content) actions.Content) {
		if _, seen := contents[path]; !seen {
			contents[path] = f.Files[path].Content
		}
		contents[path] = edit(contents[path])
	}
	bootChanged := false
	for _, past := range slices.Backward(r.Steps) {
		switch step := past.Step.(type) {
		case *actions.File:
			change(step.Path, step.Revert)
			ownDir[step.Path] = step.OwnDir
		case *actions.BootArgs:
			bootChanged = true
		}
	}

	counts := maps.Clone(next.BootArgs)
	if !r.Failed {
		ours := ""
		way := route(f, g.policy, pools.Of(f.Kernel.DefaultSize))
		switch way {
		case config.ReserveSysctl:
			ours = sysctlLines(f, g, pools, *next)
		case config.ReserveCmdline:
			ours = onDemandLines(f, g.policy, pools, *next)
		}
		change(SysctlFile, func(content actions.Content) actions.Content { return withSysctl(content, ours) })
		contents[GuardFile] = nil
		if way == config.ReserveNone {
			for _, path := range f.State.Disabled {
				change(path, enabled)
			}
			next.Disabled = nil
		}
		for _, path := range unusedHooks(f.State, *next) {
			if _, recorded := ownDir[path]; !recorded {
				ownDir[path] = true
			}
			change(path, func(content actions.Content) actions.Content { return withHook(content, "") })
		}
		maps.DeleteFunc(counts, func(pageSize size.PageSize, _ size.Pages) bool {
			return !slices.ContainsFunc(next.Clusters, func(m state.Managed) bool { return m.PageSize == pageSize })
		})
		for pageSize := range counts {
			if p := pools.Of(pageSize); p.InUse {
				counts[pageSize] = p.Target
			}
		}
	}

	for _, path := range slices.Sorted(maps.Keys(contents)) {
		planned := files.write(path, contents[path])
		file, read := f.Files[path]
		dirIsToGo := ownDir[path] && contents[path] == nil
		dirIsThere := read && !file.NoDir
		if len(planned) == 0 && dirIsToGo && dirIsThere {
			planned = []actions.Step{&actions.File{Path: path}} // a run got as far as the directory
		}
		for _, step := range planned {
			step.(*actions.File).OwnDir = ownDir[path]
		}
		steps = append(steps, planned...)
	}
	if bootChanged || !r.Failed && !maps.Equal(counts, f.State.BootArgs) {
		steps = append(steps, files.bootArgs(f, g, counts, next)...)
	}
	return steps
}

// unusedHooks lists the drop-ins that serve a cluster of one state and none of the next.
func unusedHooks(current, next state.State) (paths []string) {
	for _, m := range current.Clusters {
		shares := func(other state.Managed) bool { return hookFile(other.Unit) == hookFile(m.Unit) }
		if m.Unit != "" && !slices.ContainsFunc(next.Clusters, shares) {
			paths = append(paths, hookFile(m.Unit))
		}
	}
	return paths
}
