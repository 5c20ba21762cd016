package systemd

import (
	"path"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Need is a path, or a glob, without which a unit does not start.
type Need struct{ Setting, File, Path string }

// Needs lists the paths that the unit's settings insist on and that it does not make itself.
func (u Unit) Needs() (needs []Need) {
	if u.Value("RootDirectory")+u.Value("RootImage")+u.Value("BindPaths")+u.Value("BindReadOnlyPaths") != "" {
		return nil // its paths are not the host's
	}
	// An optional path begins with "-", and so is not absolute. Another unit may make one under /run in time.
	add := func(o option, file string) {
		inRun := strings.HasPrefix(strings.TrimPrefix(file, "/var"), "/run/")
		literal := path.IsAbs(file) && !strings.Contains(file, "%")
		if literal && !inRun && !u.creates(file) {
			needs = append(needs, Need{o.name, o.file, file})
		}
	}
	for _, o := range u.all("EnvironmentFile") {
		add(o, o.value)
	}
	for _, name := range []string{"WorkingDirectory", "StandardOutput", "StandardError"} {
		value, file := u.Get(name)
		if _, output, toFile := strings.Cut(value, ":"); toFile && name != "WorkingDirectory" {
			value = path.Dir(output)
		}
		add(option{name: name, file: file}, value)
	}
	for _, o := range slices.Concat(u.checks(), u.all("ExecStart")) {
		if words := Words(o.value); len(words) > 0 {
			add(o, strings.TrimLeft(words[0], "-+!:@"))
		}
	}
	return needs
}

// checks are the commands before ExecStart whose failure ends the start.
func (u Unit) checks() []option {
	return slices.DeleteFunc(slices.Concat(u.all("ExecCondition"), u.all("ExecStartPre")), func(o option) bool {
		return strings.HasPrefix(strings.TrimLeft(o.value, "+!:@"), "-")
	})
}

// HasOwnChecks reports whether a command before ExecStart can end the start.
func (u Unit) HasOwnChecks() bool { return len(u.checks()) > 0 }

// MayCreate reports whether systemd makes dir at each start, or a command before ExecStart mentions it.
func (u Unit) MayCreate(dir string) bool {
	return u.creates(dir) || slices.ContainsFunc(u.all("ExecStartPre"), func(o option) bool {
		return strings.Contains(o.value, strings.TrimPrefix(dir, "/var"))
	})
}

func (u Unit) creates(dir string) bool {
	if strings.HasPrefix(dir, "/var/run/") {
		dir = strings.TrimPrefix(dir, "/var")
	}
	for name, parent := range map[string]string{
		"RuntimeDirectory": "/run", "StateDirectory": "/var/lib", "LogsDirectory": "/var/log", "CacheDirectory": "/var/cache",
	} {
		for _, o := range u.all(name) {
			for _, word := range Words(o.value) {
				// It makes the directories above too.
				made, _, _ := strings.Cut(word, ":")
				if strings.HasPrefix(path.Join(parent, made)+"/", path.Clean(dir)+"/") {
					return true
				}
			}
		}
	}
	return false
}

// Masked reports whether a service is masked, by its own name or its template's.
func Masked(root safefile.Root, name string) bool {
	for _, candidate := range []string{name, Template(name)} {
		for _, dir := range unitDirs {
			if file := dir + "/" + candidate; masked(root, file) || root.Exists(file) {
				return masked(root, file)
			}
		}
	}
	return false
}
