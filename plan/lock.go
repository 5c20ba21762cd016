package plan

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
)

// The locks guard the host's pools, so they do not move with the state directory.
// Only root can open them: anyone who could would be able to hold up every database start.
const (
	lockDir   = "/run/pghuge"
	runLock   = lockDir + "/run.lock"
	shortLock = lockDir + "/pool.lock"
	// watchdogLock says that the holder of runLock is a watchdog, and so is worth waiting for.
	watchdogLock = lockDir + "/watchdog.lock"

	// shortWait allows for a hook that is reserving a very large pool.
	shortWait = 5 * time.Minute
)

// ErrLocked says that another run is under way.
var ErrLocked = errors.New("another pghuge run holds the lock: wait for it to end, then try again")

// Locks are one process's hold on the two locks. The kernel frees both when it dies.
type Locks struct {
	Root safefile.Root

	inShort, isWatchdog bool
}

func (l *Locks) take(path string) (*os.File, error) {
	if err := l.Root.MakeDir(lockDir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot take the lock: %w", err)
	}
	f, err := os.OpenFile(l.Root.Path(path), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot take the lock: %w", err)
	}
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		_ = f.Close()
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			return nil, ErrLocked
		}
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	}
	return f, nil
}

// Exclusive takes the lock of which there is one for all applies and rollbacks.
// It waits only for a run that holds the short lock throughout, and for a watchdog.
func (l *Locks) Exclusive(ctx context.Context) (release func(), err error) {
	var f *os.File
	for deadline := time.Now().Add(shortWait); ; time.Sleep(20 * time.Millisecond) {
		watchdog := l.held(watchdogLock)
		err = l.Short(ctx, func() (err error) {
			f, err = l.take(runLock)
			return err
		})
		// Under the short lock, waiting would hold up the hook of the start that the watchdog has set off.
		heldByWatchdog := errors.Is(err, ErrLocked) && (watchdog || l.held(watchdogLock))
		mayWait := !l.inShort && !l.isWatchdog
		patient := ctx.Err() == nil && time.Now().Before(deadline)
		if !heldByWatchdog || !mayWait || !patient {
			return func() { _ = f.Close() }, err
		}
	}
}

// Watchdog marks this process as one until release, which must come after that of Exclusive.
func (l *Locks) Watchdog() (release func(), err error) {
	f, err := l.take(watchdogLock)
	l.isWatchdog = true
	return func() { _ = f.Close() }, err
}

// Busy reports whether an apply or a rollback is under way, without getting in its way.
func (l *Locks) Busy() bool { return l.held(runLock) }

// PoolBusy reports whether a process has the short lock.
func (l *Locks) PoolBusy() bool { return l.held(shortLock) }

// InUse is Busy for a start hook too.
func (l *Locks) InUse() bool { return l.held(runLock) || l.held(shortLock) }

// AwaitHooks lets a start hook or a timer's run end, if it does so before ctx does. It takes no lock.
func (l *Locks) AwaitHooks(ctx context.Context) {
	for l.held(shortLock) && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
}

func (l *Locks) held(path string) bool {
	f, err := l.Root.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	query := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &query) == nil && query.Type != unix.F_UNLCK
}

// Short runs f under the lock that start hooks queue for, and may be nested.
// f must not wait for a service job: that job's hook would wait for f.
func (l *Locks) Short(ctx context.Context, f func() error) error {
	if l.inShort {
		return f()
	}
	file, err := l.take(shortLock)
	deadline := time.Now().Add(shortWait)
	for errors.Is(err, ErrLocked) && ctx.Err() == nil && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
		file, err = l.take(shortLock)
	}
	if err != nil {
		return err
	}
	l.inShort = true
	defer func() {
		l.inShort = false
		_ = file.Close()
	}()
	return f()
}
