// Package safefile reads and writes files as a root process should: with the
// rights of the files' owner, within limits, and never half way.
package safefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxSize bounds every read. A stock postgresql.conf is 30 kB.
const MaxSize = 16 << 20

// ErrTooLarge is ReadFile's error for a file above its limit.
var ErrTooLarge = fmt.Errorf("larger than the limit of %d MB", MaxSize>>20)

// Root is a directory tree. Its methods take absolute paths within the tree.
// The zero value is the real host, seen with this process's rights.
type Root struct {
	// Dir is where the tree starts; empty for the real host.
	Dir string
	// Around, if set, carries out each change, so that a test can fail it or play the kernel.
	Around func(path string, change func() error) error

	user *User
}

// As is the same tree seen with u's rights. A nil u keeps this process's own.
func (r Root) As(u *User) Root {
	r.user = u
	return r
}

// Path is the real location of path.
func (r Root) Path(path string) string { return r.Dir + path }

func get[T any](r Root, read func() (T, error)) (value T, err error) {
	err = r.user.do(func() (err error) {
		value, err = read()
		return err
	})
	return value, err
}

// Stat follows links.
func (r Root) Stat(path string) (fs.FileInfo, error) {
	return get(r, func() (fs.FileInfo, error) { return os.Stat(r.Path(path)) })
}

// Exists reports whether path can be seen.
func (r Root) Exists(path string) bool {
	_, err := r.Stat(path)
	return err == nil
}

// Access reports why path cannot be used in the given unix.R_OK, W_OK and X_OK ways.
func (r Root) Access(path string, mode uint32) error {
	return r.user.do(func() error {
		if err := unix.Faccessat(unix.AT_FDCWD, r.Path(path), mode, unix.AT_EACCESS); err != nil {
			return &fs.PathError{Op: "access", Path: path, Err: err}
		}
		return nil
	})
}

// Readlink returns a link's target.
func (r Root) Readlink(path string) (string, error) {
	return get(r, func() (string, error) { return os.Readlink(r.Path(path)) })
}

// Resolve follows every link in path. Its last elements need not exist.
func (r Root) Resolve(path string) (string, error) {
	resolved, err := get(r, func() (string, error) { return filepath.EvalSymlinks(r.Path(path)) })
	if errors.Is(err, fs.ErrNotExist) && path != "/" {
		dir, err := r.Resolve(filepath.Dir(path))
		return filepath.Join(dir, filepath.Base(path)), err
	}
	return strings.TrimPrefix(resolved, r.Dir), err
}

// Glob lists the paths that match pattern, sorted.
func (r Root) Glob(pattern string) []string {
	matches, _ := get(r, func() ([]string, error) { return filepath.Glob(r.Path(pattern)) })
	for i, match := range matches {
		matches[i] = strings.TrimPrefix(match, r.Dir)
	}
	return matches
}

// List names the entries of dir, in no order. It has none if it cannot be read.
func (r Root) List(dir string) []string {
	names, _ := get(r, func() ([]string, error) {
		f, err := os.OpenFile(r.Path(dir), os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return nil, err
		}
		defer func() { _ = f.Close() }()
		return f.Readdirnames(0)
	})
	return names
}

// ListFiles names the entries of dir that are not directories, sorted.
func (r Root) ListFiles(dir string) ([]string, error) {
	return get(r, func() (names []string, err error) {
		entries, err := os.ReadDir(r.Path(dir))
		for _, entry := range entries {
			if info, err := os.Stat(filepath.Join(r.Path(dir), entry.Name())); err != nil || !info.IsDir() {
				names = append(names, entry.Name())
			}
		}
		return names, err
	})
}

// Open opens a regular file for reading. A FIFO or device is refused without being touched.
func (r Root) Open(path string) (*os.File, error) {
	return get(r, func() (*os.File, error) {
		if info, err := os.Stat(r.Path(path)); err == nil && !info.Mode().IsRegular() {
			return nil, notRegular(path, info)
		}
		// The file may be swapped after the look above, so the open must not block either.
		f, err := os.OpenFile(r.Path(path), os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
		if err != nil {
			return nil, err
		}
		info, err := f.Stat()
		if err == nil && !info.Mode().IsRegular() {
			err = notRegular(path, info)
		}
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
		return f, nil
	})
}

func notRegular(path string, info fs.FileInfo) error {
	kind := "a device or socket"
	switch mode := info.Mode(); {
	case mode.IsDir():
		kind = "a directory"
	case mode&fs.ModeNamedPipe != 0:
		kind = "a FIFO"
	case mode&fs.ModeSymlink != 0:
		kind = "a link"
	}
	return fmt.Errorf("%s is %s, where a regular file is needed", path, kind)
}

// ReadFile returns a regular file's content.
func (r Root) ReadFile(path string) ([]byte, error) {
	f, err := r.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is %w: check that it is the right file, or split it", path, ErrTooLarge)
	}
	return data, err
}

// Text is a file's content without surrounding space, or "" if it cannot be read.
func (r Root) Text(path string) string {
	data, _ := r.ReadFile(path)
	return strings.TrimSpace(string(data))
}
