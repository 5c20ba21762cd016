package safefile

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// ListDirs names the directories in dir, sorted, without links to directories.
func (r Root) ListDirs(dir string) ([]string, error) {
	return get(r, func() (names []string, err error) {
		entries, err := os.ReadDir(r.Path(dir))
		for _, entry := range entries {
			if entry.IsDir() {
				names = append(names, entry.Name())
			}
		}
		return names, err
	})
}

// Free is the bytes that a user other than root can put into a new file on the file system of path.
func (r Root) Free(path string) (uint64, error) {
	return get(r, func() (uint64, error) {
		var fs unix.Statfs_t
		switch err := unix.Statfs(r.Path(path), &fs); {
		case err != nil:
			return 0, err
		case fs.Blocks == 0: // it does not count them
			return 0, errors.ErrUnsupported
		case fs.Files > 0 && fs.Ffree == 0:
			return 0, nil
		}
		return fs.Bavail * uint64(fs.Bsize), nil
	})
}

// SameDevice reports whether two paths are known to lie on one file system.
func (r Root) SameDevice(a, b string) bool {
	first, errA := r.Stat(a)
	second, errB := r.Stat(b)
	return errA == nil && errB == nil && first.Sys().(*syscall.Stat_t).Dev == second.Sys().(*syscall.Stat_t).Dev
}
