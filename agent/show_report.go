package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/internal/fleet"
	"github.com/pghuge/pghuge/internal/report"
)

func showFleet(ctx context.Context, t *tools, r request) report.Result {
	format := r.Report.Format
	var wrong error
	switch chosen := r.Options.Flags; {
	case len(r.Args) == 0:
		wrong = errors.New("name the files that hold each host's `pghuge status --json`, or - for standard input")
	case format != "text" && format != "csv":
		wrong = fmt.Errorf("--format: %q is neither text nor csv; for JSON, use --json", format)
	case format == "csv" && r.JSON:
		wrong = errors.New("--json and --format csv cannot both go to stdout: leave one out")
	case chosen.NamesClusters():
		wrong = errors.New("report shows every cluster in its files: give --cluster or --pgdata to `pghuge status`")
	}
	if wrong != nil {
		return report.Failed(report.Usage(wrong))
	}
	table, err := fleet.Read(ctx, r.Args, t.stdin, time.Now())
	if err != nil {
		return report.Failed(err)
	}
	if format == "csv" {
		if err := report.WriteFleetCSV(t.stdout, table); err != nil {
			return report.Failed(fmt.Errorf("cannot write the table: %w", err))
		}
		// As rows, the totals would be sorted and summed with the clusters.
		report.NewPrinter(t.stderr).FleetTotals(table)
	} else if !r.JSON {
		t.out.Fleet(table)
	}
	return report.FleetResult(table)
}
