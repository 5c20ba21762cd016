// Package cli is the command line: its commands, flags, help and examples. It reads a line, and runs nothing.
package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
)

// The paths that --policy and --state-dir replace.
const (
	DefaultPolicy   = "/etc/pghuge/pghuge.toml"
	DefaultStateDir = "/var/lib/pghuge"
)

// Line is all that a command line asks for. Paths are absolute, apart from the arguments and a command's own flags.
type Line struct {
	policies.Request
	// Command is "" if the line asked only for help or a completion.
	Command                     string
	Args                        []string
	StateDir                    string
	Reason                      string
	LogLevel                    hclog.Level
	JSON, Detailed, Yes, DryRun bool

	// Each of these has the flags of one command.
	Plan     struct{ Out, Facts string }
	Rollback struct{ All bool }
	Boot     struct {
		Unit    string
		Stopped bool
	}
	Status struct{ Sample time.Duration }
	Check  struct{ Format, Out string }
	Report struct{ Format string }
	Size   SizeFlags
	Bench  BenchFlags
}

// commandLine is where cobra puts the flags.
type commandLine struct{ line Line }

// Tree is the command tree, to write man pages and completions from.
func Tree(version string) *cobra.Command { return new(commandLine).commands(version) }

// Parse reads a command line, and prints the help, version or completion that it asks for.
// With an error, the Line still says which command was meant and whether JSON was asked for.
func Parse(version string, args []string, stdout, stderr io.Writer) (Line, error) {
	c := &commandLine{}
	root := c.commands(version)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteC()
	line := c.line
	if err == nil {
		return line, nil
	}
	line.JSON = line.JSON || slices.Contains(args, "--json")
	line.Command = cmd.Name()
	// An unknown flag before a command's name hides that name from cobra.
	if cmd == root && slices.Contains(args, "check") {
		line.Command = "check"
	}
	return line, fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
}

func (c *commandLine) commands(version string) *cobra.Command {
	root := &cobra.Command{
		Use:   "pghuge",
		Short: "Move PostgreSQL onto Linux huge pages and keep it there",
		Long: "pghuge moves the PostgreSQL clusters of this host onto huge pages, proves it, keeps it\n" +
			"true across restarts and reboots, and can undo all of it. Start with `pghuge status`.",
		Version: version, SilenceErrors: true, SilenceUsage: true,
	}
	f := root.PersistentFlags()
	r := &c.line
	chosen := &r.Options.Flags
	f.StringArrayVar(&chosen.PGData, "pgdata", nil,
		"work on the cluster in `DIR` (repeatable; default: every cluster found)")
	f.StringArrayVar(&chosen.Clusters, "cluster", nil, "work on the cluster called `NAME`, such as 17/main (repeatable)")
	f.StringVar(&chosen.BinDir, "bindir", "", "take postgres and pg_ctl from `DIR`")
	parsedVar(f, &chosen.PageSize, config.ParsePageSize, "page-size", "use pages of `SIZE`, such as 2MB or 1GB")
	f.StringVar(&chosen.PolicyFile, "policy", "", "read the policy from `FILE` (default "+DefaultPolicy+")")
	f.StringVar(&r.StateDir, "state-dir", DefaultStateDir, "keep the journal in `DIR`")
	f.BoolVar(&r.JSON, "json", false, "print one JSON object, on failure too")
	f.BoolVar(&r.Detailed, "detailed-exitcode", false,
		"exit 2 if a dry run finds changes, 3 if a restart or reboot is pending")
	parsedVar(f, &r.LogLevel, parseLevel, "log-level",
		"log to stderr at `LEVEL`: trace, debug, info, warn, error or off (default warn; info in the journal)")

	addGroup(root, "Looking", c.statusCommand(), c.planCommand(), c.checkCommand(), c.historyCommand(), c.explainCommand(),
		c.sizeCommand(), c.reportCommand(), c.benchCommand())
	addGroup(root, "Changing", c.applyCommand(), c.restartCommand(), c.cancelCommand())
	addGroup(root, "Recovering", c.rescueCommand(), c.rollbackCommand())
	addGroup(root, "Run by systemd units", c.bootCommand(), c.scheduledCommand(), c.guardCommand(), c.watchdogCommand())
	addExamples(root)
	return root
}

