package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

const (
	defaultPolicy   = "/etc/pghuge/pghuge.toml"
	defaultStateDir = "/var/lib/pghuge"
)

// flags is the common flags as typed.
type flags struct {
	pgdata, clusters                             []string
	binDir, pageSize, policy, stateDir, logLevel string
	json, detailed                               bool
}

// session is one run of one command.
type session struct {
	world
	flags flags

	name     string
	log      hclog.Logger
	host     *actions.Host
	out      *printer
	progress *progress
	options  policies.Options
	journal  *plan.Journal[policies.Snapshot]
	state    policies.State
	report   *report
	// guest marks a start hook beside an apply or a rollback, whose state it must leave alone.
	guest bool
}

// begin checks the common flags and sets the session up. It touches nothing.
func (s *session) begin(name string) error {
	level := hclog.LevelFromString(s.flags.logLevel)
	switch {
	case s.flags.logLevel != "":
	case isJournal(s.stderr):
		level = hclog.Info
	default:
		level = hclog.Warn
	}
	if level == hclog.NoLevel {
		return usage(fmt.Errorf("--log-level: %q is not one of trace, debug, info, warn, error and off", s.flags.logLevel))
	}
	chosen := &s.options.Flags
	if s.flags.pageSize != "" {
		var err error
		if chosen.PageSize, err = policies.ParsePageSize(s.flags.pageSize); err != nil {
			return usage(fmt.Errorf("--page-size: %w", err))
		}
	}
	for _, dir := range s.flags.pgdata {
		// An unset shell variable must not turn into the current directory.
		if dir == "" {
			return usage(errors.New("--pgdata is empty: name a data directory"))
		}
		chosen.PGData = append(chosen.PGData, absolute(dir))
	}
	if s.flags.stateDir = absolute(s.flags.stateDir); s.flags.stateDir == "" {
		return usage(errors.New("--state-dir is empty: name a directory"))
	}
	chosen.Clusters, chosen.BinDir, chosen.PolicyFile = s.flags.clusters, absolute(s.flags.binDir), absolute(s.flags.policy)

	s.name, s.log = name, newLogger(s.stderr, level)
	if s.runner == nil {
		s.runner = command.Exec{Log: s.log}
	}
	s.out, s.progress = newPrinter(s.stdout, s.flags.json), newProgress(s.stderr)
	s.host = &actions.Host{
		Host:  postgres.Host{Root: s.root, Run: s.runner, Systemd: s.systemd},
		Locks: &plan.Locks{Root: s.root}, Log: s.log, Waiting: s.progress.waiting,
	}
	return nil
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}

// end prints the outcome and returns the exit code.
func (s *session) end(err error) int {
	r, code := s.report, exitOK
	switch {
	case err != nil:
		f := classify(err)
		code, r.Error = f.code, &reportError{string(f.id), f.Error()}
		if code == exitAttention {
			r.Outcome = outcomeAttention
		} else if r.Outcome != outcomeUndone {
			r.Outcome, r.Changed = outcomeRefused, false
		}
		say(s.stderr, "pghuge: %s\n", printable(f.Error()))
	case !s.flags.detailed:
	case r.Outcome == outcomePlanned:
		code = exitChanges
	case r.acts && (r.RestartPending || r.RebootRequired):
		code = exitOwed
	}
	if s.flags.json {
		encoder := json.NewEncoder(s.stdout)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(r)
	}
	return code
}

func (s *session) needRoot() error {
	if os.Geteuid() != 0 && s.root.Dir == "" {
		return refusal(idNeedsRoot, fmt.Errorf("`pghuge %s` needs root: run it with sudo", s.name))
	}
	return nil
}

// trusted checks a file that tells root what to do. The user behind sudo may own it.
func (s *session) trusted(path string) error {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	var sudoer []safefile.User
	if uidErr == nil && gidErr == nil {
		sudoer = []safefile.User{{UID: uid, GID: gid}}
	}
	if err := s.root.Trusted(path, sudoer...); err != nil && os.Geteuid() == 0 {
		return fmt.Errorf("%w: make it root's, with mode 644 or less", err)
	}
	return nil
}

// readPolicy loads the policy file, of which only the default one may be missing.
func (s *session) readPolicy() error {
	path := s.options.Flags.PolicyFile
	if path == "" {
		path = defaultPolicy
	}
	content, err := s.root.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && s.options.Flags.PolicyFile == "" {
		s.options.Policy = policies.Default()
		return nil
	}
	if err == nil {
		err = s.trusted(path)
	}
	if err == nil {
		s.options.Policy, err = policies.Parse(content)
	}
	if err != nil {
		return refusal(idPolicy, fmt.Errorf("cannot use the policy %s: %s", path, postgres.Redact(err.Error())))
	}
	return nil
}

// readLastPolicy goes by the policy file that the last apply was given, since a unit knows nothing of that flag.
func (s *session) readLastPolicy() error {
	if last := s.state.Options; last != nil && s.options.Flags.PolicyFile == "" && last.Flags.PolicyFile != "" {
		if !s.root.Exists(last.Flags.PolicyFile) {
			s.options.Policy = last.Policy // it was a temporary file
			return nil
		}
		s.options.Flags.PolicyFile = last.Flags.PolicyFile
	}
	return s.readPolicy()
}

// readJournal loads the journal and the state, and writes nothing.
func (s *session) readJournal() (err error) {
	s.state = policies.State{}
	if s.journal, err = plan.Open[policies.Snapshot](s.root, s.flags.stateDir); err == nil {
		err = s.journal.LoadState(&s.state)
	}
	if err == nil {
		_, err = actions.Decode(plan.Begun(s.journal.Runs))
	}
	switch {
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		return refusal(idNeedsRoot, fmt.Errorf("%w: run it with sudo", err))
	case err != nil:
		return refusal(idJournal, err)
	}
	return nil
}

// peekJournal is readJournal for a command that takes no lock.
func (s *session) peekJournal() error {
	err := s.readJournal()
	if err == nil && !s.host.Locks.Busy() {
		s.journal.MarkInterrupted(false)
	}
	return err
}
