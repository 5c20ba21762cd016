package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
)

const notRecorded = "not recorded"

// History lists past runs.
func (p *Printer) History(l *history.Listing) {
	if len(l.Shown) == 0 {
		p.Line("No runs yet.")
	}
	for i, entry := range runs(l) {
		run := l.Shown[i]
		p.styled(bold, "%3d  %s  %-8s  %s", run.ID, run.Began.Local().Format(time.DateTime), run.Command,
			entry.ending(run))
		if entry.User != nil {
			p.Line("     by %s", entry.whoAndWhy())
		}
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

// Runs shows runs in full.
func (p *Printer) Runs(l *history.Listing) {
	for i, entry := range runs(l) {
		run := l.Shown[i]
		p.styled(bold, "Run %d: %s, %s", run.ID, run.Command, entry.ending(run))
		p.rows(entry.rows())
		if run.Account != nil {
			p.Findings(run.Account.Findings)
		}
	}
}

func (j jsonRun) ending(run *history.Run) string {
	text := strings.ReplaceAll(string(j.Outcome), "_", " ")
	switch {
	case j.RolledBack:
		text += ", later rolled back"
	case len(run.Undoes) > 0:
		text += " (undoes " + strings.Trim(fmt.Sprint(run.Undoes), "[]") + ")"
	case len(run.Parts) > 0:
		text += " (takes back " + strings.Join(slices.Sorted(maps.Keys(run.Parts)), ", ") + ")"
	}
	if run.Owed && run.Outcome == plan.Applied {
		text += ", with work left for later"
	}
	return text
}

func valueOr[T any](value *T, otherwise string) string {
	if value == nil {
		return otherwise
	}
	return fmt.Sprint(*value)
}

func (j jsonRun) who() string {
	if j.Unit != nil {
		return valueOr(j.User, notRecorded) + ", in " + *j.Unit
	}
	return valueOr(j.User, notRecorded)
}

func (j jsonRun) whoAndWhy() string {
	if j.Reason != nil {
		return j.who() + ": " + *j.Reason
	}
	return j.who()
}

func (j jsonRun) rows() []row {
	const layout = time.DateTime + " MST"
	ended, noReason := notRecorded, notRecorded
	if j.Ended != nil {
		ended = fmt.Sprintf("%s, after %s", j.Ended.Local().Format(layout), j.Ended.Sub(j.Began))
	}
	if j.User != nil {
		noReason = "none given"
	}
	rows := []row{
		{"user", j.who()}, {"reason", valueOr(j.Reason, noReason)},
		{"began", j.Began.Local().Format(layout)}, {"ended", ended},
	}
	list := func(label string, texts ...string) {
		for _, text := range texts {
			rows, label = append(rows, row{label, text}), ""
		}
	}
	if j.ErrorID != nil {
		list("error", fmt.Sprintf("%s [%s]", valueOr(j.Error, ""), *j.ErrorID))
	} else if j.Error != nil {
		list("error", *j.Error)
	}
	list("steps", j.Steps...)
	list("undo", j.UndoSteps...)
	list("changes", j.changeLines()...)
	for _, r := range j.Restarts {
		list("restart", r.Cluster+" was "+cost(r), "also activated: "+activated(r),
			"its page tables: "+beforeAndAfter(r.PageTablesBefore, r.PageTablesAfter))
	}
	if len(j.Steps) > 0 {
		list("page tables", beforeAndAfter(j.PageTablesBefore, j.PageTablesAfter)+" (all processes)")
	}
	return rows
}

func (j jsonRun) changeLines() (lines []string) {
	for _, c := range j.Changes {
		what := c.Target
		if c.Name != nil {
			what = *c.Name + " in " + what
		}
		if c.Kind == "pool" {
			what = "pages in the " + c.Target + " pool"
		}
		line := fmt.Sprintf("%s: %s → %s", what, valueOr(c.Before, "(not set)"), valueOr(c.After, "(not set)"))
		if c.Undo {
			line = "undo: " + line
		}
		if !c.Done {
			line += " (did not finish)"
		}
		lines = append(lines, strings.ReplaceAll(line, "\n", "; "))
	}
	return lines
}

func activated(r plan.Restart) string {
	switch a := r.Activated; {
	case a == nil:
		return notRecorded
	case len(a.Settings) > 0:
		return strings.Join(a.Settings, ", ")
	case len(a.Files) > 0:
		return "whatever had changed in " + strings.Join(a.Files, ", ") + " (no SQL login)"
	}
	return "no other setting"
}

func beforeAndAfter(before, after *size.Bytes) string {
	if before == nil && after == nil {
		return notRecorded
	}
	return valueOr(before, notRecorded) + " → " + valueOr(after, notRecorded)
}
