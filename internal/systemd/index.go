package systemd

import (
	"path"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Index has the names of the installed units, and is true for those that something pulls in at boot.
type Index map[string]bool

// ReadIndex lists the unit directories.
func ReadIndex(root safefile.Root) Index {
	index := Index{}
	seen := map[string]bool{}
	for _, dir := range unitDirs {
		// /lib is a link to /usr/lib on most hosts.
		dir, err := root.Resolve(dir)
		if err != nil || seen[dir] {
			continue
		}
		seen[dir] = true
		for _, name := range root.List(dir) {
			if ext := path.Ext(name); ext != ".wants" && ext != ".requires" {
				index[name] = index.Enabled(name)
				continue
			}
			for _, link := range root.List(dir + "/" + name) {
				index[link] = true
			}
		}
	}
	return index
}

// Services names the services that match a glob, without templates.
func (i Index) Services(glob string) (names []string) {
	for name := range i {
		if matches, _ := path.Match(glob+".service", name); matches && !strings.HasSuffix(name, "@.service") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Enabled reports whether something pulls the unit in at boot.
func (i Index) Enabled(name string) bool { return i[name] }
