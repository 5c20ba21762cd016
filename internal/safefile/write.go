package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const aclAttribute = "system.posix_acl_access"

func (r Root) change(path string, change func() error) error {
	if r.Around != nil {
		return r.Around(path, change)
	}
	return change()
}

// Put writes one of our own files, whole or not at all, with the given mode.
// It follows no link at path.
func (r Root) Put(path string, data []byte, mode fs.FileMode) error {
	return r.put(path, data, func(f *os.File) error { return f.Chmod(mode) })
}

func (r Root) put(path string, data []byte, finish func(f *os.File) error) error {
	return r.change(path, func() error {
		if info, err := os.Lstat(r.Path(path)); err == nil && !info.Mode().IsRegular() {
			return notRegular(path, info)
		}
		return r.swapIn(path, data, func(_ *os.Root, f *os.File) error { return finish(f) })
	})
}

// Replace gives an existing file new content, whole or not at all. Links to it,
// its owner, its mode and its extended attributes (SELinux label, ACL) stay.
func (r Root) Replace(path string, data []byte) error {
	return r.change(path, func() error {
		target, err := r.Resolve(path)
		if err != nil {
			return err
		}
		return r.swapIn(target, data, func(dir *os.Root, f *os.File) error {
			old, err := get(r, func() (*os.File, error) { return openOwned(dir, filepath.Base(target)) })
			if err != nil {
				return err
			}
			return errors.Join(copyAttributes(old, f), old.Close())
		})
	})
}

// CanReplace reports why Replace would fail for lack of rights.
func (r Root) CanReplace(path string) error {
	target, err := r.Resolve(path)
	if err != nil {
		return err
	}
	if err := r.Access(filepath.Dir(target), unix.W_OK|unix.X_OK); err != nil {
		return err
	}
	if info, err := r.Stat(target); err == nil && r.user != nil && Owner(info) == r.user.UID {
		return nil
	}
	return r.Access(target, unix.W_OK)
}

// openOwned opens a file that the calling thread owns or may write.
func openOwned(dir *os.Root, name string) (*os.File, error) {
	info, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, notRegular(filepath.Join(dir.Name(), name), info)
	}
	access := os.O_RDWR
	if Owner(info) == os.Geteuid() {
		access = os.O_RDONLY
	}
	f, err := dir.OpenFile(name, access|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if opened, err := f.Stat(); err != nil || !os.SameFile(info, opened) {
		return nil, errors.Join(fmt.Errorf("%s was swapped while it was being opened", f.Name()), f.Close())
	}
	return f, nil
}

// copyAttributes works on descriptors alone, so root's rights reach no other file.
func copyAttributes(from, to *os.File) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	if err := to.Chown(Owner(info), int(info.Sys().(*syscall.Stat_t).Gid)); err != nil {
		return err
	}
	// A new file inherits its directory's default ACL, which may admit users whom the old one kept out.
	_ = unix.Fremovexattr(int(to.Fd()), aclAttribute)
	if err := to.Chmod(info.Mode().Perm()); err != nil {
		return err
	}
	buffer := make([]byte, 64<<10) // the kernel's limit for both the list and a value
	n, err := unix.Flistxattr(int(from.Fd()), buffer)
	if errors.Is(err, unix.ENOTSUP) {
		return nil // this file system has no extended attributes
	}
	if err != nil {
		return fmt.Errorf("cannot list the extended attributes of %s: %w", from.Name(), err)
	}
	for name := range strings.SplitSeq(string(buffer[:n]), "\x00") {
		if name != labelAttribute && name != aclAttribute && !strings.HasPrefix(name, "user.") {
			continue
		}
		n, err := unix.Fgetxattr(int(from.Fd()), name, buffer)
		if err == nil {
			err = unix.Fsetxattr(int(to.Fd()), name, buffer[:n], 0)
		}
		if err != nil && !errors.Is(err, unix.ENOTSUP) {
			return fmt.Errorf("cannot keep %s of %s: %w", name, from.Name(), err)
		}
	}
	return nil
}

// tempName is fixed, so that the next write or Tidy finds what a crash left.
// No include_dir, sysctl.d or textfile collector reads a name of this form.
func tempName(path string) string { return "." + filepath.Base(path) + ".pghuge-new" }

func (r Root) swapIn(path string, data []byte, finish func(dir *os.Root, f *os.File) error) error {
	dir, err := get(r, func() (*os.Root, error) { return os.OpenRoot(r.Path(filepath.Dir(path))) })
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer func() { _ = dir.Close() }()

	temp := tempName(path)
	f, err := get(r, func() (*os.File, error) {
		_ = dir.Remove(temp)
		f, err := dir.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			_, err = f.Write(data)
		}
		return f, err
	})
	if err == nil {
		err = finish(dir, f)
	}
	if err == nil {
		err = f.Sync()
	}
	if f != nil {
		err = errors.Join(err, f.Close())
	}
	err = r.user.do(func() error {
		if err == nil {
			err = dir.Rename(temp, filepath.Base(path))
		}
		if err != nil {
			_ = dir.Remove(temp)
			return err
		}
		return syncClose(dir.Open("."))
	})
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func syncClose(f *os.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Tidy removes the temporary file of a write to path that was cut short.
func (r Root) Tidy(path string) {
	if target, err := r.Resolve(path); err == nil {
		_ = r.user.do(func() error { return unix.Unlink(r.Path(filepath.Join(filepath.Dir(target), tempName(target)))) })
	}
}

// Remove deletes a file or an empty directory, durably. One that is not there is no error.
func (r Root) Remove(path string) error {
	return r.change(path, func() error {
		return r.user.do(func() error {
			if err := os.Remove(r.Path(path)); errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return err
			}
			return syncClose(os.Open(r.Path(filepath.Dir(path))))
		})
	})
}

// MakeDir creates a directory durably, whatever the umask. Missing parents get mode 0755.
func (r Root) MakeDir(path string, mode fs.FileMode) error {
	if r.Exists(path) {
		return nil
	}
	if err := r.MakeDir(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return r.user.do(func() error {
		if err := os.Mkdir(r.Path(path), mode); errors.Is(err, fs.ErrExist) {
			return nil
		} else if err != nil {
			return err
		}
		return errors.Join(os.Chmod(r.Path(path), mode), syncClose(os.Open(r.Path(filepath.Dir(path)))))
	})
}

// Poke writes a value to one of the kernel's control files.
func (r Root) Poke(path, value string) error {
	return r.change(path, func() error {
		f, err := os.OpenFile(r.Path(path), os.O_WRONLY|os.O_TRUNC, 0)
		if err != nil {
			return err
		}
		_, err = f.WriteString(value + "\n")
		return errors.Join(err, f.Close())
	})
}

// Append opens a log file for a daemon to write to, and creates it if need be.
func (r Root) Append(path string) (*os.File, error) {
	return get(r, func() (*os.File, error) {
		if info, err := os.Stat(r.Path(path)); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
			return nil, notRegular(path, info)
		}
		return os.OpenFile(r.Path(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE|unix.O_NOCTTY|unix.O_NONBLOCK, 0o600)
	})
}
