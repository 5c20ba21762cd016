package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/plan"
)

// Ending prints the host as a run has left it, read back from the servers' own mappings, and how the run ended.
func (p *Printer) Ending(r Result) {
	planSaidAll := r.outcome() == unchanged && r.Plan.Unfinished && r.Met == nil
	if r.Run == nil || planSaidAll {
		return
	}
	p.Findings(r.Met.Sorted())
	p.Line("")
	p.rows(endingRows(r))
	left := r.stillToCome()
	switch outcome := r.outcome(); {
	case outcome == undone:
		p.styled(red, "Failed, and undone.")
	case outcome == attention:
		p.styled(red, "Failed. The host needs attention.")
	case outcome == refused:
		p.styled(red, "Refused. A server that an earlier run had left stopped was started.")
	case outcome == unchanged && left != "":
		p.styled(yellow, "Nothing was changed. %s", left)
	case outcome == unchanged && r.Run.Role == plan.Rollback:
		p.styled(bold, "Nothing was left to put back.")
	case outcome == unchanged:
		p.styled(bold, "Nothing was changed.")
	case left != "":
		p.styled(yellow, "%s. %s", r.done(), left)
	case r.Plan.Unfinished:
		p.styled(yellow, "%s, except for the pages that a cluster still needs.", r.done())
	default:
		p.styled(green, "%s.", r.done())
	}
	if r.Plan.LeavesApplied() && r.Err == nil {
		p.styled(bold, "An earlier apply is still in effect: `pghuge rollback --all` takes everything back.")
	}
}

func endingRows(r Result) (rows []row) {
	for _, c := range r.Host.Clusters {
		if !c.Selected {
			continue
		}
		text := runsOn(c)
		if r.Run.Role == plan.Rollback {
			text = strings.Replace(text, " fell back", "", 1)
		}
		if s := c.Server; s != nil && s.Huge {
			text += fmt.Sprintf(": pid %d maps %d of them", s.PID, s.Holds(s.Segment.PageSize))
		}
		rows = append(rows, row{c.Name, text})
		rows = append(rows, dueRows(c)...)
	}
	for _, restart := range r.Run.Restarts {
		rows = append(rows, row{restart.Cluster, cost(restart)})
	}
	return rows
}

// done says in a word what a run that has worked has done.
func (r Result) done() string {
	restarts := slices.ContainsFunc(r.Plan.Steps, actions.IsRoutine)
	switch {
	case r.Run.Role == plan.Rollback:
		return "Rolled back"
	case r.Run.Command == "cancel":
		return "Cancelled"
	case r.Run.Command == "rescue":
		return "Rescued"
	case restarts:
		return "Restarted"
	case r.Run.Command == "restart":
		return "Prepared"
	}
	return "Applied"
}

// stillToCome is a sentence about the reboot or the restart that the run has left, or "".
func (r Result) stillToCome() string {
	var due time.Time
	unscheduled := false
	for _, c := range r.Host.Clusters {
		unscheduled = unscheduled || c.RestartPending && c.Due.IsZero()
		if !c.Due.IsZero() && (due.IsZero() || c.Due.Before(due)) {
			due = c.Due
		}
	}
	switch {
	case r.Host.RebootRequired:
		return "A reboot is still pending."
	case unscheduled:
		return "A restart is still pending."
	case !due.IsZero():
		return "A restart is scheduled for " + due.Format(window.Layout) + "."
	case r.Run.Command == "rescue":
		return "`pghuge check` warns until it is back on huge pages."
	}
	return ""
}
