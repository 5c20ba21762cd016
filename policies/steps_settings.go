package policies

import (
	"bytes"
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
	switch {
	case c.mayEdit(e.policy):
		e.store(c).set(c, name, value, shows)
	case e.policy.EditConfig:
		e.findings.Warn(finding.SettingUnmanaged, c.Name,
			"Once every node has its pool, set postgres.edit_shared = true and apply again.",
			"%s is not set to %s: %s may start it from the same disk on a host that has no pool", name, value,
			c.Abilities().Name)
	default:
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

// fileFor is the file with the line that wins, or the main file if no line sets the name. Where the owner may only read
// that, it is postgresql.auto.conf, which beats it: with root's rights, an include would let the owner choose the file.
func (e configFiles) fileFor(c *cluster, name string) string {
	path, auto := c.ConfigFile, filepath.Join(c.DataDir, "postgresql.auto.conf")
	if winner, isSet := c.Config.Lookup(name); isSet {
		path = winner.File
	}
	if _, exists := c.Config.Files[auto]; c.ReadOnly[path] == nil || !exists || c.ReadOnly[auto] != nil {
		return path
	}
	e.findings.Note(finding.ConfigReadOnly, c.Name, "A base backup copies that file: give a new replica its pool first.",
		"%s may only read %s, so %s goes into postgresql.auto.conf", c.Owner.Name, path, name)
	return auto
}

func (e configFiles) set(c *cluster, name, value, shows string) {
	path := e.fileFor(c, name)
	winner, _ := c.Config.Lookup(name)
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
		} else if s, ok := c.Config.Lookup(setting.Edit.Name); ok && record.Done && s.Value != setting.Edit.Value &&
			len(e.steps[c]) == 0 {
			e.findings.Note(finding.SettingKept, c.Name, "",
				"%s was changed since, in %s, and stays as it is", s.Name, c.Where(s))
		}
	}
}

// stayOff is for a server that returns to try and that only its supervisor restarts. On try it would take its pages
// again each time. So it gets off, which the rollback after that restart takes back.
func (e *settingsEditor) stayOff(clusters []*cluster) {
	for _, c := range clusters {
		if !c.leaves || c.Mode != pgconf.Try || !c.supervised() || !e.policy.EditConfig {
			continue
		}
		configFiles{e}.set(c, "huge_pages", string(pgconf.Off), string(pgconf.Off))
		unchanged := func(step actions.Step) bool {
			path := step.(*actions.Setting).Path
			return bytes.Equal(e.edited[path], c.observed.Config.Files[path]) // an earlier rollback has come this far
		}
		e.steps[c] = slices.DeleteFunc(e.steps[c], unchanged)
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
