package policies

import (
	"strconv"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// settings plans the edits that put each target on its pages.
func (d *decider) settings() (steps []actions.Step) {
	for _, m := range d.members {
		if !m.target || !m.Counted || m.ConfigErr != nil {
			continue
		}
		if m.outOfReach() {
			if m.Mode != pgconf.On || m.moving() {
				d.noteUnreachable(m)
			}
			continue
		}
		// A deferred edit is planned too, so that what would block it shows now.
		edited, patroni := d.edited, m.Patroni
		if m.deferred {
			d.edited = map[string][]byte{}
		}
		if edits := d.turnOn(m); !m.deferred {
			steps = append(steps, edits...)
		}
		d.edited, m.Patroni = edited, patroni
	}
	return steps
}

func (d *decider) turnOn(m *member) (steps []actions.Step) {
	if m.Size != d.configuredSize(m.Cluster) {
		value, shows := m.Size.String(), strconv.FormatInt(int64(m.Size>>10), 10)
		if m.Size == d.Kernel.DefaultSize {
			value, shows = "0", "0"
		}
		steps = d.set(m, "huge_page_size", value, shows)
	}
	if m.Mode != pgconf.On {
		steps = append(steps, d.set(m, "huge_pages", string(pgconf.On), string(pgconf.On))...)
	}
	if m.Patroni != nil {
		steps = append(steps, d.catchUp(m, steps)...)
	}
	return steps
}

// set edits the line that wins, or the main file if no line sets the name.
func (d *decider) set(m *member, name, value, shows string) []actions.Step {
	path := m.ConfigFile
	winner, isSet := m.Config.Lookup(name)
	if isSet {
		path = winner.File
	}
	switch {
	case !d.policy.EditConfig:
		d.note(Warning, settingUnmanaged, m, "Set it where that file comes from, once the pool is there.",
			"%s should be %s, and postgres.edit_config is false", name, value)
		return nil
	case m.Patroni != nil:
		return d.memberSettings(m, name, value)
	case path == "":
		d.note(Blocker, settingOverridden, m, "Remove it there; a running server then needs a restart by hand.",
			"%s = %s is set by %s, which beats every file", name, winner.Value, m.Where(winner))
		return nil
	case m.ReadOnly[path] != nil:
		d.note(Blocker, configReadOnly, m, "Let "+m.Owner.Name+" write the file and its directory, or set postgres.edit_config = false and make the edit yourself.",
			"%s cannot edit %s, and pghuge does not use root's rights on a cluster's files: %v", m.Owner.Name, path, m.ReadOnly[path])
		return nil
	}
	for _, other := range d.members {
		if _, reads := other.Config.Files[path]; reads && other != m && (!other.target || other.Size != m.Size) {
			d.note(Blocker, configShared, m, "Select both with the same page size, or set "+name+" in a file of this cluster's own.",
				"%s is also read by %s, which this run does not give the same pages", path, other.Name)
			return nil
		}
	}
	step, after, err := actions.NewSetting(m.Instance, path, d.content(m, path), name, value, shows)
	if err != nil {
		d.note(Blocker, configReadOnly, m, "Correct the file.", "%v", err)
		return nil
	}
	if d.edited[path] = after; step.Before == step.After {
		return nil // a cluster that shares the file has made the edit
	}
	return []actions.Step{step}
}

func (d *decider) content(m *member, path string) []byte {
	if content, ok := d.edited[path]; ok {
		return content
	}
	return m.Config.Files[path]
}
