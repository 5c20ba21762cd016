package lab

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// maxGuests is how many guests may run on the machine at once. Each keeps one core busy.
const maxGuests = 2

// A lock excludes other goroutines and other processes, and ends with its holder.
type lock struct{ file *os.File }

// acquire waits until it holds one of the lock files, and returns that one's index.
func acquire(paths ...string) (lock, int, error) {
	for {
		for i, path := range paths {
			file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
			if err != nil {
				return lock{}, 0, err
			}
			err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
			if err == nil {
				return lock{file}, i, nil
			}
			_ = file.Close()
			if !errors.Is(err, unix.EWOULDBLOCK) {
				return lock{}, 0, fmt.Errorf("cannot lock %s: %w", path, err)
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// acquireSlot waits for the right to run a guest. The slots are the machine's, so they are
// not in the cache directory, which each run may choose for itself.
func acquireSlot() (lock, int, error) {
	paths := make([]string, maxGuests)
	for i := range paths {
		paths[i] = fmt.Sprintf("/run/lock/pghuge-lab-%d", i)
	}
	return acquire(paths...)
}

func (l lock) release() {
	_ = l.file.Close() // nothing was written
}
