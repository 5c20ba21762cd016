package policies

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
)

// settingsEditor plans edits of the clusters' settings, each on the files as the ones before have left them.
type settingsEditor struct {
	policy      config.Policy
	defaultSize size.PageSize
	clusters    []*ClusterGoal

	edited   map[string][]byte
	members  map[*ClusterGoal]*cluster.Member
	steps    map[*ClusterGoal][]actions.Step
	findings finding.List
}

// settingsStore is where a cluster's settings are kept.
type settingsStore interface {
	// writable reports whether a change there would reach the server, and says what to do if not.
	writable(c *ClusterGoal) bool
	set(c *ClusterGoal, name, value, shows string)
	// finish plans what makes the edits count, and revert takes back those of past steps, newest first.
	finish(c *ClusterGoal)
	revert(c *ClusterGoal, past []actions.Past)
}

func newSettingsEditor(f Facts, g goal) *settingsEditor {
	return &settingsEditor{
		policy: g.request.Options.Policy, defaultSize: f.Kernel.DefaultSize, clusters: g.clusters,
		edited: map[string][]byte{}, members: map[*ClusterGoal]*cluster.Member{}, steps: map[*ClusterGoal][]actions.Step{},
	}
}

func (e *settingsEditor) store(c *ClusterGoal) settingsStore {
	if launchers.Abilities(c.Cluster).WritesSettings {
		return patroniYAML{e}
	}
	return configFiles{e}
}

// turnOn plans the edits that put a cluster on its pages.
func (e *settingsEditor) turnOn(c *ClusterGoal) {
	if !e.store(c).writable(c) {
		return
	}
	if c.Size == e.defaultSize && c.Size != c.ConfiguredSize {
		e.set(c, "huge_page_size", "0", "0")
	} else if c.Size != c.ConfiguredSize {
		e.set(c, "huge_page_size", c.Size.String(), strconv.FormatInt(int64(c.Size>>10), 10))
	}
	if c.Mode != pgconf.On {
		e.set(c, "huge_pages", string(pgconf.On), string(pgconf.On))
	}
	e.store(c).finish(c)
}

// turnDown plans the edit that lets a cluster start without huge pages.
func (e *settingsEditor) turnDown(c *ClusterGoal, mode string) {
	if e.store(c).writable(c) {
		e.set(c, "huge_pages", mode, mode)
	}
}

// set plans one setting. shows is what the binary must say of it afterwards.
func (e *settingsEditor) set(c *ClusterGoal, name, value, shows string) {
	switch {
	case c.MayEdit(e.policy):
		e.store(c).set(c, name, value, shows)
	case e.policy.EditConfig:
		e.findings.Warn(finding.SettingUnmanaged, c.Name,
			"Once every node has its pool, set postgres.edit_shared = true and apply again.",
			"%s is not set to %s: %s may start it from the same disk on a host that has no pool", name, value,
			launchers.Abilities(c.Cluster).Name)
	default:
		e.findings.Warn(finding.SettingUnmanaged, c.Name, "Set it where that file comes from, once the pool is there.",
			"%s should be %s, and postgres.edit_config is false", name, value)
	}
}

// revert looks in postgresql.conf too for a cluster that has since come under a launcher with settings of its own.
func (e *settingsEditor) revert(c *ClusterGoal, past []actions.Past) {
	e.store(c).revert(c, past)
	if launchers.Abilities(c.Cluster).WritesSettings {
		configFiles{e}.revert(c, past)
	}
}

// reconfigure gives the goal's copy of a cluster the settings that it will have after the edits.
func (e *settingsEditor) reconfigure(c *ClusterGoal) {
	c.Patroni = (patroniYAML{e}).member(c)
	if c.ConfigErr == nil {
		files := maps.Clone(c.Config.Files)
		for path := range files {
			files[path] = e.content(c, path)
		}
		loaded, err := pgconf.Load(inMemory(files), c.ConfigFile, filepath.Join(c.DataDir, "postgresql.auto.conf"))
		c.Configure(loaded.With(pgconf.ParseCommandLine(c.Options).Settings), err)
	}
}

func (e *settingsEditor) content(c *ClusterGoal, path string) []byte {
	if content, ok := e.edited[path]; ok {
		return content
	}
	return c.Config.Files[path]
}

// configFiles is postgresql.conf and what it includes.
type configFiles struct{ *settingsEditor }

