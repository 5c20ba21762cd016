package kernel

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

// tunedDirs is in rising precedence. tuned 2.23 moved profiles into a directory of their own.
var tunedDirs = []string{"/usr/lib/tuned", "/usr/lib/tuned/profiles", "/etc/tuned", "/etc/tuned/profiles"}

// tuned is the active profiles, merged as tuned's own loader does it.
type tuned struct {
	root safefile.Root
	// main is tuned-main.conf.
	main      tunedLines
	loaded    map[string]bool
	units     []*tunedUnit
	defined   tunedLines
	variables map[string]string
}

// tunedUnit is the sections of one name.
type tunedUnit struct {
	name, kind string
	enabled    bool
	// settings say how tuned treats the section, and lines is what it sets.
	settings, lines tunedLines
}

type tunedLine struct {
	entry
	section, path string
	number        int
}

type tunedLines []tunedLine

// get is the last value of a key, or "".
func (l tunedLines) get(key string) string {
	for _, line := range slices.Backward(l) {
		if line.key == key {
			return line.value
		}
	}
	return ""
}

func (l tunedLines) where(keep func(tunedLine) bool) tunedLines {
	return slices.DeleteFunc(slices.Clone(l), func(line tunedLine) bool { return !keep(line) })
}

func loadTuned(root safefile.Root) *tuned {
	t := &tuned{root: root, loaded: map[string]bool{}, variables: map[string]string{}}
	_, t.main = t.read("/etc/tuned/tuned-main.conf")
	t.load(strings.Fields(root.Text("/etc/tuned/active_profile") + " " + root.Text("/etc/tuned/post_loaded_profile")))
	seen := map[string]bool{}
	for _, line := range t.defined {
		if seen[line.key] {
			continue
		}
		seen[line.key] = true
		line.value = t.defined.get(line.key)
		definitions := tunedLines{line}
		if line.key == "include" {
			_, definitions = t.read(line.value)
		}
		for _, d := range definitions {
			t.variables[d.key] = t.expand(d.value)
		}
	}
	return t
}

// load merges profiles, each after those that it includes.
func (t *tuned) load(names []string) {
	dirs := tunedDirs
	if own := tunedList(t.main.get("profile_dirs")); len(own) > 0 {
		dirs = own
	}
	for _, name := range names {
		for _, dir := range slices.Backward(dirs) {
			// A profile may include the stock one of its own name, which is then the next match.
			file := path.Join(dir, path.Base(strings.TrimPrefix(name, "-")), "tuned.conf")
			if t.loaded[file] || !t.root.Exists(file) {
				continue
			}
			t.loaded[file] = true
			sections, lines := t.read(file)
			in := func(section string) tunedLines {
				return lines.where(func(line tunedLine) bool { return line.section == section })
			}
			t.load(tunedList(in("main").get("include")))
			for _, section := range sections {
				t.merge(section, in(section))
			}
			break
		}
	}
}

var tunedSettings = []string{"type", "enabled", "replace", "prepend", "drop", "priority", "devices",
	"devices_udev_regex", "cpuinfo_regex", "uname_regex", "script_pre", "script_post"}

// merge adds one profile's section. The type and whether it is enabled are never inherited.
func (t *tuned) merge(name string, section tunedLines) {
	isSetting := func(line tunedLine) bool { return slices.Contains(tunedSettings, line.key) }
	settings := section.where(isSetting)
	lines := slices.DeleteFunc(section, isSetting)
	on := func(value string) bool { return value == "true" || value == "True" || value == "1" }
	kind := cmp.Or(settings.get("type"), name)
	replace := on(settings.get("replace"))
	if kind == "variables" {
		if replace {
			t.defined = nil
		}
		t.defined = append(t.defined, lines...)
		return
	}
	unit := t.unit(name)
	if replace {
		unit.settings = nil
		unit.lines = nil
	}
	unit.kind = kind
	unit.enabled = on(cmp.Or(settings.get("enabled"), "true"))
	dropped := tunedList(settings.get("drop"))
	unit.settings = append(unit.settings, settings...)
	unit.lines = append(unit.lines.where(func(l tunedLine) bool { return !slices.Contains(dropped, l.key) }), lines...)
}

// unit returns the unit of a name, and adds it if it is new.
func (t *tuned) unit(name string) *tunedUnit {
	for _, unit := range t.units {
		if unit.name == name {
			return unit
		}
	}
	unit := &tunedUnit{name: name}
	t.units = append(t.units, unit)
	return unit
}

var (
	tunedComment  = regexp.MustCompile(`^\s*[#;].*|\s#.*`)
	tunedSection  = regexp.MustCompile(`^\[(.+)\]`)
	tunedVariable = regexp.MustCompile(`\$\{(\w+)\}`)
)

// read follows Python's configparser, for which a line that is indented further continues the value above it.
func (t *tuned) read(file string) (sections []string, lines tunedLines) {
	target, _ := t.root.Resolve(file)
	content, _ := t.root.ReadFile(target)
	section := ""
	valueIndent := -1 // of the line whose value may go on, if there is one
	for i, raw := range strings.Split(string(content), "\n") {
		text := strings.TrimSpace(tunedComment.ReplaceAllString(raw, ""))
		text = strings.ReplaceAll(text, "${i:PROFILE_DIR}", path.Dir(file))
		indent := len(raw) - len(strings.TrimLeft(raw, " \t"))
		key, value, assigns := strings.Cut(text, "=")
		switch header := tunedSection.FindStringSubmatch(text); {
		case text == "":
		case valueIndent >= 0 && indent > valueIndent:
			last := &lines[len(lines)-1]
			last.value = strings.TrimSpace(last.value + "\n" + text)
		case header != nil:
			section = header[1]
			valueIndent = -1
			if !slices.Contains(sections, section) {
				sections = append(sections, section)
			}
		case assigns:
			lines = append(lines, tunedLine{entry{strings.TrimSpace(key), strings.TrimSpace(value)}, section, target, i + 1})
			valueIndent = indent
		}
	}
	return sections, lines
}

// expand puts in the variables. It leaves functions as they are, since one can run any program.
func (t *tuned) expand(text string) string {
	return tunedVariable.ReplaceAllStringFunc(text, func(use string) string {
		return cmp.Or(t.variables[strings.Trim(use, "${}")], use)
	})
}

func tunedList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n,;", r) })
}
