package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/agent/cli"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/redact"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
)

// tools is what a command reads, acts and prints with. Nothing in it changes while the command runs.
type tools struct {
	world
	log      hclog.Logger
	env      *actions.Env
	observer observe.Observer
	out      *report.Printer
	progress *report.Progress
	// backlog has the progress and the log. What else is printed waits for it first.
	backlog *report.Backlog
}

func newTools(w world, r request, out *report.Printer) *tools {
	backlog := &report.Backlog{}
	t := &tools{
		world: w, out: out, backlog: backlog,
		log: newLogger(w.stderr, backlog, r.LogLevel), progress: report.NewProgress(backlog.Writer(w.stderr)),
	}
	host := machine.Host{Root: w.root, Run: w.runner, Systemd: w.systemd, SQL: w.sql}
	if host.Run == nil {
		host.Run = command.Exec{Log: t.log}
	}
	t.env = &actions.Env{Host: host, Locks: &plan.Locks{Root: w.root}, Waiting: t.progress.Waiting}
	t.observer = observe.Observer{Host: host, HookCommand: []string{w.executable, "boot"}}
	if r.StateDir != cli.DefaultStateDir {
		t.observer.HookCommand = append(t.observer.HookCommand, "--state-dir", r.StateDir)
	}
	return t
}

// endProgress returns once all progress and log lines are written.
func (t *tools) endProgress() {
	t.progress.End()
	t.backlog.Wait()
}

func needRoot(root safefile.Root, command string) error {
	if os.Geteuid() != 0 && root.Dir == "" {
		return report.Refusal(finding.NeedsRoot, fmt.Errorf("`pghuge %s` needs root: run it with sudo", command))
	}
	return nil
}

// trusted checks a file that tells root what to do. The user behind sudo may own it.
func trusted(root safefile.Root, path string) error {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	var sudoer []safefile.User
	if uidErr == nil && gidErr == nil {
		sudoer = []safefile.User{{UID: uid, GID: gid}}
	}
	if err := root.Trusted(path, sudoer...); err != nil && os.Geteuid() == 0 {
		return fmt.Errorf("%w: make it root's, with mode 644 or less", err)
	}
	return nil
}

// readPolicy loads a policy file, or the default one, which alone may be missing.
func readPolicy(root safefile.Root, path string) (policy config.Policy, err error) {
	optional := path == ""
	if optional {
		path = cli.DefaultPolicy
	}
	content, err := root.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && optional {
		return config.Default(), nil
	}
	if err == nil {
		err = trusted(root, path)
	}
	if err == nil {
		policy, err = config.Parse(content)
	}
	if err != nil {
		err = report.Refusal(finding.BadPolicy,
			fmt.Errorf("cannot use the policy %s: %s", path, redact.Line(err.Error())))
	}
	return policy, err
}

// readLastPolicy goes by the policy file that the last apply was given, since a unit knows nothing of that flag.
func readLastPolicy(root safefile.Root, path string, last *config.Options) (config.Policy, error) {
	if path == "" && last != nil && last.Flags.PolicyFile != "" {
		path = last.Flags.PolicyFile
		if _, err := root.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return last.Policy, nil // it was a temporary file
		}
	}
	return readPolicy(root, path)
}

// readHistory loads the journal and the state, and writes nothing.
func readHistory(root safefile.Root, dir string, stateOnly bool) (*history.History, error) {
	h, err := history.Open(root, dir, stateOnly)
	switch {
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		return nil, report.Refusal(finding.NeedsRoot, fmt.Errorf("%w: run it with sudo", err))
	case err != nil:
		return nil, report.Refusal(finding.BadJournal, err)
	case h.Rebuilt && h.State.Options == nil:
		h.State.Options = &config.Options{}
		h.State.Options.Policy, err = readPolicy(root, "")
	}
	return h, err
}

// peekHistory is readHistory for a command that takes no lock.
func peekHistory(t *tools, dir string) (*history.History, error) {
	h, err := readHistory(t.root, dir, false)
	if err == nil && !t.env.Locks.InUse() {
		h.MarkInterrupted(false)
	}
	return h, err
}

// look observes the host, and fails if a cluster that an operator's flags name is not there.
func look(ctx context.Context, t *tools, r request, past *history.History, l observe.Options) (policies.Facts, error) {
	f, err := t.observer.Facts(ctx, r.Options, past, l)
	if err == nil && l.StartCheck && !l.Activity {
		t.observer.Watch(ctx, f, r.Options, past)
	}
	if err != nil || r.Scope.KeepChoices {
		return f, err
	}
	for _, dir := range r.Options.Flags.PGData {
		if err := f.Missing[dir]; err != nil {
			return f, report.Refusal(finding.NotFound, fmt.Errorf("no cluster in %s: %w", dir, err))
		}
	}
	for _, dir := range r.Forget {
		if slices.ContainsFunc(f.Clusters, func(c *cluster.Cluster) bool { return c.DataDir == dir }) {
			return f, report.Usage(fmt.Errorf("the cluster in %s is there: take it back with `pghuge rollback --pgdata`", dir))
		}
	}
	hint := "none was found; name its data directory with --pgdata"
	names := []string{}
	for _, c := range f.Clusters {
		names = append(names, c.Name)
		hint = "this host has " + strings.Join(names, ", ")
	}
	for _, name := range r.Options.Flags.Clusters {
		if !slices.ContainsFunc(f.Clusters, func(c *cluster.Cluster) bool { return c.IsCalled(name) }) {
			return f, report.Refusal(finding.NotFound, fmt.Errorf("no cluster is called %q: %s", name, hint))
		}
	}
	return f, nil
}