func (configFiles) writable(*ClusterGoal) bool { return true }
func (configFiles) finish(*ClusterGoal)        {}

// fileFor is the file with the line that wins, or the main file if no line sets the name. Where the owner may only read
// that, it is postgresql.auto.conf, which beats it: with root's rights, an include would let the owner choose the file.
func (e configFiles) fileFor(c *ClusterGoal, name string) string {
	path := c.ConfigFile
	auto := filepath.Join(c.DataDir, "postgresql.auto.conf")
	if winner, isSet := c.Config.Lookup(name); isSet {
		path = winner.File
	}
	if _, exists := c.Config.Files[auto]; c.ReadOnly[path] == nil || !exists || c.ReadOnly[auto] != nil {
		return path
	}
	e.findings.Note(finding.ConfigReadOnly, c.Name, "",
		"%s may only read %s, so %s goes into postgresql.auto.conf", c.Owner.Name, path, name)
	return auto
}

func (e configFiles) set(c *ClusterGoal, name, value, shows string) {
	path := e.fileFor(c, name)
	winner, _ := c.Config.Lookup(name)
	sharing := slices.IndexFunc(e.clusters, func(other *ClusterGoal) bool {
		_, reads := other.Config.Files[path]
		getsSamePages := other.target && other.Size == c.Size
		return reads && other != c && !getsSamePages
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
			e.steps[c] = append(e.steps[c], step)
			e.edited[path] = after
			e.noteBaseBackup(c, step)
		}
	}
}

// noteBaseBackup tells of an `on` that a base backup takes along.
func (e configFiles) noteBaseBackup(c *ClusterGoal, step *actions.Setting) {
	if step.Edit.Value == string(pgconf.On) && strings.HasPrefix(step.Path, c.DataDir+"/") {
		e.findings.Note(finding.InBaseBackup, c.Name,
			"Give a new replica or a restore its pool first, or add huge_pages = try to its postgresql.auto.conf.",
			"a base backup copies %s, and with huge_pages = on it does not start on a host that has no pool", step.Path)
	}
}

func (e configFiles) revert(c *ClusterGoal, past []actions.Past) {
	for _, record := range slices.Backward(past) {
		setting, ok := record.Step.(*actions.Setting)
		if !ok || setting.Instance.DataDir != c.DataDir || setting.Revert {
			continue
		}
		if c.ConfigErr != nil && c.Config.Files[setting.Path] == nil {
			e.findings.Block(finding.StartWouldFail, c.Name, "Correct that, then roll back.",
				"cannot read its configuration: %v", c.ConfigErr)
		} else if step, after := setting.Reversal(c.Instance, e.content(c, setting.Path)); step != nil {
			e.steps[c] = append(e.steps[c], step)
			e.edited[setting.Path] = after
		} else if record.Done && len(e.steps[c]) == 0 {
			e.noteKept(c, setting.Edit)
		}
	}
	e.dropIdleEdits(c)
}

// dropIdleEdits leaves out the edits of each file that ends as it is now, such as those that take back a rescue and
// the apply before it.
func (e *settingsEditor) dropIdleEdits(c *ClusterGoal) {
	e.steps[c] = slices.DeleteFunc(e.steps[c], func(step actions.Step) bool {
		edit, is := step.(*actions.Setting)
		return is && bytes.Equal(e.edited[edit.Path], c.Observed.Config.Files[edit.Path])
	})
}

// noteKept tells of a setting that someone has changed since pghuge's edit.
func (e configFiles) noteKept(c *ClusterGoal, edit pgconf.Edit) {
	if s, isSet := c.Config.Lookup(edit.Name); isSet && s.Value != edit.Value {
		e.findings.Note(finding.SettingKept, c.Name, "",
			"%s was changed since, in %s, and stays as it is", s.Name, c.Where(s))
	}
}

// stayOff is for a server that returns to try and that only its supervisor restarts. On try it would take its pages
// again each time. So it gets off, which the rollback after that restart takes back.
func (e *settingsEditor) stayOff(clusters []*ClusterGoal) {
	for _, c := range clusters {
		wouldRetake := c.Leaves && c.Mode == pgconf.Try && c.supervised()
		if !wouldRetake || !e.policy.EditConfig {
			continue
		}
		configFiles{e}.set(c, "huge_pages", string(pgconf.Off), string(pgconf.Off))
		e.dropIdleEdits(c) // an earlier rollback may have come this far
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
