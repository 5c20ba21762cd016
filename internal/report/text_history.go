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

func (j jsonRun) changeLines() (lines []string) {
	for _, c := range j.Changes {
		what := c.Target
		if c.Name != nil {
			what = *c.Name + " in " + what
		}
		switch c.Kind {
		case "pool":
			what = "pages in the " + c.Target + " pool"
		case "on-demand":
			what = c.Target + " pages that the kernel may add on demand"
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
	case len(a.Changes) > 0:
		var all []string
		for _, change := range a.Changes {
			all = append(all, change.What)
		}
		return strings.Join(all, ", ")
	case len(a.Settings) > 0:
		return strings.Join(a.Settings, ", ")
	case len(a.Files) > 0:
		return "whatever had changed in " + strings.Join(a.Files, ", ") + " (the settings could not be listed)"
	}
	return "no other setting"
}

func beforeAndAfter(before, after *size.Bytes) string {
	if before == nil && after == nil {
		return notRecorded
	}
	return valueOr(before, notRecorded) + " → " + valueOr(after, notRecorded)
}
