package sim

import (
	"context"
	"syscall"

	"github.com/pghuge/pghuge/internal/command"
)

// watchdog is a second pghuge that waits for its run to die.
type watchdog struct {
	args []string
	// dismissed ends when its run kills it.
	dismissed context.Context
}

// companion only notes a watchdog: two programs at once would make a history depend on the scheduler.
func (p *Process) companion(ctx context.Context, spec command.Spec) error {
	p.host.watchdogs = append(p.host.watchdogs, watchdog{spec.Args[1:], ctx})
	// A real one has its own copy of the pipe, whose closing would tell the run that it has taken over.
	input, err := syscall.Dup(int(spec.Companion.Input.Fd()))
	check(err)
	defer func() { _ = syscall.Close(input) }()
	p.host.lastPID++
	if err := spec.Place(p.host.lastPID); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-p.ended:
	}
	return ctx.Err()
}

// runWatchdogs lets those that have outlived their runs do their work.
func (h *Host) runWatchdogs() {
	left := h.watchdogs
	h.watchdogs = nil
	for _, w := range left {
		if w.dismissed.Err() == nil {
			h.Pghuge(Fault{}, w.args...)
		}
	}
}
