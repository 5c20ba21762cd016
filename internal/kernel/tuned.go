package kernel

import (
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

// tunedDirs is in falling precedence. tuned 2.23 moved profiles into a directory of their own.
var tunedDirs = []string{"/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned"}

// tunedProfiles lists the files of the active profiles, each after those that it includes.
func tunedProfiles(root safefile.Root) []string {
	if len(root.Glob("/etc/systemd/system/*.wants/tuned.service")) == 0 {
		return nil
	}
	var files []string
	seen := map[string]bool{}
	var visit func(names string)
	visit = func(names string) {
		for _, name := range strings.FieldsFunc(names, func(r rune) bool { return strings.ContainsRune(" ,;\n", r) }) {
			for _, dir := range tunedDirs {
				// A profile may include the stock one of its own name, which is then the next match.
				file := dir + "/" + strings.TrimPrefix(name, "-") + "/tuned.conf"
				if seen[file] || !root.Exists(file) {
					continue
				}
				seen[file] = true
				for _, entry := range entries(root.Text(file), "main") {
					if entry.key == "include" {
						visit(entry.value)
					}
				}
				files = append(files, file)
				break
			}
		}
	}
	visit(root.Text("/etc/tuned/active_profile") + " " + root.Text("/etc/tuned/post_loaded_profile"))
	return files
}
