// Package agent is pghuge's commands. Package cli turns a command line into one request. A command that changes
// the host (goal_*.go) hands a goal to the loop in converge.go; the others (show_*.go) only observe.
// Package policies decides, and package report formats the result.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge"
	"github.com/pghuge/pghuge/agent/cli"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/policies/state"
)

// world is everything outside the program. Tests replace the root, the runner, the service manager and SQL.
type world struct {
	root safefile.Root
	// runner is nil for real processes, and systemd where systemd is not running.
	runner  command.Runner
	systemd systemd.Manager
	// sql is nil for real servers.
	sql        sql.StandIn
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

// build is the version with its commit, which make has the linker set.
var build string

func version() string { return cmp.Or(build, pghuge.Version()) }

// Commands is the command tree, to write man pages and completions from. It is not for running.
func Commands() *cobra.Command { return cli.Tree(version()) }

// request is a command line. The policy joins it once that is read.
type request struct {
	cli.Line
	// scheduled is what was approved, in a run that the timer or cron has started.
	scheduled *state.Scheduled
}

// body is a command, once its flags are found good.
type body func(ctx context.Context, t *tools, r request) report.Result

// bodies has one for each command of package cli.
var bodies = map[string]body{
	"apply": apply, "rollback": runRollback, "boot": runBoot, "scheduled": scheduled, "guard": guard, "watchdog": watchdog,
	"restart": runRestart, "rescue": runRescue, "cancel": runCancel,
	"plan": showPlan, "status": status, "check": showCheck, "size": showSize, "history": showHistory,
	"report": showFleet, "explain": explain, "bench": showBench,
}

func run(ctx context.Context, w world, args []string) int {
	line, err := cli.Parse(version(), args, w.stdout, w.stderr)
	out := report.NewPrinter(w.stdout)
	if line.JSON {
		out = report.NewPrinter(io.Discard) // the JSON replaces the text for people
	}
	var result report.Result
	switch {
	case err != nil:
		result = report.Failed(report.Usage(err))
	case line.Command == "":
		return 0 // help, or a completion
	default:
		r := request{Line: line}
		result = guarded(ctx, newTools(w, r, out), r, bodies[line.Command])
	}

	if result.Check == nil && line.Command == "check" {
		result = unknown(result.Err)
		out.Raw(result.PluginLine())
	}
	if result.Err != nil {
		report.NewPrinter(w.stderr).Line("pghuge: %s", result.Err.Error())
	}
	if line.JSON {
		hostname, _ := os.Hostname() // `pghuge report` names a host without one after its file
		result.WriteJSON(w.stdout, hostname, time.Now())
	}
	return result.ExitCode(line.Detailed)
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
	defer t.env.Close()
	defer t.endProgress()
	began := time.Now()
	result = body(ctx, t, r)
	cause := context.Cause(ctx)
	interruptedEarly := result.Err != nil && cause != nil && result.Run == nil
	if interruptedEarly &&
		!errors.Is(result.Err, cause) {
		result.Err = cause // whatever else went wrong may be the interruption's doing
	}
	recordRefusal(t, r, began, result)
	return result
}
