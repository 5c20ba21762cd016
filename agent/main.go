// Package agent is pghuge's commands. flags.go turns a command line into one request. A command that changes
// the host (goal_*.go) hands a goal to the loop in converge.go; the others (show_*.go) only observe.
// Package policies decides, and package report formats the result.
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
	"strings"
	"syscall"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/report"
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
	// systemJournal is nil where runs are sent nowhere.
	systemJournal func(report.Entry) error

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
		cancel(report.ErrInterrupted)
	}()

	// The caller's libpq variables are about some other server, and pgx would follow them.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			_ = os.Unsetenv(name)
		}
	}

	executable, _ := os.Executable()
	w := world{systemd: systemd.Connect(), executable: executable, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	w.systemJournal = sendToJournal
	return run(ctx, w, args)
}

func run(ctx context.Context, w world, args []string) int {
	c := &commandLine{world: w}
	root := c.commands()
	root.SetArgs(args)
	root.SetOut(w.stdout)
	root.SetErr(w.stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil {
		c.request.json = c.request.json || slices.Contains(args, "--json")
		c.result = report.Failed(report.Usage(fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())))
	} else if !c.ran {
		return 0 // help, or a completion
	}

	// An unknown flag before a command's name hides that name from cobra.
	if c.result.Check == nil && (cmd.Name() == "check" || cmd == root && slices.Contains(args, "check")) {
		c.result = unknown(c.result.Err)
		c.printer().Raw(c.result.PluginLine())
	}
	if c.result.Err != nil {
		report.NewPrinter(w.stderr).Line("pghuge: %s", c.result.Err.Error())
	}
	if c.request.json {
		hostname, _ := os.Hostname()
		c.result.WriteJSON(w.stdout, hostname, time.Now())
	}
	return c.result.ExitCode(c.request.detailed)
}

// guarded runs a command, and turns a panic into its result.
func guarded(ctx context.Context, t *tools, r request, body body) (result report.Result) {
	defer func() {
		if value := recover(); value != nil {
			report.NewPrinter(t.stderr).Raw(fmt.Sprintf("%v\n%s", value, debug.Stack()))
			result = report.Failed(report.Bug(fmt.Errorf("pghuge has a bug (%v). Check that the servers run; %s", value,
				pickUp)))
		}
	}()
	defer t.host.Close()
	defer t.progress.End()
	began := time.Now()
	result = body(ctx, t, r)
	if cause := context.Cause(ctx); result.Err != nil && cause != nil && result.Run == nil &&
		!errors.Is(result.Err, cause) {
		result.Err = cause // whatever else went wrong may be the interruption's doing
	}
	recordRefusal(t, r, began, result)
	return result
}
