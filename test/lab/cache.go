package lab

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

func cacheDir() (string, error) {
	dir, err := filepath.Abs(cmp.Or(os.Getenv("PGHUGE_LAB_DIR"), "/var/cache/pghuge-lab"))
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// cacheKey names a cache entry after everything that went into it.
func cacheKey(kind string, inputs ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", inputs))
	return fmt.Sprintf("%s-%x", kind, sum[:6])
}

// buildOnce makes dir with build, unless it exists. Callers take turns, and a build that
// fails or is killed never leaves a directory that looks finished.
func buildOnce(dir string, build func(partial string) error) error {
	held, _, err := acquire(dir + ".lock")
	if err != nil {
		return err
	}
	defer held.release()

	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	partial := dir + ".partial"
	if err := recreateDir(partial); err != nil {
		return err
	}
	if err := build(partial); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

func recreateDir(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Mkdir(dir, 0o700)
}
