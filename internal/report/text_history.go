package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/plan"
)

// History lists past runs.
func (p *Printer) History(h *history.History) {
	if len(h.Runs) == 0 {
		p.Line("No runs yet.")
	}
	for i, entry := range runs(h) {
		run, outcome := h.Runs[i], strings.ReplaceAll(string(entry.Outcome), "_", " ")
		switch {
		case entry.RolledBack:
			outcome += ", later rolled back"
		case len(run.Undoes) > 0:
			outcome += " (undoes " + strings.Trim(fmt.Sprint(run.Undoes), "[]") + ")"
		case len(run.Parts) > 0:
			outcome += " (takes back " + strings.Join(slices.Sorted(maps.Keys(run.Parts)), ", ") + ")"
		}
		if run.Owed && run.Outcome == plan.Applied {
			outcome += ", with work left for later"
		}
		p.styled(bold, "%3d  %s  %-8s  %s", run.ID, run.Began.Local().Format(time.DateTime), run.Command, outcome)
		for _, step := range entry.Steps {
			p.Line("     %s", step)
		}
		for _, restart := range run.Restarts {
			p.Line("     %s was %s", restart.Cluster, cost(restart))
		}
		if run.Error != "" {
			p.styled(red, "     %s", run.Error)
		}
	}
}
