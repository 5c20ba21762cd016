package cli

import (
	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/finding"
)

func (c *commandLine) statusCommand() *cobra.Command {
	cmd := c.command("status", "Show what each cluster really runs on, and whether it is exposed", cobra.NoArgs)
	cmd.Flags().DurationVar(&c.line.Status.Sample, "sample", 0,
		"also watch the servers for `TIME`, such as 10s: minor faults, and with perf the CPU in s_lock")
	return cmd
}

func (c *commandLine) checkCommand() *cobra.Command {
	cmd := c.command("check", "For monitoring: are huge pages in use, and will the next start and boot work?",
		cobra.NoArgs)
	cmd.Flags().StringVar(&c.line.Check.Format, "format", "text", "print `FORMAT`: text, a monitoring plugin's line, or prometheus")
	cmd.Flags().StringVar(&c.line.Check.Out, "out", "", "write that to `FILE`, whole or not at all")
	return cmd
}

func (c *commandLine) explainCommand() *cobra.Command {
	cmd := c.command("explain [ID]", "Give the cause of a finding or an error, and the way out", cobra.MaximumNArgs(1))
	cmd.ValidArgsFunction = func(*cobra.Command, []string, string) (ids []string, _ cobra.ShellCompDirective) {
		for _, e := range finding.Explanations() {
			ids = append(ids, string(e.ID))
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}

func (c *commandLine) historyCommand() *cobra.Command {
	return c.command("history [ID]", "List past runs and how they ended, or show one in full", cobra.MaximumNArgs(1))
}

func (c *commandLine) reportCommand() *cobra.Command {
	cmd := c.command("report FILE...", "Show one table for a fleet, from each host's `status --json`", cobra.ArbitraryArgs)
	cmd.Flags().StringVar(&c.line.Report.Format, "format", "text", "print the table as `FORMAT`: text or csv")
	return cmd
}
