package agent

import (
	"cmp"
	"context"
	"io"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/window"
)

// foreseeSchedule plans each scheduled run as if its window were open, and says by data directory what would hold a
// restart back. Work in progress is not among that, since it will be over by then.
func foreseeSchedule(ctx context.Context, t *tools, r request, past *history.History) map[string]string {
	silent := *t
	silent.out = report.NewPrinter(io.Discard)
	heldBack := map[string]string{}
	for _, job := range past.State.Scheduled {
		nothingToUndo := job.Rollback && len(past.ToUndo(true)) == 0
		if job.Failed || nothingToUndo {
			continue
		}
		var p planned
		approved, err := r.forJob(t.root, job)
		if err == nil {
			approved.Options.Flags.Window = window.Any
			l := newLoop(&silent, approved, past)
			p, err = l.plan(ctx, jobGoal(l, job))
		}
		failure := failureOf(report.Failed(cmp.Or(err, refusal(p.Decision))))
		for _, dataDir := range job.DataDirs {
			heldBack[dataDir] = cmp.Or(failure, p.WhyPending[dataDir])
		}
	}
	return heldBack
}