// addGroup adds commands under a heading of the help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// moveFlags are those of the commands that move clusters onto huge pages, or off them.
func (c *commandLine) moveFlags(cmd *cobra.Command, noRestart string) {
	cmd.Flags().BoolVar(&c.line.NoRestart, "no-restart", false, noRestart)
	cmd.Flags().StringArrayVar(&c.line.Forget, "forget", nil,
		"give up the managed cluster that was in `DIR` and is gone for good (repeatable)")
	c.restartFlags(cmd)
}

// restartFlags are those of every command that may restart a server.
func (c *commandLine) restartFlags(cmd *cobra.Command) {
	parsedVar(cmd.Flags(), &c.line.Options.Flags.PatroniLeader, config.ParseLeaderChoice, "patroni-leader",
		"`HOW` to restart a Patroni leader: wait (leave it pending), restart or switchover")
	parsedVar(cmd.Flags(), &c.line.Options.Flags.Repmgr, config.ParseRepmgrChoice, "repmgr",
		"`HOW` to restart a server that repmgrd watches: wait (leave it pending), or pause repmgrd for it")
	parsedVar(cmd.Flags(), &c.line.Options.Flags.WhenBusy, config.ParseWhenBusy, "when-busy",
		"`WHAT` a restart does about a backup or other work in progress: wait, up to restart.timeout, or proceed")
	parsedVar(cmd.Flags(), &c.line.Options.Flags.Window, window.Parse, "window",
		"restart only within `WINDOW`, such as \"Sun 02:00-04:00\", and schedule that if need be; any restarts now")
	cmd.Flags().Func("accept",
		"let the restart activate someone's pending change of `NAME`: a setting, pg_hba.conf or a library (repeatable)",
		c.addAccepted)
}

func (c *commandLine) addAccepted(text string) error {
	names, err := config.ParseAccepted(text)
	flags := &c.line.Options.Flags
	flags.Accept = flags.Accept.With(names)
	return err
}

// approvalFlags are those of every command that asks before it acts.
func (c *commandLine) approvalFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.line.Yes, "yes", "y", false, "do not ask; needed without a terminal")
	cmd.Flags().BoolVar(&c.line.DryRun, "dry-run", false, "show what would be done, and change nothing")
	cmd.Flags().StringVar(&c.line.Reason, "reason", "", "keep `TEXT`, such as a ticket, in the record of this run")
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

func (c *commandLine) command(use, short string, args cobra.PositionalArgs) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: args, RunE: c.accept}
}

// accept completes the line, once cobra has found its command.
func (c *commandLine) accept(cmd *cobra.Command, args []string) (err error) {
	if err := refuseEmpty(cmd.Flags(), args); err != nil {
		return err
	}
	r := &c.line
	if r.Reason != "" {
		if r.Reason, err = history.ParseReason(r.Reason); err != nil {
			return err
		}
	}
	flags := &r.Options.Flags
	r.Command = cmd.Name()
	r.Args = args
	r.StateDir = Absolute(r.StateDir)
	flags.BinDir = Absolute(flags.BinDir)
	flags.PolicyFile = Absolute(flags.PolicyFile)
	for _, dirs := range [][]string{flags.PGData, r.Forget} {
		for i, dir := range dirs {
			dirs[i] = Absolute(dir)
		}
	}
	return nil
}

// refuseEmpty keeps an unset shell variable from turning into a default, or into the current directory.
func refuseEmpty(flags *pflag.FlagSet, args []string) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		list, isList := f.Value.(pflag.SliceValue)
		emptyElement := isList && slices.Contains(list.GetSlice(), "")
		emptyString := f.Value.Type() == "string" && f.Value.String() == ""
		if emptyElement || emptyString {
			err = fmt.Errorf("--%s is empty: give a value, or leave the flag out", f.Name)
		}
	})
	if slices.Contains(args, "") {
		return errors.New("an argument is empty: give a value, or leave it out")
	}
	return err
}

// Absolute leaves "" as it is.
func Absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}
