package policies

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// revertSettings takes our lines back, newest first, and enrols each cluster as it will be configured then.
func (d *decider) revertSettings(r Reversal) (steps []actions.Step) {
	for _, c := range d.Clusters {
		m := d.newMember(c)
		m.Selected = true
		if c.Patroni != nil {
			steps = append(steps, d.revertMember(m, r.Steps)...)
		}
		for _, past := range slices.Backward(r.Steps) {
			setting, ok := past.Step.(*actions.Setting)
			if !ok || setting.Instance.DataDir != c.DataDir || setting.Revert {
				continue
			}
			if c.ConfigErr != nil && c.Config.Files[setting.Path] == nil {
				d.note(Blocker, startWouldFail, m, "Correct that, then roll back.", "cannot read its configuration: %v", c.ConfigErr)
				continue
			}
			step, after := setting.Reversal(c.Instance, d.content(m, setting.Path))
			if step != nil {
				steps, d.edited[setting.Path] = append(steps, step), after
			} else if s, ok := c.Config.Lookup(setting.Edit.Name); ok && past.Done && s.Value != setting.Edit.Value {
				d.note(Info, settingKept, m, "", "%s was changed since, in %s, and stays as it is", s.Name, c.Where(s))
			}
		}
	}
	for _, m := range d.members {
		if m.ConfigErr == nil {
			files := maps.Clone(m.Config.Files)
			for path := range files {
				files[path] = d.content(m, path)
			}
			config, err := pgconf.Load(inMemory(files), m.ConfigFile, filepath.Join(m.DataDir, "postgresql.auto.conf"))
			m.Configure(config.With(pgconf.ParseCommandLine(m.Options).Settings), err)
		}
		if !m.deferred {
			m.Size = d.configuredSize(m.Cluster)
		}
		d.count(m, d.leftStopped(m))
	}
	return steps
}

// inMemory is a configuration that is not on disk yet.
type inMemory map[string][]byte

func (files inMemory) ReadFile(path string) ([]byte, error) {
	if content, ok := files[path]; ok {
		return content, nil
	}
	return nil, fs.ErrNotExist
}

func (files inMemory) ListFiles(dir string) (names []string, err error) {
	for path := range files {
		if filepath.Dir(path) == filepath.Clean(dir) {
			names = append(names, filepath.Base(path))
		}
	}
	return names, nil
}

// revertFiles takes back the system's files and the kernel arguments, except what a cluster still needs at boot.
func (d *decider) revertFiles(r Reversal) (steps []actions.Step) {
	keep := false
	for _, p := range d.pools {
		if p.Managed && !p.inUse && p.Target > p.first.Pages && p.Need > 0 && !r.Failed {
			keep, d.out.Unfinished = true, true
			d.note(Warning, pagesStillHeld, nil, "Set huge_pages = try and run `pghuge rollback` again.",
				"a cluster has huge_pages = on that pghuge did not set, so the %d pages of %s that it needs stay, at boot too", p.Need, p.Size)
		}
	}
	if keep {
		return nil
	}

	contents, madeDir := map[string]actions.Content{}, map[string]bool{}
	bootChanged := false
	for _, past := range slices.Backward(r.Steps) {
		switch step := past.Step.(type) {
		case *actions.File:
			if _, seen := contents[step.Path]; !seen {
				contents[step.Path] = d.Files[step.Path].Content
			}
			contents[step.Path], madeDir[step.Path] = step.Revert(contents[step.Path]), step.OwnDir
		case *actions.BootArgs:
			bootChanged = true
		}
	}
	counts := maps.Clone(r.Before.State.BootArgs)
	if !r.Failed {
		// The clusters that stay may have grown since the count that returns here was right.
		contents[GuardFile] = nil
		if p := d.pool(d.Kernel.DefaultSize); d.route(p) == reserveSysctl {
			if _, reverted := contents[SysctlFile]; !reverted {
				contents[SysctlFile] = d.Files[SysctlFile].Content
			}
			contents[SysctlFile] = d.withCount(contents[SysctlFile], p)
		}
		for pageSize := range counts {
			if p := d.pool(pageSize); p.inUse {
				counts[pageSize] = p.Target
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(contents)) {
		planned := d.write(path, contents[path])
		if len(planned) == 0 && madeDir[path] && contents[path] == nil && !d.Files[path].NoDir {
			planned = []actions.Step{&actions.File{Path: path}} // a run got as far as the directory
		}
		for _, step := range planned {
			step.(*actions.File).OwnDir = madeDir[path]
		}
		steps = append(steps, planned...)
	}
	if bootChanged {
		steps = append(steps, d.bootArgs(counts)...)
	}
	return steps
}
