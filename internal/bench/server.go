package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

// quitWait is how long a server has for an immediate shutdown, in which it kills its own stragglers after five seconds.
const quitWait = 15 * time.Second

// serve runs the server for as long as use takes. The server is our own
// child, without pg_ctl between, so the kernel kills it if we are killed.
func (c *scratch) serve(ctx context.Context, settings []string, use func(*cluster.Server) error) error {
	spec := c.spec("postgres", "-D", c.DataDir)
	for _, setting := range settings {
		spec.Args = append(spec.Args, "-c", setting)
	}
	born := make(chan *os.Process, 1)
	spec.Place = func(pid int) error {
		// Should memory run out after all, the kernel is to pick this server and not a real one.
		_ = proc.Of(c.Root, pid).SetOOMScore("1000")
		process, err := os.FindProcess(pid)
		born <- process
		return err
	}
	running, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	var exit error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		result, err := c.Run.Run(running, spec)
		exit = result.Explain(err)
	}()

	var process *os.Process
	select {
	case process = <-born:
	case <-ended:
		return fmt.Errorf("cannot start %s: %w", c.Name, exit)
	}
	defer func() {
		_ = process.Signal(syscall.SIGQUIT) // it may have ended already
		defer time.AfterFunc(quitWait, kill).Stop()
		<-ended
	}()

	server := postmaster.FindInScratch(c.Host.Host, c.Instance, process.Pid)
	for ; !server.Ready(); server = postmaster.FindInScratch(c.Host.Host, c.Instance, process.Pid) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ended:
			return fmt.Errorf("cannot start %s: %w", c.Name, cmp.Or(exit, errors.New("it was shut down")))
		case <-time.After(10 * time.Millisecond):
		}
	}
	if err := use(server); err != nil {
		return err
	}
	// A clean shutdown spares the next round a recovery, which would touch its buffers.
	_ = process.Signal(syscall.SIGINT)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-ended:
		return exit
	}
}
