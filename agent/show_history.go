package agent

import (
	"context"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/report"
)

func showHistory(_ context.Context, t *tools, r request) report.Result {
	id := 0
	if len(r.Args) > 0 {
		var err error
		if id, err = history.ParseID(r.Args[0]); err != nil {
			return report.Failed(report.Usage(err))
		}
	}
	past, err := peekHistory(t, r.StateDir)
	if err != nil {
		return report.Failed(err)
	}
	listing, err := past.List()
	if err != nil {
		t.log.Warn("a refused run is left out", "error", err)
	}
	if id == 0 {
		t.out.History(listing)
	} else if err := listing.Keep(id); err != nil {
		return report.Failed(report.Refusal(finding.RunNotFound, err))
	} else {
		t.out.Runs(listing)
	}
	return report.Result{History: listing}
}
