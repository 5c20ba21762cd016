package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/fleet"
	"github.com/pghuge/pghuge/internal/report"
)

func (c *commandLine) reportCommand() *cobra.Command {
	var format string
	cmd := c.command("report FILE...", "Show one table for a fleet, from each host's `status --json`", cobra.ArbitraryArgs,
		func(ctx context.Context, t *tools, r request) report.Result { return showFleet(ctx, t, r, format) })
	cmd.Flags().StringVar(&format, "format", "text", "print the table as `FORMAT`: text or csv")
	return cmd
}

func showFleet(ctx context.Context, t *tools, r request, format string) report.Result {
	var wrong error
	switch chosen := r.Options.Flags; {
	case len(r.args) == 0:
		wrong = errors.New("name the files that hold each host's `pghuge status --json`, or - for standard input")
	case format != "text" && format != "csv":
		wrong = fmt.Errorf("--format: %q is neither text nor csv; for JSON, use --json", format)
	case format == "csv" && r.json:
		wrong = errors.New("--json and --format csv cannot both go to stdout: leave one out")
	case len(chosen.Clusters)+len(chosen.PGData) > 0:
		wrong = errors.New("report shows every cluster in its files: give --cluster or --pgdata to `pghuge status`")
	}
	if wrong != nil {
		return report.Failed(report.Usage(wrong))
	}
	table, err := fleet.Read(ctx, r.args, t.stdin, time.Now())
	if err != nil {
		return report.Failed(err)
	}
	if format == "csv" {
		if err := report.WriteFleetCSV(t.stdout, table); err != nil {
			return report.Failed(fmt.Errorf("cannot write the table: %w", err))
		}
		// As rows, the totals would be sorted and summed with the clusters.
		report.NewPrinter(t.stderr).FleetTotals(table)
	} else if !r.json {
		t.out.Fleet(table)
	}
	return report.FleetResult(table)
}
