package systemd

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
)

// unitDirs is in falling precedence.
var unitDirs = []string{
	"/etc/systemd/system.control", "/run/systemd/system.control", "/etc/systemd/system", "/run/systemd/system",
	"/run/systemd/generator", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system",
}

// Unit is a service as its files define it. They, and not the manager's memory,
// decide the next start after a reload, and they can be read in an image that is not running.
type Unit struct {
	Name    string
	options []option
}

type option struct{ name, value, file string }

// Template is "a@.service" for "a@b.service", and name itself for a plain unit.
func Template(name string) string {
	if prefix, _, ok := strings.Cut(name, "@"); ok {
		return prefix + "@.service"
	}
	return name
}

// ReadUnit reads a service's file and its drop-ins. One that is absent or masked is fs.ErrNotExist.
func ReadUnit(root safefile.Root, name string) (Unit, error) {
	names := slices.Compact([]string{name, Template(name)})
	var files []string
	for _, candidate := range names {
		for _, dir := range unitDirs {
			if file := dir + "/" + candidate; files == nil && root.Exists(file) {
				files = []string{file}
			}
		}
	}
	if len(files) == 0 {
		return Unit{}, fmt.Errorf("cannot find the unit %s: %w", name, fs.ErrNotExist)
	}
	if masked(root, files[0]) {
		return Unit{}, fmt.Errorf("the unit %s is masked: %w", name, fs.ErrNotExist)
	}
	more, err := dropIns(root, names)
	if err != nil {
		return Unit{}, fmt.Errorf("cannot read the drop-ins of the unit %s: %w", name, err)
	}
	files = append(files, more...)

	u := Unit{Name: name}
	for _, file := range files {
		if masked(root, file) {
			continue
		}
		content, err := root.ReadFile(file)
		if err == nil {
			err = u.parse(file, content)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Unit{}, fmt.Errorf("cannot read the unit %s: %w", name, err)
		}
	}
	return u, nil
}

// dropIns lists the drop-ins of a unit that goes by the given names, in the order in which they apply.
func dropIns(root safefile.Root, names []string) (files []string, err error) {
	// a-b-c.service also takes those of a-b-.service and a-.service.
	prefix, _, _ := strings.Cut(names[0], "@")
	for i := len(prefix) - 1; i > 0; i-- {
		if prefix[i] == '-' {
			names = append(names, prefix[:i+1]+".service")
		}
	}
	// Of two with one file name the first found counts, and those for every service yield to all others.
	found := map[string]string{}
	for _, candidates := range [][]string{names, {"service"}} {
		for _, dir := range unitDirs {
			for _, candidate := range candidates {
				conf, err := root.ListFiles(dir + "/" + candidate + ".d")
				if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) {
					return nil, err
				}
				for _, file := range conf {
					if strings.HasSuffix(file, ".conf") && file[0] != '.' && found[file] == "" {
						found[file] = dir + "/" + candidate + ".d/" + file
					}
				}
			}
		}
	}
	for _, file := range slices.Sorted(maps.Keys(found)) {
		files = append(files, found[file])
	}
	return files, nil
}

// masked reports whether file is empty or a link to /dev/null.
func masked(root safefile.Root, file string) bool {
	target, _ := root.Readlink(file)
	info, err := root.Stat(file)
	empty := err == nil && info.Mode().IsRegular() && info.Size() == 0
	return empty || target == "/dev/null"
}

// normalize drops what systemd passes over and the library trips on: a BOM, carriage returns,
// lines that set nothing, and comments, which neither continue a line nor end a continued one.
func normalize(content string) string {
	var out strings.Builder
	continued := false
	for line := range strings.Lines(strings.TrimPrefix(content, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		switch start := strings.TrimSpace(line); {
		case strings.HasPrefix(start, "#") || strings.HasPrefix(start, ";"):
		case continued || strings.HasPrefix(start, "[") || strings.Contains(line, "="):
			out.WriteString(line + "\n")
			continued = strings.HasSuffix(line, `\`)
		}
	}
	return out.String()
}

func (u *Unit) parse(file string, content []byte) error {
	options, err := unit.DeserializeOptions(strings.NewReader(normalize(string(content))))
	if errors.Is(err, unit.ErrLineTooLong) {
		return fmt.Errorf("%s has a line over the limit of %d bytes: continue it with a backslash", file,
			unit.SYSTEMD_LINE_MAX)
	} else if err != nil {
		// The library's message quotes the line, which may hold a password.
		return fmt.Errorf("%s is not a valid unit file: check it with systemd-analyze verify", file)
	}
	prefix, instance, _ := strings.Cut(strings.TrimSuffix(u.Name, ".service"), "@")
	expand := strings.NewReplacer("\\\n", " ", "%%", "%", "%n", u.Name, "%N", strings.TrimSuffix(u.Name, ".service"),
		"%p", prefix, "%i", instance, "%I", unit.UnitNameUnescape(instance))
	for _, o := range options {
		if o.Section == "Service" {
			u.options = append(u.options, option{o.Name, expand.Replace(o.Value), file})
		}
	}
	return nil
}

// all returns a list setting, in which an empty value drops those before it.
func (u Unit) all(name string) (list []option) {
	for _, o := range u.options {
		if o.name != name {
			continue
		}
		if o.value == "" {
			list = nil
		} else {
			list = append(list, o)
		}
	}
	return list
}

// Get returns a setting of the Service section and the file that makes it.
func (u Unit) Get(name string) (value, file string) {
	list := u.all(name)
	if len(list) == 0 {
		return "", ""
	}
	return list[len(list)-1].value, list[len(list)-1].file
}

// Value is Get without the file.
func (u Unit) Value(name string) string {
	value, _ := u.Get(name)
	return value
}

// Cgroup is where the unit's processes run, whether or not it exists now.
func (u Unit) Cgroup() string {
	slice := strings.TrimSuffix(u.Value("Slice"), ".slice")
	if slice == "" {
		slice = "system"
		if prefix, _, isInstance := strings.Cut(u.Name, "@"); isInstance {
			slice += "-" + strings.ReplaceAll(prefix, "-", `\x2d`)
		}
	}
	// A slice's name spells its ancestors: a-b.slice is inside a.slice.
	group := "/"
	parts := strings.Split(slice, "-")
	for i := range parts {
		if parts[i] != "" {
			group = path.Join(group, strings.Join(parts[:i+1], "-")+".slice")
		}
	}
	return path.Join(group, u.Name)
}
