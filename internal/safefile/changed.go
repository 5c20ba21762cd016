package safefile

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// ChangedSince reports whether path may lead to other content than it did at a moment: the file has changed or gone,
// or a link on the way to it is new. It goes by ctime, which cp -p, mv and rsync cannot set back.
func (r Root) ChangedSince(path string, moment time.Time) bool {
	info, err := r.Stat(path)
	return err != nil || changedAt(info).After(moment) || r.RelinkedSince(path, moment)
}

// RelinkedSince reports whether a symbolic link on the way to path was made after a moment.
func (r Root) RelinkedSince(path string, moment time.Time) bool {
	// The user's rights are taken once, and not for each part of the path.
	relinked, _ := get(r, func() (bool, error) { return r.relinkedSince(path, moment), nil })
	return relinked
}

func (r Root) relinkedSince(path string, moment time.Time) bool {
	const mostLinks = 40 // the kernel's limit
	ways := []string{filepath.Clean(path)}
	for i := 0; i < min(len(ways), mostLinks); i++ {
		for part := ways[i]; part != filepath.Dir(part); part = filepath.Dir(part) {
			info, err := get(r, func() (fs.FileInfo, error) { return os.Lstat(r.Path(part)) })
			if err != nil || info.Mode()&fs.ModeSymlink == 0 {
				continue
			}
			if changedAt(info).After(moment) {
				return true
			}
			target, _ := r.Readlink(part)
			if !filepath.IsAbs(target) {
				dir, _ := r.Resolve(filepath.Dir(part))
				target = filepath.Join(dir, target)
			}
			ways = append(ways, target)
		}
	}
	return false
}

func changedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
