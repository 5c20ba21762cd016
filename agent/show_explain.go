package agent

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/report"
)

func (c *commandLine) explainCommand() *cobra.Command {
	cmd := c.command("explain [ID]", "Give the cause of a finding or an error, and the way out", cobra.MaximumNArgs(1),
		explain)
	cmd.ValidArgsFunction = func(*cobra.Command, []string, string) (ids []string, _ cobra.ShellCompDirective) {
		for _, e := range finding.Explanations() {
			ids = append(ids, string(e.ID))
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}

func explain(_ context.Context, t *tools, r request) report.Result {
	if len(r.args) == 0 {
		all := finding.Explanations()
		t.out.IDs(all)
		return report.Result{Explanations: all}
	}
	found, err := finding.Explain(r.args[0])
	if err != nil {
		return report.Failed(report.Usage(err))
	}
	t.out.Explanations(found)
	return report.Result{Explanations: found}
}
