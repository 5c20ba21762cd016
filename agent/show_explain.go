package agent

import (
	"context"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/report"
)

func explain(_ context.Context, t *tools, r request) report.Result {
	if len(r.Args) == 0 {
		all := finding.Explanations()
		t.out.IDs(all)
		return report.Result{Explanations: all}
	}
	found, err := finding.Explain(r.Args[0])
	if err != nil {
		return report.Failed(report.Usage(err))
	}
	t.out.Explanations(found)
	return report.Result{Explanations: found}
}
