package kernel

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Stage says who applies an Assignment.
type Stage int

// The stages of a boot. Saved facts hold their numbers.
const (
	// SysctlDir is the sysctl.d directories.
	SysctlDir Stage = iota
	// SysctlConf is /etc/sysctl.conf, which `sysctl --system` and tuned apply last, whether or not systemd reads it.
	SysctlConf
	// Tuned is the active tuned profile.
	Tuned
	// Initramfs is the copy that an initramfs may still have of a line that we have commented out since.
	Initramfs
)

// DisabledMark comments out someone's line in a way that we can recognise and take back.
const DisabledMark = "#pghuge-disabled# "

// Assignment is one line that sets the count of a pool. A line with a wildcard makes one for each pool and node.
type Assignment struct {
	Stage Stage `json:"Stage"`
	// Name is the file's name in sysctl.d, which orders it. Path is where the line really is, behind any link.
	Name string `json:"Name"`
	Path string `json:"Path"`
	Line int    `json:"Line"`
	// Pages is -1 for a value that is not a plain number, such as the result of a function of tuned's.
	Pages size.Pages `json:"Pages"`
	// ByHand marks a line of an /etc/sysctl.conf that no boot reads, as on Debian 13, and only `sysctl --system` does.
	ByHand bool `json:"ByHand"`
	// Copied marks a line that dracut copies into each initramfs.
	Copied bool `json:"Copied"`

	// The rest is for tuned's lines. Size is 0 for the default size, and Node nil for the whole pool.
	Size size.PageSize `json:"Size"`
	Node *Node         `json:"Node"`
	// AtLeast and AtMost are ">" and "<" before the value.
	AtLeast bool `json:"AtLeast"`
	AtMost  bool `json:"AtMost"`
	// Shadowed marks a line that counts only once a later one for the same key is gone.
	Shadowed bool `json:"Shadowed"`
	// Reapplied says that tuned applies the count in /etc/sysctl.d after this line.
	Reapplied bool `json:"Reapplied"`
}

// PageSize is that of the pool that the line sets.
func (a Assignment) PageSize(k Facts) size.PageSize { return cmp.Or(a.Size, k.DefaultSize) }

const (
	sysctlConf = "/etc/sysctl.conf"
	poolKey    = "vm.nr_hugepages"
)

// sysctlDirs is in falling precedence for files of the same name.
var sysctlDirs = []string{"/etc/sysctl.d", "/run/sysctl.d", "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d",
	"/lib/sysctl.d"}

// ReadAssignments lists the lines that set a pool at boot, in the order applied: the last one for a pool wins.
func ReadAssignments(root safefile.Root) []Assignment {
	files := sysctlFiles(root, sysctlDirs, "[^.]*.conf")
	all := leftInInitramfs(root, files)
	dracut := UsesDracut(root)
	// A line that is applied twice, as one in /etc/sysctl.conf is through 99-sysctl.conf, counts where that is last.
	apply := func(a Assignment) (first bool) {
		before := len(all)
		all = slices.DeleteFunc(all, func(b Assignment) bool {
			sameLine := b.Path == a.Path && b.Line == a.Line
			return sameLine && a.Stage != Tuned && b.Stage != Tuned
		})
		a.Copied = dracut && a.Stage != Tuned && !strings.HasPrefix(a.Path, "/run/")
		all = append(all, a)
		return len(all) > before
	}
	for _, a := range readSysctl(root, files, func(content string) []Assignment { return ParseAssignments(content, "") }) {
		first := apply(a)
		if first && a.Stage == SysctlConf {
			all[len(all)-1].ByHand = true
		}
	}
	for _, a := range tunedAssignments(root) {
		apply(a)
	}
	return all
}

// sysctlFiles lists the files of dirs that no earlier directory hides, in the order of their names, and sysctl.conf.
func sysctlFiles(root safefile.Root, dirs []string, pattern string) (files []string) {
	byName := map[string]string{}
	for _, dir := range slices.Backward(dirs) {
		for _, file := range root.Glob(dir + "/" + pattern) {
			byName[path.Base(file)] = file
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	return append(files, sysctlConf)
}

// readSysctl lists the lines that parse finds in the files, each with its file's name, path and stage.
func readSysctl(root safefile.Root, files []string, parse func(content string) []Assignment) (all []Assignment) {
	for _, file := range files {
		target, err := root.Resolve(file)
		if err != nil {
			continue
		}
		content, _ := root.ReadFile(target) // a link to /dev/null masks a file
		for _, a := range parse(string(content)) {
			a.Name = path.Base(file)
			a.Path = target
			if file == sysctlConf {
				a.Stage = SysctlConf
			}
			all = append(all, a)
		}
	}
	return all
}

// ParseAssignments finds the lines of one file that set the pool, in the given INI section if there is one.
func ParseAssignments(content, section string) []Assignment {
	var found []Assignment
	for line, entry := range entries(content, section) {
		key := entry.sysctlKey()
		if glob, _ := path.Match(strings.ReplaceAll(key, ".", "/"), "vm/nr_hugepages"); glob || isPoolKey(key) {
			found = append(found, Assignment{Line: line, Pages: ParseCount(entry.value)})
		}
	}
	return found
}

func isPoolKey(key string) bool { return key == poolKey || key == poolKey+"_mempolicy" }

var kernelNumber = regexp.MustCompile(`^(0[xX][[:xdigit:]]+|\d+)$`)

// ParseCount reads a sysctl's value, and gives -1 for anything but a count. The kernel reads 0x10 and 010 too.
func ParseCount(value string) size.Pages {
	pages, err := strconv.ParseInt(value, 0, 64)
	if err != nil || !kernelNumber.MatchString(value) {
		return -1
	}
	return size.Pages(pages)
}

type entry struct{ key, value string }

// sysctlKey is the key with dots, and may be a glob. A leading dash only silences errors.
func (e entry) sysctlKey() string {
	return strings.ReplaceAll(strings.TrimPrefix(e.key, "-"), "/", ".")
}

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
			comment := strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";")
			if !ok || comment || current != section {
				continue
			}
			if !yield(i+1, entry{strings.TrimSpace(key), strings.TrimSpace(value)}) {
				return
			}
		}
	}
}
