package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/policies/state"
)

func (c *commandLine) applyFlags(cmd *cobra.Command) {
	c.moveFlags(cmd, "do everything but restart, and leave that pending")
	cmd.Flags().BoolVar(&c.line.Managed, "managed", false, "repair: work only on the clusters that pghuge manages already")
	cmd.Flags().BoolVar(&c.line.AtBoot, "at-boot", false, "grow no pool now: reserve the pages at the next boot")
}

func (c *commandLine) applyCommand() *cobra.Command {
	cmd := c.command("apply [FILE]", "Show the plan, ask, and put the clusters on huge pages", cobra.MaximumNArgs(1))
	c.applyFlags(cmd)
	c.approvalFlags(cmd)
	return cmd
}

func (c *commandLine) planCommand() *cobra.Command {
	cmd := c.command("plan [FILE]", "Show what apply would change, or a saved plan, and change nothing",
		cobra.MaximumNArgs(1))
	c.applyFlags(cmd)
	cmd.Flags().StringVar(&c.line.Plan.Out, "out", "", "save the plan in `FILE`, for apply")
	cmd.Flags().StringVar(&c.line.Plan.Facts, "save-facts", "", "save what was observed in `FILE`, for a test; it can hold passwords")
	return cmd
}

func (c *commandLine) rollbackCommand() *cobra.Command {
	cmd := c.command("rollback", "Undo the last apply and the automatic refits after it", cobra.NoArgs)
	cmd.Flags().BoolVar(&c.line.Rollback.All, "all", false, "undo every apply")
	c.moveFlags(cmd, "restart nothing; the pages stay until a later rollback")
	c.approvalFlags(cmd)
	return cmd
}

func (c *commandLine) restartCommand() *cobra.Command {
	cmd := c.command("restart", "Restart the servers that need it: for a pending setting, or a replaced program or library", cobra.NoArgs)
	force := cmd.Flags().Bool("force", false, "restart the clusters that --cluster or --pgdata name, even if nothing is pending")
	ifReplaced := cmd.Flags().Bool("if-replaced", false, "restart only where a program or a library has been replaced")
	cmd.MarkFlagsMutuallyExclusive("force", "if-replaced")
	c.restartFlags(cmd)
	c.approvalFlags(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		chosen := c.line.Options.Flags
		switch {
		case *force && !chosen.NamesClusters():
			return errors.New("--force restarts only the clusters that are named: add --cluster or --pgdata")
		case chosen.PageSize != 0:
			return errors.New("a restart changes no page size: give --page-size to `pghuge apply`")
		case *force:
			c.line.Restart = state.Always
		case *ifReplaced:
			c.line.Restart = state.WhenReplaced
		default:
			c.line.Restart = state.WhenNeeded
		}
		return nil
	}
	return cmd
}

func (c *commandLine) rescueCommand() *cobra.Command {
	cmd := c.command("rescue", "Start a server that is down for lack of huge pages, on small pages", cobra.NoArgs)
	c.approvalFlags(cmd)
	return cmd
}

func (c *commandLine) cancelCommand() *cobra.Command {
	cmd := c.command("cancel", "Drop a scheduled restart, and undo nothing", cobra.NoArgs)
	c.approvalFlags(cmd)
	cmd.Flag("yes").Usage = "has no effect: cancel does not ask"
	return cmd
}

func (c *commandLine) bootCommand() *cobra.Command {
	cmd := c.command("boot", "Fit the pools and settings to the clusters, and restart nothing", cobra.NoArgs)
	cmd.Flags().StringVar(&c.line.Boot.Unit, "unit", "", "refit the pool for the cluster that the unit `NAME` is about to start")
	cmd.Flags().BoolVar(&c.line.Boot.Stopped, "stopped", false, "that unit has just stopped: make way if pg_upgradecluster stopped it")
	return cmd
}

func (c *commandLine) scheduledCommand() *cobra.Command {
	return c.command("scheduled", "Do the restarts whose maintenance window is open; what the timer or cron runs",
		cobra.NoArgs)
}

func (c *commandLine) guardCommand() *cobra.Command {
	return c.command("guard", "Keep a host with too little RAM for its pool bootable; runs before systemd-sysctl",
		cobra.NoArgs)
}

func (c *commandLine) watchdogCommand() *cobra.Command {
	cmd := c.command("watchdog", "Start a server again, and release its clients, if the run that stopped it dies or stalls",
		cobra.NoArgs)
	cmd.Hidden = true
	return cmd
}
