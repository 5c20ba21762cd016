package policies

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// settingsEditor plans edits of the clusters' settings, each on the files as the ones before have left them.
type settingsEditor struct {
	policy      Policy
	defaultSize size.PageSize
	clusters    []*cluster

	edited   map[string][]byte
	members  map[*cluster]*postgres.Member
	steps    map[*cluster][]actions.Step
	findings finding.List
}

// settingsStore is where a cluster's settings are kept.
type settingsStore interface {
	// writable reports whether a change there would reach the server, and says what to do if not.
	writable(c *cluster) bool
	set(c *cluster, name, value, shows string)
	// finish plans what makes the edits count, and revert takes back those of past steps, newest first.
	finish(c *cluster)
	revert(c *cluster, past []actions.Past)
}

func newSettingsEditor(f Facts, g goal) *settingsEditor {
	return &settingsEditor{
		policy: g.request.Options.Policy, defaultSize: f.Kernel.DefaultSize, clusters: g.clusters,
		edited: map[string][]byte{}, members: map[*cluster]*postgres.Member{}, steps: map[*cluster][]actions.Step{},
	}
}

func (e *settingsEditor) store(c *cluster) settingsStore {
	if c.Abilities().WritesSettings {
		return patroniYAML{e}
	}
	return configFiles{e}
}

// turnOn plans the edits that put a cluster on its pages.
func (e *settingsEditor) turnOn(c *cluster) {
	if !e.store(c).writable(c) {
		return
	}
	if c.Size == e.defaultSize && c.Size != c.configured {
		e.set(c, "huge_page_size", "0", "0")
	} else if c.Size != c.configured {
		e.set(c, "huge_page_size", c.Size.String(), strconv.FormatInt(int64(c.Size>>10), 10))
	}
	if c.Mode != pgconf.On {
		e.set(c, "huge_pages", string(pgconf.On), string(pgconf.On))
	}
	e.store(c).finish(c)
}

// set plans one setting. shows is what the binary must say of it afterwards.
func (e *settingsEditor) set(c *cluster, name, value, shows string) {
	if e.policy.EditConfig {
		e.store(c).set(c, name, value, shows)
	} else {
		e.findings.Warn(finding.SettingUnmanaged, c.Name, "Set it where that file comes from, once the pool is there.",
			"%s should be %s, and postgres.edit_config is false", name, value)
	}
}

// revert looks in postgresql.conf too for a cluster that has since come under a launcher with settings of its own.
func (e *settingsEditor) revert(c *cluster, past []actions.Past) {
	if e.store(c).revert(c, past); c.Abilities().WritesSettings {
		configFiles{e}.revert(c, past)
	}
}

// reconfigure gives the goal's copy of a cluster the settings that it will have after the edits.
func (e *settingsEditor) reconfigure(c *cluster) {
	if c.Patroni = (patroniYAML{e}).member(c); c.ConfigErr == nil {
		files := maps.Clone(c.Config.Files)
		for path := range files {
			files[path] = e.content(c, path)
		}
		config, err := pgconf.Load(inMemory(files), c.ConfigFile, filepath.Join(c.DataDir, "postgresql.auto.conf"))
		c.Configure(config.With(pgconf.ParseCommandLine(c.Options).Settings), err)
	}
}

func (e *settingsEditor) content(c *cluster, path string) []byte {
	if content, ok := e.edited[path]; ok {
		return content
	}
	return c.Config.Files[path]
}

// configFiles is postgresql.conf and what it includes.
type configFiles struct{ *settingsEditor }

func (configFiles) writable(*cluster) bool { return true }
func (configFiles) finish(*cluster)        {}

// set edits the line that wins, or the main file if no line sets the name.
func (e configFiles) set(c *cluster, name, value, shows string) {
	path := c.ConfigFile
	winner, isSet := c.Config.Lookup(name)
	if isSet {
		path = winner.File
	}
	sharing := slices.IndexFunc(e.clusters, func(other *cluster) bool {
		_, reads := other.Config.Files[path]
		return reads && other != c && (!other.target || other.Size != c.Size)
	})
	switch {
	case path == "":
		e.findings.Block(finding.SettingOverridden, c.Name,
			"Remove it there; a running server then needs a restart by hand.",
			"%s = %s is set by %s, which beats every file", name, winner.Value, c.Where(winner))
	case c.ReadOnly[path] != nil:
		e.findings.Block(finding.ConfigReadOnly, c.Name,
			"Let "+c.Owner.Name+" write the file and its directory, or set postgres.edit_config = false and make the edit yourself.",
			"%s cannot edit %s, and pghuge does not use root's rights on a cluster's files: %v", c.Owner.Name, path,
			c.ReadOnly[path])
	case sharing >= 0:
		e.findings.Block(finding.ConfigShared, c.Name,
			"Select both with the same page size, or set "+name+" in a file of this cluster's own.",
			"%s is also read by %s, which this run does not give the same pages", path, e.clusters[sharing].Name)
	default:
		step, after, err := actions.NewSetting(c.Instance, path, e.content(c, path), name, value, shows)
		if err != nil {
			e.findings.Block(finding.ConfigReadOnly, c.Name, "Correct the file.", "%v", err)
		} else if step.Before != step.After { // or a cluster that shares the file has made the edit
			e.steps[c], e.edited[path] = append(e.steps[c], step), after
		}
	}
}

func (e configFiles) revert(c *cluster, past []actions.Past) {
	for _, record := range slices.Backward(past) {
		setting, ok := record.Step.(*actions.Setting)
		if !ok || setting.Instance.DataDir != c.DataDir || setting.Revert {
			continue
		}
		if c.ConfigErr != nil && c.Config.Files[setting.Path] == nil {
			e.findings.Block(finding.StartWouldFail, c.Name, "Correct that, then roll back.",
				"cannot read its configuration: %v", c.ConfigErr)
		} else if step, after := setting.Reversal(c.Instance, e.content(c, setting.Path)); step != nil {
			e.steps[c], e.edited[setting.Path] = append(e.steps[c], step), after
		} else if s, ok := c.Config.Lookup(setting.Edit.Name); ok && record.Done && s.Value != setting.Edit.Value {
			e.findings.Note(finding.SettingKept, c.Name, "",
				"%s was changed since, in %s, and stays as it is", s.Name, c.Where(s))
		}
	}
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
