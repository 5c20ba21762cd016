package agent

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker.
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

func (s *session) commands() *cobra.Command {
	root := &cobra.Command{
		Use:   "pghuge",
		Short: "Move PostgreSQL onto Linux huge pages and keep it there",
		Long: "pghuge moves the PostgreSQL clusters of this host onto huge pages, proves it, keeps it\n" +
			"true across restarts and reboots, and can undo all of it. Start with `pghuge status`.",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	f := root.PersistentFlags()
	f.StringArrayVar(&s.flags.pgdata, "pgdata", nil, "work on the cluster in `DIR` (repeatable; default: every cluster found)")
	f.StringArrayVar(&s.flags.clusters, "cluster", nil, "work on the cluster called `NAME`, such as 17/main (repeatable)")
	f.StringVar(&s.flags.binDir, "bindir", "", "take postgres, pg_ctl and psql from `DIR`")
	f.StringVar(&s.flags.pageSize, "page-size", "", "use pages of `SIZE`, such as 2MB or 1GB")
	f.StringVar(&s.flags.policy, "policy", "", "read the policy from `FILE` (default "+defaultPolicy+")")
	f.StringVar(&s.flags.stateDir, "state-dir", defaultStateDir, "keep the journal in `DIR`")
	f.BoolVar(&s.flags.json, "json", false, "print one JSON object, on failure too")
	f.BoolVar(&s.flags.detailed, "detailed-exitcode", false, "exit 2 if a dry run finds changes, 3 if a restart or reboot is owed")
	f.StringVar(&s.flags.logLevel, "log-level", "", "log to stderr at `LEVEL`: trace, debug, info, warn, error or off (default warn; info in the journal)")

	root.AddCommand(s.statusCommand(), s.checkCommand(), s.sizeCommand(), s.planCommand(), s.applyCommand(), s.rollbackCommand(),
		s.historyCommand(), s.benchCommand(), s.bootCommand(), s.guardCommand())
	return root
}

// Commands is the command tree, to write man pages and completions from. It is not for running.
func Commands() *cobra.Command { return (&session{report: newReport()}).commands() }

// command makes a subcommand whose body runs once the common flags are found good.
func (s *session) command(use, short string, args cobra.PositionalArgs, body func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
		if err := s.begin(cmd.Name()); err != nil {
			return err
		}
		defer s.host.Close()
		defer s.progress.end()
		err := body(cmd.Context(), args)
		if cause := context.Cause(cmd.Context()); err != nil && cause != nil && s.report.Outcome == outcomeUnchanged && !errors.Is(err, cause) {
			return cause // whatever else went wrong may be the interruption's doing
		}
		return err
	}}
}
