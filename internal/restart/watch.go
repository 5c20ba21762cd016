package restart

import (
	"context"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	// silence is how long a watchdog waits for a heartbeat.
	silence = 3 * time.Second
	// starvation is how long it waits for one from a run that only lacks a CPU.
	starvation = time.Minute
)

// Fate is what has become of the run that a watchdog watches.
type Fate int

// The fates.
const (
	Died Fate = iota + 1
	// Stalled is a run that is suspended, frozen or stuck. It still has its locks.
	Stalled
)

// Watch is the watchdog's side. It returns once the run with that pid has died or stalled.
func Watch(ctx context.Context, lifeline io.Reader, run int) (Fate, error) {
	if file, isPipe := lifeline.(*os.File); isPipe {
		// Only a file that does not block is closed at once under a read. That is how the run learns of a takeover.
		fd := file.Fd()
		if err := syscall.SetNonblock(int(fd), true); err != nil {
			return 0, err
		}
		file = os.NewFile(fd, "lifeline")
		defer func() { _ = file.Close() }()
		lifeline = file
	}
	beats := make(chan struct{})
	go func() {
		defer close(beats)
		for buffer := make([]byte, 512); ; beats <- struct{}{} {
			if _, err := lifeline.Read(buffer); err != nil {
				return
			}
		}
	}()
	// Silence is counted in our own turns, and not by the clock: a host that was paused whole has stalled nobody.
	for silent := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		case _, open := <-beats:
			if !open {
				return Died, nil
			}
			silent = 0
		case <-time.After(heartbeat):
			silent += heartbeat
		}
		if silent >= starvation || silent >= silence && !proc.Of(safefile.Root{}, run).Runnable() {
			return Stalled, nil
		}
	}
}
