package sim

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Base is a directory that hosts share.
type Base string

// residentFile stands behind every mapping on small pages. Its allocated blocks say that all of one is in memory.
const residentFile, largestSegment = "/resident", 56 << 20

// NewBase makes one that lasts as long as the test, in memory if it can: pghuge syncs every write.
func NewBase(t testing.TB) Base {
	dir, err := os.MkdirTemp("/dev/shm", "pghuge-sim-")
	if err != nil {
		dir = must(os.MkdirTemp("", "pghuge-sim-"))
	}
	t.Cleanup(func() { check(os.RemoveAll(dir)) })
	check(os.Chmod(dir, 0o755))
	f := must(os.Create(dir + residentFile))
	check(unix.Fallocate(int(f.Fd()), 0, 0, largestSegment))
	check(f.Close())
	return Base(must(filepath.EvalSymlinks(dir)))
}

// tree is a host's files. uid and gid are those of the clusters' owner.
type tree struct {
	base     Base
	dir      string
	uid, gid int
}

func newTree(base Base, uid, gid int) tree {
	dir := must(os.MkdirTemp(string(base), "host-"))
	check(os.Chmod(dir, 0o755))
	return tree{base, dir, uid, gid}
}

func (t tree) mkdir(path string) {
	if _, err := os.Stat(t.dir + path); err != nil {
		t.mkdir(filepath.Dir(path))
		check(os.Mkdir(t.dir+path, 0o755))
		check(os.Chmod(t.dir+path, 0o755)) // whatever the umask
	}
}

func (t tree) write(path, content string) {
	t.mkdir(filepath.Dir(path))
	f := must(os.OpenFile(t.dir+path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644))
	must(f.WriteString(content))
	check(f.Chmod(0o644))
	check(f.Close())
}

func (t tree) installProgram(path string) {
	t.write(path, "")
	check(os.Chmod(t.dir+path, 0o755))
}

// read returns "" for a file that is not there.
func (t tree) read(path string) string {
	content, _ := os.ReadFile(t.dir + path)
	return string(content)
}

func (t tree) link(path, target string) {
	t.mkdir(filepath.Dir(path))
	check(os.Symlink(target, t.dir+path))
}

func (t tree) remove(path string) { check(os.RemoveAll(t.dir + path)) }

func (t tree) glob(pattern string) []string {
	paths := must(filepath.Glob(t.dir + pattern))
	for i := range paths {
		paths[i] = strings.TrimPrefix(paths[i], t.dir)
	}
	return paths
}

// give hands everything at path to the clusters' owner.
func (t tree) give(path string) {
	check(filepath.WalkDir(t.dir+path, func(path string, _ fs.DirEntry, err error) error {
		check(err)
		return os.Lchown(path, t.uid, t.gid)
	}))
}

// list maps each path to its content. A directory's path ends in a slash.
func (t tree) list(leftOut ...string) map[string]string {
	files := map[string]string{}
	check(filepath.WalkDir(t.dir, func(real string, entry fs.DirEntry, err error) error {
		switch path := strings.TrimPrefix(real, t.dir); {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(leftOut, path):
			return fs.SkipDir
		case entry.IsDir():
			files[path+"/"] = ""
		case entry.Type().IsRegular():
			files[path] = t.read(path)
		}
		return nil
	}))
	return files
}

// Files is everything that a program could have written, apart from the answers that check keeps.
func (h *Host) Files() map[string]string { return h.list("/proc", "/usr", "/run/pghuge-answers") }

// Configuration is Files without the kernel's, the journal, the logs, and what servers and Patroni write themselves.
func (h *Host) Configuration() map[string]string {
	files := h.list("/proc", "/usr", "/sys", "/run", "/var/log", Journal, "/etc/pghuge")
	for _, c := range h.Clusters {
		delete(files, c.DataDir+"/postmaster.pid")
		delete(files, c.DataDir+"/postmaster.opts")
		delete(files, c.DataDir+"/global/pg_control")
		if c.member != nil {
			delete(files, c.configFile)
		}
	}
	return files
}

// Found is what Configuration would be if pghuge had never run.
func (h *Host) Found() map[string]string { return h.found }
