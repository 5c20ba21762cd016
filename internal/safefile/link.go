package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Link durably creates a symbolic link, and its directory, unless something is there already.
func (r Root) Link(path, target string) error {
	if err := r.MakeDir(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return r.change(path, func() error {
		return r.user.do(func() error {
			if err := os.Symlink(target, r.Path(path)); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
			return syncClose(os.Open(r.Path(filepath.Dir(path))))
		})
	})
}
