package safefile

import (
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// labelAttribute holds a file's SELinux label. A policy that refuses us a label may not need it either, so
// nothing here fails for want of one.
const labelAttribute = "security.selinux"

// label is nil for a file that has none.
func (r Root) label(path string) []byte {
	label := make([]byte, 4096)
	n, err := unix.Getxattr(r.Path(path), labelAttribute, label)
	if err != nil {
		return nil
	}
	return label[:n]
}

// LabelLike gives a scratch directory and all that is in it the SELinux label of model.
func (r Root) LabelLike(scratch, model string) {
	_ = r.user.do(func() error {
		label := r.label(model)
		if label == nil {
			return nil
		}
		return filepath.WalkDir(scratch, func(path string, _ fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return unix.Lsetxattr(path, labelAttribute, label, 0)
		})
	})
}

// PutLike is Put that gives the file and its directory the SELinux label of model.
func (r Root) PutLike(path string, data []byte, mode fs.FileMode, model string) error {
	return r.put(path, data, func(f *os.File) error {
		if label := r.label(model); label != nil {
			_ = unix.Lsetxattr(r.Path(filepath.Dir(path)), labelAttribute, label, 0)
			_ = unix.Fsetxattr(int(f.Fd()), labelAttribute, label, 0)
		}
		return f.Chmod(mode)
	})
}
