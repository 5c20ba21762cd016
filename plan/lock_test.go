package plan

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/safefile"
)

func TestOneApplyAtATimeWhileHooksGoOn(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	apply, other := &Locks{Root: root}, &Locks{Root: root}
	if other.Busy() || root.Exists(lockDir) {
		t.Error("an idle host is busy, or asking made a file")
	}
	release, err := apply.Exclusive(t.Context())
	must(t, err)
	if _, err := other.Exclusive(t.Context()); !errors.Is(err, ErrLocked) || !other.Busy() {
		t.Errorf("a second run got %v", err)
	}
	must(t, other.Short(t.Context(), func() error { return nil }))
	for _, path := range []string{lockDir, runLock, shortLock} {
		if info, err := root.Stat(path); err != nil || info.Mode()&0o077 != 0 {
			t.Errorf("other users could hold %s, %v", path, err)
		}
	}
	release()
	release, err = other.Exclusive(t.Context())
	must(t, err)
	release()
}

func TestAnApplyWaitsForARunThatHoldsTheShortLock(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	timer, apply := &Locks{Root: root}, make(chan error)
	must(t, timer.Short(t.Context(), func() error {
		release, err := timer.Exclusive(t.Context())
		defer release()
		go func() {
			release, err := (&Locks{Root: root}).Exclusive(t.Context())
			release()
			apply <- err
		}()
		time.Sleep(50 * time.Millisecond) // long enough for it to be turned away, if it is going to be
		return err
	}))
	must(t, <-apply)
}

func TestHooksTakeTurnsAndMayNest(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	var inside atomic.Int32
	var hooks sync.WaitGroup
	for range 5 {
		hooks.Go(func() {
			l := &Locks{Root: root}
			err := l.Short(t.Context(), func() error {
				defer inside.Add(-1)
				if inside.Add(1) > 1 {
					return errors.New("two hooks hold the lock")
				}
				defer time.Sleep(10 * time.Millisecond) // the lock must outlast the nested call
				return l.Short(t.Context(), func() error { return nil })
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	hooks.Wait()
}

func TestWaitingForTheShortLockCanBeInterrupted(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := (&Locks{Root: root}).Short(t.Context(), func() error {
		return (&Locks{Root: root}).Short(ctx, func() error { return nil })
	})
	if err == nil {
		t.Error("the lock was taken twice")
	}
}
