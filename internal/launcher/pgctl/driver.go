package pgctl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres/censor"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/lastresort"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/shell"
)

// fallbackLog takes the output of a server that used to write to a terminal or a pipe.
const fallbackLog = "/var/log/pghuge-postgres.log"

// Drives implements launcher.Driver.
func (Launcher) Drives(name cluster.Launcher) bool {
	return name == cluster.ByPgCtl || name == cluster.ByCtlCluster
}

// Describe implements launcher.Driver.
func (Launcher) Describe(i cluster.Instance, verb string, _ cluster.RestartMethod) (target, action string) {
	return i.Name, verb + " " + i.Name + " with " + string(i.Launcher)
}

// Job implements launcher.Driver.
func (Launcher) Job(context.Context, control.Control) (control.Job, error) { return control.Job{}, nil }

// Stop implements launcher.Driver.
func (Launcher) Stop(ctx context.Context, c control.Control, server *cluster.Server) error {
	if server == nil {
		return nil
	}
	result, err := c.Run.Run(ctx, command.Spec{
		Args: []string{c.Instance.Path("pg_ctl"), "stop", "-m", "fast", "-W"},
		User: &c.Instance.Owner, Env: []string{"PGDATA=" + c.Instance.DataDir, "LC_ALL=C"},
	})
	if err != nil && !c.ChangesState(true) {
		return result.Explain(err)
	}
	return nil
}

// Restart implements launcher.Driver.
func (Launcher) Restart(ctx context.Context, c control.Control, server *cluster.Server) (*cluster.Server, error) {
	if err := c.StopAndWait(ctx, server); err != nil {
		return nil, err
	}
	return c.Driver.Start(ctx, c)
}

// Start implements launcher.Driver.
func (Launcher) Start(ctx context.Context, c control.Control) (*cluster.Server, error) {
	i := c.Instance
	spec := command.Spec{User: &i.Owner, Timeout: c.Timeout, Place: func(pid int) error { return place(c, pid) }}
	log := c.WatchLog(c.Files(i), i.LogFile, "")
	c.Waiting("starting up")
	if i.Launcher == cluster.ByCtlCluster {
		version, name, _ := strings.Cut(i.Debian, "/")
		spec.Args = []string{"pg_ctlcluster", "--skip-systemctl-redirect", "--", version, name, "start"}
		result, err := c.Run.Run(ctx, spec)
		if err != nil {
			err = censor.For(ctx, c.Host, i).Explain(result, err) // it prints the server's log
		}
		return c.AwaitStart(ctx, log, err)
	}

	// pg_ctl pastes -D and -l into a shell command unescaped, so they take other ways.
	output, err := c.Files(i).Append(i.LogFile)
	if err != nil {
		log = c.WatchLog(c.Root, fallbackLog, "")
		output, err = c.Root.Append(fallbackLog)
	}
	if err != nil {
		output, err = c.Root.Append(os.DevNull)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	var options []string
	for _, option := range append([]string{"-D", i.Home}, i.Options...) {
		options = append(options, shell.Quote(option))
	}
	seconds := strconv.Itoa(int(c.Timeout.Seconds()) + 60)
	spec.Args = []string{i.Path("pg_ctl"), "start", "-s", "-w", "-t", seconds, "-o", strings.Join(options, " ")}
	if i.Program != "" {
		spec.Args = append(spec.Args, "-p", i.Path("postgres"))
	}
	spec.Env = append(slices.Clone(i.Env), "PGDATA="+i.Home)
	spec.Output = output
	return c.AwaitStart(ctx, log, runUntilLocked(ctx, c, spec))
}

// place gives a new server a scope, since in our caller's cgroup it would end with that login or service.
// It then gives it what the old one had inherited, in place of what we have.
func place(c control.Control, pid int) error {
	if c.Systemd != nil {
		if err := c.Systemd.Adopt(context.Background(), fmt.Sprintf("pghuge-postgres-%d.scope", pid), pid); err != nil {
			return err
		}
	}
	if score := c.Instance.OOMScore; score != "" {
		_ = proc.Of(c.Root, pid).SetOOMScore(score) // a container may forbid it
	}
	err := c.Instance.Attributes.Give(c.Root, pid, func(args ...string) error {
		result, err := c.Run.Run(context.Background(), command.Spec{Args: args, User: &c.Instance.Owner})
		return result.Explain(err)
	})
	if err != nil {
		c.Report(finding.Finding{
			ID: finding.StartedByHand, Severity: finding.Warning, Cluster: c.Instance.Name,
			Message: "it could not be given back " + strings.ReplaceAll(err.Error(), "\n", "; "),
			Fix:     "Set that with prlimit, renice or taskset.",
		})
	}
	return nil
}

// runUntilLocked runs pg_ctl only until the postmaster has its lock file, since pg_ctl looks just ten times a second.
func runUntilLocked(ctx context.Context, c control.Control, spec command.Spec) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for ctx.Err() == nil && postmaster.Find(c.Host, c.Instance) == nil {
			time.Sleep(3 * time.Millisecond)
		}
		cancel() // the postmaster has a session of its own, so this ends pg_ctl alone
	}()
	if _, err := c.Run.Run(ctx, spec); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// StartWith starts the server of any launcher with settings that beat its files. That takes pg_ctl, since a unit
// passes no options.
func StartWith(ctx context.Context, c control.Control, overrides map[string]string) (*cluster.Server, error) {
	if err := c.Stop(ctx); err != nil { // a unit may be retrying
		return nil, err
	}
	options, leftOut := lastresort.Options(ctx, c.Host, c.Instance, overrides)
	for _, value := range leftOut {
		c.Report(finding.Finding{
			ID: finding.LastResort, Severity: finding.Warning, Cluster: c.Instance.Name,
			Message: fmt.Sprintf("it could not be given its earlier %s: %v", value.Name, value.Why),
			Fix:     "See that the value in its files is the one that you want.",
		})
	}
	c.Driver = Launcher{}
	c.Instance.Launcher = cluster.ByPgCtl
	c.Instance.Dependents = nil
	c.Instance.Options = options
	return c.Start(ctx)
}
