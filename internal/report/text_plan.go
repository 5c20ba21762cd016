package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/policies"
)

// row is a line of the head of a plan or a status. An empty label continues the row above.
type row struct{ label, text string }

func (p *Printer) rows(rows []row) {
	width := 0
	for _, r := range rows {
		// A data directory as a name would push every line far to the right.
		if len(r.label) <= 20 {
			width = max(width, len(r.label))
		}
	}
	for _, r := range rows {
		if len(r.label) > width {
			p.Line("%s", r.label)
			r.label = ""
		}
		p.Line("%-*s  %s", width, r.label, r.text)
	}
}

func runsOn(c policies.ClusterPlan) string {
	setting := "huge_pages = " + string(c.Mode)
	if c.ConfigErr != nil {
		setting = "settings unreadable"
	}
	s := c.Server
	switch {
	case c.MayRun:
		return "not known to run or to be stopped (" + setting + ")"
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
		rows = append(rows, dueRows(c)...)
		rows = append(rows, changeRows(c.Changes)...)
		if c.ConfigErr != nil || c.Size == 0 {
			continue
		}
		about := ""
		how := "measured by postgres"
		if c.Need.Err != nil {
			about = "about "
			how = "an estimate"
		}
		rows = append(rows, row{"", fmt.Sprintf("needs %s%s = %s (shared_buffers %s + %s), %s",
			about, c.Need.Bytes, c.Size.Count(c.Size.Cover(c.Need.Bytes)), c.Need.Buffers.Exact(),
			c.Need.Bytes-c.Need.Buffers, how)})
		if c.Margin() > 0 {
			rows = append(rows, row{"", fmt.Sprintf("and a margin of %d pages: with io_uring, each crash recovery keeps up to %d",
				c.Margin(), c.Need.Pinned(c.Size))})
		}
		if waste := c.Size.Times(c.Size.Cover(c.Need.Bytes)) - c.Need.Bytes; waste*50 > c.Need.Bytes {
			rows = append(rows, row{"", fmt.Sprintf("rounding up to whole pages wastes %s", waste)})
		}
		if c.Gate != nil {
			rows = append(rows, row{"", "checked: " + strings.Join(c.Gate.Checked, ", ")})
		}
		if c.Gate != nil && len(c.Gate.NotChecked) > 0 {
			rows = append(rows, row{"", "not checked: " + strings.Join(c.Gate.NotChecked, ", ")})
		}
		rows = append(rows, clientRows(c)...)
	}
	return rows
}

func dueRows(c policies.ClusterPlan) []row {
	if c.Due.IsZero() {
		return nil
	}
	return []row{{"", fmt.Sprintf("restart due %s, in the window %s", c.Due.Format(window.Layout), c.Window)}}
}

// Plan prints a decision. advise adds how to run it.
func (p *Printer) Plan(d policies.Decision, advise bool) {
	rows := clusterRows(d, d.Clusters...)
	for _, pool := range d.Pools {
		if pool.Managed && pool.Others+pool.Headroom > 0 {
			rows = append(rows, row{pool.Size.String() + " pool",
				fmt.Sprintf("%d pages = %d for PostgreSQL + %d for other users + %d headroom",
					pool.Target, pool.Need, pool.Others, pool.Headroom)})
		}
	}
	if b := d.Budget; b.RAM > 0 && len(rows) > 0 {
		rows = append(rows, row{"memory", fmt.Sprintf("%s RAM, %s in pools afterwards (%d%%), %s left available",
			b.RAM, b.InPools, b.InPools*100/b.RAM, max(b.Available, 0))})
	}
	for _, pool := range d.Pools {
		if pool.Managed && pool.OnDemand > 0 {
			rows = append(rows, row{"", fmt.Sprintf("a start that needs more may take up to %s of that on demand", pool.Size.Times(min(pool.OnDemand, pool.Size.Cover(max(d.Budget.Available, 0)))))})
		}
	}
	p.rows(rows)

	for i, step := range d.Steps {
		if i == 0 {
			p.Line("")
		}
		description := step.Describe()
		p.styled(bold, "%d. %s", i+1, description.Summary)
		for line := range strings.Lines(description.Diff) {
			p.styled(map[byte]style{'+': green, '-': red, '@': faint}[line[0]], "   %s", strings.TrimSuffix(line, "\n"))
		}
	}
	// The rows above and the steps say what a symptom would, if the steps cure it.
	cures := slices.ContainsFunc(d.Steps, func(step actions.Step) bool { return !actions.IsRoutine(step) })
	rescues := slices.ContainsFunc(d.Steps, actions.IsRescue)
	p.Findings(finding.List(d.Findings).Where(func(f finding.Finding) bool {
		return !f.Symptom() || f.ID == finding.Degraded && (!cures || rescues)
	}))

	reboot := "no reboot"
	if d.RebootRequired {
		reboot = "then a reboot by you"
	}
	summary := fmt.Sprintf("Plan: %s, %s, %s.", plural.Of(len(d.Steps), "step"), plannedRestarts(d), reboot)
	switch {
	case d.Blocked():
		p.styled(red, "\nRefused: %s.", plural.Of(len(d.Blockers()), "blocker"))
	case len(d.Steps) == 0 && d.RestartPending:
		p.styled(bold, "\nNothing to do now: %s.", plannedRestarts(d))
	case len(d.Steps) == 0 && d.LeavesApplied():
		p.styled(bold, "\nThe last apply has left nothing to undo.")
	case len(d.Steps) == 0:
		p.styled(bold, "\nNothing to do.")
	case advise:
		p.styled(bold, "\n%s Run `pghuge apply`; undo with `pghuge rollback`.", summary)
	default:
		p.styled(bold, "\n%s", summary)
	}
}

// plannedRestarts counts those of now, those of each window, and those that are left for someone else.
func plannedRestarts(d policies.Decision) string {
	var whens []string
	counts := map[string]int{}
	for _, c := range d.Clusters {
		when := ""
		switch {
		case d.Stops(c.DataDir):
		case !c.Due.IsZero():
			when = ", scheduled for " + c.Due.Format(window.Layout)
		case c.RestartPending:
			when = " left pending"
		default:
			continue
		}
		if counts[when] == 0 {
			whens = append(whens, when)
		}
		counts[when]++
	}
	var parts []string
	for _, when := range whens {
		parts = append(parts, plural.Of(counts[when], "restart")+when)
	}
	return cmp.Or(strings.Join(parts, ", "), plural.Of(0, "restart"))
}

// Findings prints each with its fix.
func (p *Printer) Findings(findings []finding.Finding) {
	if len(findings) > 0 {
		p.Line("")
	}
	p.findingLines(findings)
}

func (p *Printer) findingLines(findings []finding.Finding) {
	for _, f := range findings {
		colour := map[finding.Severity]style{finding.Blocker: red, finding.Warning: yellow}[f.Severity]
		p.styled(colour, "%-8s %s [%s]", string(f.Severity)+":", f.Text(), f.ID)
		if f.Fix != "" {
			p.Line("%-8s %s", "", f.Fix)
		}
	}
}
