package safefile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const scratchPrefix = "pghuge-scratch-"

// Scratch makes a private directory that holds the given files, and returns its
// real path and the function that deletes it. A name that ends in "/" is a
// directory. It tries several file systems, since it must work when one is full.
func (r Root) Scratch(files map[string][]byte) (dir string, remove func(), err error) {
	remove = func() { _ = r.user.do(func() error { return os.RemoveAll(dir) }) }
	var failures []error
	for _, parent := range []string{"/dev/shm", "/tmp", "/var/tmp"} {
		err := r.user.do(func() (err error) {
			if dir, err = os.MkdirTemp(parent, scratchPrefix); err != nil {
				return err
			}
			return fill(dir, files)
		})
		if err == nil {
			return dir, remove, nil
		}
		remove()
		failures = append(failures, err)
	}
	return "", nil, fmt.Errorf("cannot make a scratch directory: %w", errors.Join(failures...))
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
	for level, dirs := 0, []string{"."}; level < 2; level++ {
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
				if left--; info.IsDir() {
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
