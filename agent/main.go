// Package agent is pghuge's commands. Each observes the host, has package
// policies decide, shows the result and, unless it is a dry run, carries it out.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
)

// world is everything outside the program. Tests replace the root, the runner and the service manager.
type world struct {
	root safefile.Root
	// runner is nil for real processes, and systemd where systemd is not running.
	runner     command.Runner
	systemd    systemd.Manager
	executable string

	stdin          io.Reader
	stdout, stderr io.Writer
}

// Main runs a command line and returns its exit code.
func Main(args []string) int {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	// A dropped terminal must not end a run. The signals are caught and not
	// ignored, because a server that we start would inherit the ignoring.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-stop
		cancel(errInterrupted)
	}()

	executable, _ := os.Executable()
	return run(ctx, world{systemd: systemd.Connect(), executable: executable, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}, args)
}

func run(ctx context.Context, w world, args []string) (code int) {
	s := &session{world: w, report: newReport()}
	s.report.platform = sync.OnceValue(func() kernel.Platform { return kernel.ReadPlatform(w.root) })
	root, end := s.commands(), s.end
	// An unknown flag before a command's name hides that name from cobra.
	if cmd, _, _ := root.Find(args); cmd.Name() == "check" || cmd == root && slices.Contains(args, "check") {
		end = s.endCheck
	}
	defer func() {
		if value := recover(); value != nil {
			say(w.stderr, "%v\n%s", value, debug.Stack())
			code = end(&failure{idPanic, exitAttention, fmt.Errorf(
				"pghuge has a bug (%v). Check that the servers run; `pghuge apply` or `pghuge rollback` picks up from here", value)})
		}
	}()

	root.SetArgs(args)
	root.SetOut(w.stdout)
	root.SetErr(w.stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if s.log == nil {
		// The command never began: it was help, a completion, or wrong usage.
		if err == nil {
			return exitOK
		}
		s.flags.json = s.flags.json || slices.Contains(args, "--json")
		if !errors.As(err, new(*failure)) {
			err = usage(fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath()))
		}
	}
	return end(err)
}

// say prints, and carries on if it cannot: the terminal may be gone.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }
