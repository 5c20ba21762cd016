package kernel

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Stage says who applies an Assignment. Stages are in the order in which they win.
type Stage int

// The stages of a boot.
const (
	// SysctlDir is systemd-sysctl reading the sysctl.d directories.
	SysctlDir Stage = iota
	// SysctlConf is /etc/sysctl.conf, which `sysctl --system` and tuned apply last, whether or not systemd reads it.
	SysctlConf
	// Tuned is the active tuned profile.
	Tuned
)

// Assignment is one line that sets the count of the default pool.
type Assignment struct {
	Stage Stage
	// Name is the file's name in sysctl.d, which orders it. Path is where the line really is, behind any link.
	Name, Path string
	Line       int
	// Pages is -1 for a value that is not a plain number, such as a tuned variable.
	Pages size.Pages
	// ByHand marks a line of an /etc/sysctl.conf that no boot reads, as on Debian 13, and only `sysctl --system` does.
	ByHand bool
}

// sysctlDirs is in falling precedence for files of the same name.
var sysctlDirs = []string{"/etc/sysctl.d", "/run/sysctl.d", "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d",
	"/lib/sysctl.d"}

// ReadAssignments lists the lines that set vm.nr_hugepages at boot, in the order applied: the last one wins.
func ReadAssignments(root safefile.Root) []Assignment {
	files := map[string]string{}
	for _, dir := range slices.Backward(sysctlDirs) {
		for _, file := range root.Glob(dir + "/[^.]*.conf") {
			files[path.Base(file)] = file
		}
	}
	var all []Assignment
	profiles := tunedProfiles(root)
	read := func(stage Stage, file, section string) {
		target, err := root.Resolve(file)
		if err != nil {
			return
		}
		content, _ := root.ReadFile(target) // a link to /dev/null masks a file
		for _, a := range ParseAssignments(string(content), section) {
			a.Stage, a.Name, a.Path = stage, path.Base(file), target
			// A file that is read twice, as /etc/sysctl.conf is through 99-sysctl.conf, counts where it is read last.
			others := slices.DeleteFunc(slices.Clone(all),
				func(b Assignment) bool { return b.Path == a.Path && b.Line == a.Line })
			a.ByHand = stage == SysctlConf && len(others) == len(all) && len(profiles) == 0
			all = append(others, a)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		read(SysctlDir, files[name], "")
	}
	read(SysctlConf, "/etc/sysctl.conf", "")
	for _, profile := range profiles {
		read(Tuned, profile, "sysctl")
	}
	return all
}

var kernelNumber = regexp.MustCompile(`^(0[xX][[:xdigit:]]+|\d+)$`)

// ParseAssignments finds the lines of one file that set the pool, in the given INI section if there is one.
func ParseAssignments(content, section string) []Assignment {
	var found []Assignment
	for line, entry := range entries(content, section) {
		// A leading dash only silences errors, and keys may use slashes and globs.
		key := strings.ReplaceAll(strings.TrimPrefix(entry.key, "-"), ".", "/")
		plain, _ := path.Match(key, "vm/nr_hugepages")
		if plain || key == "vm/nr_hugepages_mempolicy" {
			// The kernel reads 0x10 and 010 too, but not Go's other forms.
			pages, err := strconv.ParseInt(entry.value, 0, 64)
			if err != nil || pages < 0 || !kernelNumber.MatchString(entry.value) {
				pages = -1
			}
			found = append(found, Assignment{Line: line, Pages: size.Pages(pages)})
		}
	}
	return found
}

type entry struct{ key, value string }

// entries yields the key=value lines of a section with their line numbers.
func entries(content, section string) func(func(int, entry) bool) {
	return func(yield func(int, entry) bool) {
		current := ""
		for i, line := range strings.Split(content, "\n") {
			line = strings.TrimSpace(line)
			if section != "" && strings.HasPrefix(line, "[") {
				current = strings.Trim(line, "[]")
			}
			key, value, ok := strings.Cut(line, "=")
			if !ok || current != section || line[0] == '#' || line[0] == ';' {
				continue
			}
			if !yield(i+1, entry{strings.TrimSpace(key), strings.TrimSpace(value)}) {
				return
			}
		}
	}
}
