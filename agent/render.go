package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/policies"
)

// row is a line of the head of a plan or a status. An empty label continues the row above.
type row struct{ label, text string }

func (p *printer) rows(rows []row) {
	width := 0
	for _, r := range rows {
		// A data directory as a name would push every line far to the right.
		if len(r.label) <= 20 {
			width = max(width, len(r.label))
		}
	}
	for _, r := range rows {
		if len(r.label) > width {
			p.line("%s", r.label)
			r.label = ""
		}
		p.line("%-*s  %s", width, r.label, r.text)
	}
}

func runsOn(c policies.ClusterPlan) string {
	setting := "huge_pages = " + string(c.Mode)
	if c.ConfigErr != nil {
		setting = "settings unreadable"
	}
	s := c.Server
	switch {
	case s == nil:
		return "stopped (" + setting + ")"
	case !s.Huge && c.ConfigErr == nil && c.Mode == pgconf.Try:
		setting += " fell back"
	case !s.Huge && c.Mode == pgconf.On:
		setting += " waits for a restart"
	}
	pages := "small"
	if s.Segment.PageSize != 0 {
		pages = s.Segment.PageSize.String()
	} else if s.Huge {
		pages = "huge"
	}
	return fmt.Sprintf("running on %s pages (%s)", pages, setting)
}

func clusterRows(d policies.Decision, clusters ...policies.ClusterPlan) (rows []row) {
	for _, c := range clusters {
		if !c.Selected {
			if c.Counted && d.Sizes(c.Size) {
				rows = append(rows, row{c.Name, fmt.Sprintf("not selected; it counts with %s", c.Size.Count(c.Pages))})
			}
			continue
		}
		version := "PostgreSQL"
		if c.Version != 0 {
			version = fmt.Sprint("PostgreSQL ", c.Version)
		}
		rows = append(rows, row{c.Name, version + ", " + runsOn(c)})
		if c.ConfigErr != nil || c.Size == 0 {
			continue
		}
		about, how := "", "measured by postgres"
		if c.Need.Err != nil {
			about, how = "about ", "an estimate"
		}
		rows = append(rows, row{"", fmt.Sprintf("needs %s%s = %s (shared_buffers %s + %s), %s",
			about, c.Need.Bytes, c.Size.Count(c.Size.Cover(c.Need.Bytes)), c.Need.Buffers.Exact(), c.Need.Bytes-c.Need.Buffers, how)})
		if waste := c.Size.Times(c.Size.Cover(c.Need.Bytes)) - c.Need.Bytes; waste*50 > c.Need.Bytes {
			rows = append(rows, row{"", fmt.Sprintf("rounding up to whole pages wastes %s", waste)})
		}
	}
	return rows
}

func (p *printer) plan(d policies.Decision, command string, dryRun bool) {
	rows := clusterRows(d, d.Clusters...)
	for _, pool := range d.Pools {
		if pool.Managed && pool.Others+pool.Headroom > 0 {
			rows = append(rows, row{pool.Size.String() + " pool", fmt.Sprintf("%d pages = %d for PostgreSQL + %d for other users + %d headroom",
				pool.Target, pool.Need, pool.Others, pool.Headroom)})
		}
	}
	if b := d.Budget; b.RAM > 0 && len(rows) > 0 {
		rows = append(rows, row{"memory", fmt.Sprintf("%s RAM, %s in pools afterwards (%d%%), %s left available",
			b.RAM, b.InPools, b.InPools*100/b.RAM, max(b.Available, 0))})
	}
	p.rows(rows)

	restarts := 0
	for i, step := range d.Steps {
		if i == 0 {
			p.line("")
		}
		description := step.Describe()
		p.styled(bold, "%d. %s", i+1, description.Summary)
		for line := range strings.Lines(description.Diff) {
			p.styled(map[byte]style{'+': green, '-': red, '@': faint}[line[0]], "   %s", strings.TrimSuffix(line, "\n"))
		}
		if description.Kind == string(actions.Stop) || description.Kind == string(actions.Restart) {
			restarts++
		}
	}
	// The rows above and the steps say what these would.
	p.findings(slices.DeleteFunc(slices.Clone(d.Findings), policies.Finding.Symptom))

	reboot := "no reboot"
	if d.RebootRequired {
		reboot = "then a reboot by you"
	}
	summary := fmt.Sprintf("Plan: %s, %s, %s.", plural(len(d.Steps), "step"), plural(restarts, "restart"), reboot)
	switch {
	case d.Blocked():
		p.styled(red, "\nRefused: %s. Nothing was changed.", plural(len(d.Blockers()), "blocker"))
	case len(d.Steps) == 0:
		p.styled(bold, "\nNothing to do.")
	case dryRun && command != "rollback":
		p.styled(bold, "\n%s Run `pghuge apply`; undo with `pghuge rollback`.", summary)
	default:
		p.styled(bold, "\n%s", summary)
	}
}

func (p *printer) findings(findings []policies.Finding) {
	for i, f := range findings {
		if i == 0 {
			p.line("")
		}
		colour := map[policies.Severity]style{policies.Blocker: red, policies.Warning: yellow}[f.Severity]
		p.styled(colour, "%-8s %s%s [%s]", string(f.Severity)+":", strings.TrimPrefix(f.Cluster+": ", ": "), f.Message, f.ID)
		if f.Fix != "" {
			p.line("%-8s %s", "", f.Fix)
		}
	}
}

// result shows the host as a run has left it, read back from the servers' own mappings.
func (p *printer) result(d policies.Decision, command string) {
	var rows []row
	for _, c := range d.Clusters {
		if !c.Selected {
			continue
		}
		text := runsOn(c)
		if command == "rollback" {
			text = strings.Replace(text, " fell back", "", 1)
		}
		if s := c.Server; s != nil && s.Huge {
			text += fmt.Sprintf(": pid %d maps %d of them", s.PID, s.Holds(s.Segment.PageSize))
		}
		rows = append(rows, row{c.Name, text})
	}
	p.line("")
	p.rows(rows)
	done := "Applied"
	if command == "rollback" {
		done = "Rolled back"
	}
	switch {
	case d.RebootRequired:
		p.styled(yellow, "%s. A reboot is still owed.", done)
	case d.RestartPending:
		p.styled(yellow, "%s. A restart is still owed.", done)
	case d.Unfinished:
		p.styled(yellow, "%s, except for the pages that a cluster still needs.", done)
	default:
		p.styled(green, "%s.", done)
	}
}
