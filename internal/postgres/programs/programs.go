// Package programs finds the program and the libraries of a running server that are no longer the files on disk.
// It needs no SQL login.
package programs

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Find lists the server's program and each preloaded library that has been replaced, and all other libraries as one change.
func Find(ctx context.Context, h machine.Host, c *cluster.Cluster) (list cluster.ChangeList) {
	if c.Server == nil {
		return list
	}
	process := proc.Of(h.Root, c.Server.PID)
	code := process.Code()
	if c.Closed || code == nil {
		list.Unchecked = []string{"whether its program or a library has been replaced"}
		return list
	}
	d := disk{files: h.Files(c.Instance), started: postmaster.LastStart(h, c.Instance), code: code}
	program, _ := process.Program()
	collations := collationChanges(ctx, h, c, d)

	var others []string
	preloaded := d.preloaded(c)
	for _, file := range code {
		name := filepath.Base(file.Path)
		how := d.how(file)
		switch {
		case file.Path == program:
			if next, _ := d.files.Resolve(c.Path("postgres")); c.BinDir != "" && next != program && d.files.Exists(next) {
				how = "replaced by " + next
			}
			list.Found = appendIf(list.Found, name, "the program "+program, how)
		case slices.Contains(preloaded, file.Path):
			list.Found = appendIf(list.Found, name, "the preloaded library "+name, how)
		case how != "":
			others = append(others, name)
		}
	}
	for _, path := range d.relinked(c) {
		name := filepath.Base(path)
		list.Found = appendIf(list.Found, name, "the preloaded library "+name, "replaced")
	}
	list.Found = slices.Concat(list.Found, summarize(others), collations)
	return list
}

func appendIf(changes []cluster.Change, name, what, how string) []cluster.Change {
	if how == "" {
		return changes
	}
	return append(changes, cluster.Change{Name: name, What: fmt.Sprintf("%s (%s since the start)", what, how)})
}

// summarize makes one change of the system's libraries, of which an upgrade may replace dozens.
func summarize(names []string) []cluster.Change {
	const most = 4
	slices.Sort(names)
	switch {
	case len(names) == 0:
		return nil
	case len(names) == 1:
		return appendIf(nil, names[0], "the library "+names[0], "replaced")
	case len(names) > most:
		return appendIf(nil, names[0], fmt.Sprintf("the libraries %s and %d more", strings.Join(names[:most], ", "), len(names)-most), "replaced")
	}
	return appendIf(nil, names[0], "the libraries "+strings.Join(names, ", "), "replaced")
}

// disk compares what a server has mapped with the files of today.
type disk struct {
	files   safefile.Root
	started time.Time
	code    []proc.MappedFile
}

// how says what has become of a mapped file, and is "" if the next start would map the same.
func (d disk) how(file proc.MappedFile) string {
	link := soname(file.Path)
	if target, _ := d.files.Resolve(link); target != file.Path && d.files.RelinkedSince(link, d.started) {
		return "replaced"
	}
	info, err := d.files.Stat(file.Path)
	switch {
	case err != nil && file.Deleted:
		return "removed"
	case err != nil:
		return "" // it is in a mount namespace of the server's own
	case file.Deleted:
		return "replaced"
	}
	// On overlayfs and btrfs the two inodes can differ for one file, and chmod or a new hard link moves only ctime.
	otherInode := info.Sys().(*syscall.Stat_t).Ino != file.Inode
	if d.files.ChangedSince(file.Path, d.started) && (otherInode || info.ModTime().After(d.started)) {
		return "replaced"
	}
	return ""
}

var minorVersion = regexp.MustCompile(`(\.so\.\d+)(\.\d+)+$`)

// soname is the link by which the loader has found a library: libz.so.1 for libz.so.1.2.13.
func soname(path string) string { return minorVersion.ReplaceAllString(path, "$1") }

func (d disk) isMapped(path string) bool {
	return slices.ContainsFunc(d.code, func(file proc.MappedFile) bool { return file.Path == path })
}

// preloaded picks the mapped files that shared_preload_libraries names.
func (d disk) preloaded(c *cluster.Cluster) (paths []string) {
	for _, library := range c.Libraries() {
		for _, file := range d.code {
			if filepath.Base(file.Path) == fileName(library) {
				paths = append(paths, file.Path)
			}
		}
	}
	return paths
}

func fileName(library string) string {
	return strings.TrimSuffix(filepath.Base(library), ".so") + ".so"
}

// libraryDirs are where builds keep $libdir, from the directory of the programs.
var libraryDirs = []string{"../lib", "../lib/postgresql", "../lib64", "../lib64/pgsql"}

// relinked lists the preloaded libraries whose path leads through a new link to a file that the server has not mapped.
func (d disk) relinked(c *cluster.Cluster) (paths []string) {
	for _, library := range c.Libraries() {
		dirs := libraryDirs
		if filepath.IsAbs(library) {
			dirs = []string{filepath.Dir(library)}
		}
		for _, dir := range dirs {
			path := filepath.Join(cluster.InDir(c.BinDir, dir), fileName(library))
			target, _ := d.files.Resolve(path)
			if d.files.Exists(path) && !d.isMapped(target) && d.files.RelinkedSince(path, d.started) {
				paths = append(paths, path)
				break
			}
		}
	}
	return paths
}
