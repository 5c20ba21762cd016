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
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// tools is what a command reads, acts and prints with. Nothing in it changes while the command runs.
type tools struct {
	world
	log      hclog.Logger
	host     *actions.Host
	observer observe.Host
	out      *report.Printer
	progress *report.Progress
}

func newTools(w world, r request, out *report.Printer) *tools {
	t := &tools{world: w, log: newLogger(w.stderr, r.logLevel), out: out, progress: report.NewProgress(w.stderr)}
	host := postgres.Host{Root: w.root, Run: w.runner, Systemd: w.systemd}
	if host.Run == nil {
		host.Run = command.Exec{Log: t.log}
	}
	t.host = &actions.Host{Host: host, Locks: &plan.Locks{Root: w.root}, Log: t.log, Waiting: t.progress.Waiting}
	t.observer = observe.Host{Host: host, HookCommand: []string{w.executable, "boot"}}
	if r.stateDir != defaultStateDir {
		t.observer.HookCommand = append(t.observer.HookCommand, "--state-dir", r.stateDir)
	}
	return t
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
func readPolicy(root safefile.Root, path string) (policy policies.Policy, err error) {
	optional := path == ""
	if optional {
		path = defaultPolicy
	}
	content, err := root.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && optional {
		return policies.Default(), nil
	}
	if err == nil {
		err = trusted(root, path)
	}
	if err == nil {
		policy, err = policies.Parse(content)
	}
	if err != nil {
		err = report.Refusal(finding.BadPolicy,
			fmt.Errorf("cannot use the policy %s: %s", path, postgres.Redact(err.Error())))
	}
	return policy, err
}

// readLastPolicy goes by the policy file that the last apply was given, since a unit knows nothing of that flag.
func readLastPolicy(root safefile.Root, path string, last *policies.Options) (policies.Policy, error) {
	if path == "" && last != nil && last.Flags.PolicyFile != "" {
		if path = last.Flags.PolicyFile; !root.Exists(path) {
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
		h.State.Options = &policies.Options{}
		h.State.Options.Policy, err = readPolicy(root, "")
	}
	return h, err
}

// peekHistory is readHistory for a command that takes no lock.
func peekHistory(t *tools, dir string) (*history.History, error) {
	h, err := readHistory(t.root, dir, false)
	if err == nil && !t.host.Locks.InUse() {
		h.MarkInterrupted(false)
	}
	return h, err
}

// look observes the host, and fails if a cluster that an operator's flags name is not there.
func look(ctx context.Context, t *tools, r request, past *history.History, l observe.Look) (policies.Facts, error) {
	f, err := t.observer.Facts(ctx, r.Options, past, l)
	if err != nil || r.Unattended {
		return f, err
	}
	for _, dir := range r.Options.Flags.PGData {
		if err := f.Missing[dir]; err != nil {
			return f, report.Refusal(finding.NotFound, fmt.Errorf("no cluster in %s: %w", dir, err))
		}
	}
	for _, dir := range r.Forget {
		if slices.ContainsFunc(f.Clusters, func(c *postgres.Cluster) bool { return c.DataDir == dir }) {
			return f, report.Usage(fmt.Errorf("the cluster in %s is there: take it back with `pghuge rollback --pgdata`", dir))
		}
	}
	hint, names := "none was found; name its data directory with --pgdata", []string{}
	for _, c := range f.Clusters {
		names = append(names, c.Name)
		hint = "this host has " + strings.Join(names, ", ")
	}
	for _, name := range r.Options.Flags.Clusters {
		if !slices.ContainsFunc(f.Clusters, func(c *postgres.Cluster) bool { return c.Answers(name) }) {
			return f, report.Refusal(finding.NotFound, fmt.Errorf("no cluster is called %q: %s", name, hint))
		}
	}
	return f, nil
}
