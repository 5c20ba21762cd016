package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/policies"
)

const (
	defaultPolicy   = "/etc/pghuge/pghuge.toml"
	defaultStateDir = "/var/lib/pghuge"
)

// version is set by the linker.
var version string

// request is all that a command line asks for. The policy joins it once that is read.
type request struct {
	policies.Request
	command                     string
	args                        []string
	stateDir                    string
	reason                      string
	logLevel                    hclog.Level
	json, detailed, yes, dryRun bool
	// scheduled is what was approved, in a run that the timer or cron has started.
	scheduled *policies.Scheduled
}

// body is a command, once its flags are found good.
type body func(ctx context.Context, t *tools, r request) report.Result

// commandLine is where cobra puts the flags, and the command its result.
type commandLine struct {
	world
	request request
	ran     bool
	result  report.Result
}

// Commands is the command tree, to write man pages and completions from. It is not for running.
func Commands() *cobra.Command { return new(commandLine).commands() }

func (c *commandLine) commands() *cobra.Command {
	root := &cobra.Command{
		Use:   "pghuge",
		Short: "Move PostgreSQL onto Linux huge pages and keep it there",
		Long: "pghuge moves the PostgreSQL clusters of this host onto huge pages, proves it, keeps it\n" +
			"true across restarts and reboots, and can undo all of it. Start with `pghuge status`.",
		Version: version, SilenceErrors: true, SilenceUsage: true,
	}
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		root.Version = info.Main.Version
	}
	f, r := root.PersistentFlags(), &c.request
	chosen := &r.Options.Flags
	f.StringArrayVar(&chosen.PGData, "pgdata", nil,
		"work on the cluster in `DIR` (repeatable; default: every cluster found)")
	f.StringArrayVar(&chosen.Clusters, "cluster", nil, "work on the cluster called `NAME`, such as 17/main (repeatable)")
	f.StringVar(&chosen.BinDir, "bindir", "", "take postgres, pg_ctl and psql from `DIR`")
	parsedVar(f, &chosen.PageSize, policies.ParsePageSize, "page-size", "use pages of `SIZE`, such as 2MB or 1GB")
	f.StringVar(&chosen.PolicyFile, "policy", "", "read the policy from `FILE` (default "+defaultPolicy+")")
	f.StringVar(&r.stateDir, "state-dir", defaultStateDir, "keep the journal in `DIR`")
	f.BoolVar(&r.json, "json", false, "print one JSON object, on failure too")
	f.BoolVar(&r.detailed, "detailed-exitcode", false,
		"exit 2 if a dry run finds changes, 3 if a restart or reboot is owed")
	parsedVar(f, &r.logLevel, parseLevel, "log-level",
		"log to stderr at `LEVEL`: trace, debug, info, warn, error or off (default warn; info in the journal)")

	root.AddCommand(c.statusCommand(), c.checkCommand(), c.sizeCommand(), c.planCommand(), c.applyCommand(),
		c.rollbackCommand(), c.historyCommand(), c.benchCommand(), c.bootCommand(), c.guardCommand(), c.watchdogCommand(),
		c.reportCommand(), c.explainCommand(), c.scheduledCommand())
	addExamples(root)
	return root
}

// restartFlags are those of every command that may restart a server.
func (c *commandLine) restartFlags(cmd *cobra.Command, noRestart string) {
	cmd.Flags().BoolVar(&c.request.NoRestart, "no-restart", false, noRestart)
	cmd.Flags().StringArrayVar(&c.request.Forget, "forget", nil,
		"give up the managed cluster that was in `DIR` and is gone for good (repeatable)")
	parsedVar(cmd.Flags(), &c.request.Options.Flags.PatroniLeader, policies.ParseLeaderChoice, "patroni-leader",
		"`HOW` to restart a Patroni leader: wait (leave it owed), restart or switchover")
	parsedVar(cmd.Flags(), &c.request.Options.Flags.Repmgr, policies.ParseRepmgrChoice, "repmgr",
		"`HOW` to restart a server that repmgrd watches: wait (leave it owed), or pause repmgrd for it")
	parsedVar(cmd.Flags(), &c.request.Options.Flags.WhenBusy, policies.ParseWhenBusy, "when-busy",
		"`WHAT` a restart does about a backup or other work in progress: wait, up to restart.timeout, or proceed")
	parsedVar(cmd.Flags(), &c.request.Options.Flags.Window, window.Parse, "window",
		"restart only within `WINDOW`, such as \"Sun 02:00-04:00\", and schedule that if need be; any restarts now")
}

// approvalFlags are those of every command that asks before it acts.
func (c *commandLine) approvalFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.request.yes, "yes", "y", false, "do not ask; needed without a terminal")
	cmd.Flags().BoolVar(&c.request.dryRun, "dry-run", false, "show what would be done, and change nothing")
	cmd.Flags().StringVar(&c.request.reason, "reason", "", "keep `TEXT`, such as a ticket, in the record of this run")
}

// parsedVar adds a flag whose value a function reads.
func parsedVar[T any](f *pflag.FlagSet, into *T, parse func(string) (T, error), name, usage string) {
	f.Func(name, usage, func(text string) (err error) {
		*into, err = parse(text)
		return err
	})
}

func parseLevel(text string) (hclog.Level, error) {
	if level := hclog.LevelFromString(text); level != hclog.NoLevel {
		return level, nil
	}
	return 0, errors.New("it is not one of trace, debug, info, warn, error and off")
}

func (c *commandLine) command(use, short string, args cobra.PositionalArgs, body body) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd.Flags(), args); err != nil {
			return err
		}
		r := c.request
		if r.reason != "" {
			var err error
			if r.reason, err = history.ParseReason(r.reason); err != nil {
				return err
			}
		}
		flags := &r.Options.Flags
		r.command, r.args, r.stateDir = cmd.Name(), args, absolute(r.stateDir)
		flags.BinDir, flags.PolicyFile = absolute(flags.BinDir), absolute(flags.PolicyFile)
		for _, dirs := range [][]string{flags.PGData, r.Forget} {
			for i, dir := range dirs {
				dirs[i] = absolute(dir)
			}
		}
		c.ran, c.result = true, guarded(cmd.Context(), newTools(c.world, r, c.printer()), r, body)
		return nil
	}}
}

// refuseEmpty keeps an unset shell variable from turning into a default, or into the current directory.
func refuseEmpty(flags *pflag.FlagSet, args []string) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		list, isList := f.Value.(pflag.SliceValue)
		if isList && slices.Contains(list.GetSlice(), "") || f.Value.Type() == "string" && f.Value.String() == "" {
			err = fmt.Errorf("--%s is empty: give a value, or leave the flag out", f.Name)
		}
	})
	if slices.Contains(args, "") {
		return errors.New("an argument is empty: give a value, or leave it out")
	}
	return err
}

// printer takes the text for people, which --json replaces.
func (c *commandLine) printer() *report.Printer {
	if c.request.json {
		return report.NewPrinter(io.Discard)
	}
	return report.NewPrinter(c.stdout)
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}
