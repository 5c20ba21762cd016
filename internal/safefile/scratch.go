package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

const scratchPrefix = "pghuge-scratch-"

var (
	scratchParents = []string{"/dev/shm", "/tmp", "/var/tmp"}
	// unlabelled matches the names that Scratch gives, and none of ScratchIn's.
	unlabelled = regexp.MustCompile(`^` + scratchPrefix + `\d+$`)
)

// Scratch makes a private directory that holds the given files, and returns its
// real path and the function that deletes it. A name that ends in "/" is a
// directory. It tries several file systems, since it must work when one is full.
// It first deletes those that killed runs have left, as far as they are this user's or this process's.
func (r Root) Scratch(files map[string][]byte) (dir string, remove func(), err error) {
	for _, parent := range scratchParents {
		for _, old := range Scratches(parent, "") {
			if !unlabelled.MatchString(filepath.Base(old)) {
				continue
			}
			if err := r.user.do(func() error { return sweep(old) }); err != nil {
				_ = sweep(old) // it may be this process's own; one that is in use or someone else's stays
			}
		}
	}
	var failures []error
	for _, parent := range scratchParents {
		var held *os.File
		remove = func() {
			if held != nil {
				_ = r.user.do(func() error { return os.RemoveAll(held.Name()) })
				_ = held.Close()
			}
		}
		err := r.user.do(func() (err error) {
			if held, err = makeHeld(parent); err != nil {
				return err
			}
			return fill(held.Name(), files)
		})
		if err == nil {
			return held.Name(), remove, nil
		}
		remove()
		failures = append(failures, err)
	}
	return "", nil, fmt.Errorf("cannot make a scratch directory: %w", errors.Join(failures...))
}

// makeHeld makes a directory and holds it. Another run's sweep may come in between, and then it starts again.
func makeHeld(parent string) (held *os.File, err error) {
	for range 10 {
		var dir string
		if dir, err = os.MkdirTemp(parent, scratchPrefix); err != nil {
			break
		}
		if held, err = hold(dir); err == nil {
			break
		}
		_ = os.Remove(dir)
	}
	return held, err
}

// hold locks a directory of the acting user's, which marks it as in use. The kernel lets go when the process dies.
func hold(dir string) (*os.File, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	opened, err := f.Stat()
	if err == nil && Owner(opened) != os.Geteuid() {
		err = fs.ErrPermission
	}
	if err == nil {
		err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	if named, _ := os.Lstat(dir); err == nil && !os.SameFile(opened, named) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: dir, Err: err}, f.Close())
	}
	return f, nil
}

// sweep deletes a directory that nobody holds. Anyone can make one by that name, so only its owner's rights are used.
func sweep(dir string) error {
	held, err := hold(dir)
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(dir), held.Close())
}

func fill(dir string, files map[string][]byte) error {
	for name, data := range files {
		parent, base := filepath.Split(name)
		if err := os.MkdirAll(filepath.Join(dir, parent), 0o700); err != nil {
			return err
		}
		if base == "" {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// ScratchIn makes an empty private directory in parent, for data too large for memory.
// Scratches finds it again by its label.
func (r Root) ScratchIn(parent, label string) (string, error) {
	return get(r, func() (string, error) { return os.MkdirTemp(parent, scratchPrefix+label) })
}

// Scratches lists what is named like a directory that ScratchIn made. Anyone may have made it.
func Scratches(parent, label string) (dirs []string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), scratchPrefix+label) {
			dirs = append(dirs, filepath.Join(parent, entry.Name()))
		}
	}
	return dirs
}

// RemoveScratch deletes a scratch directory with all that is in it.
func (r Root) RemoveScratch(dir string) error {
	if !IsScratch(dir) {
		return fmt.Errorf("%s is not a scratch directory", dir)
	}
	return r.user.do(func() error { return os.RemoveAll(dir) })
}

// IsScratch reports whether path is, or is inside, a directory that Scratch made.
func IsScratch(path string) bool { return strings.Contains(path, "/"+scratchPrefix) }

// Furnish makes a scratch directory look like the upper two levels of another: its
// directories, and copies of the small files that are wanted. No link leads back to the original.
func (r Root) Furnish(scratch, original string, wanted func(path string) bool) {
	const largestFile, mostEntries = 64 << 10, 500
	left := mostEntries
	dirs := []string{"."}
	for range 2 {
		var below []string
		for _, dir := range dirs {
			for _, entry := range r.firstEntries(filepath.Join(original, dir), mostEntries) {
				path := filepath.Join(dir, entry.Name())
				if left == 0 || !entry.IsDir() && !wanted(path) {
					continue
				}
				info, err := r.Stat(filepath.Join(original, path))
				if err != nil || !info.IsDir() && info.Size() > largestFile {
					continue
				}
				left--
				if info.IsDir() {
					below = append(below, path)
					_ = r.user.do(func() error { return os.Mkdir(filepath.Join(scratch, path), 0o700) })
				} else if data, err := r.ReadFile(filepath.Join(original, path)); err == nil {
					_ = r.user.do(func() error { return os.WriteFile(filepath.Join(scratch, path), data, info.Mode()&0o700) })
				}
			}
		}
		dirs = below
	}
}

func (r Root) firstEntries(dir string, most int) []os.DirEntry {
	entries, _ := get(r, func() ([]os.DirEntry, error) {
		f, err := os.OpenFile(r.Path(dir), os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil {
			return nil, err
		}
		defer func() { _ = f.Close() }()
		return f.ReadDir(most)
	})
	return entries
}
