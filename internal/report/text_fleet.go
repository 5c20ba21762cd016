package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/fleet"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/window"
)

// widestColumn keeps one long name from pushing every line far to the right.
const widestColumn = 48

// FleetResult is the result of `report`, which fails if a file could not be used.
func FleetResult(t *fleet.Table) Result {
	r := Result{Fleet: t}
	if len(t.BadFiles) > 0 {
		first := t.BadFiles[0]
		others := ""
		if len(t.BadFiles) > 1 {
			others = " (and " + plural.Of(len(t.BadFiles)-1, "more file") + ")"
		}
		r.Err = Refusal(finding.StatusInvalid, fmt.Errorf("cannot use %s%s: %s", first.File, others, first.Error))
	}
	return r
}

// Fleet prints the table and its totals.
func (p *Printer) Fleet(t *fleet.Table) {
	lines := [][]string{{"HOST", "CLUSTER", "KERNEL", "PREEMPTION", "VERDICT", "PAGES", "PENDING", "AGE", "PROBLEMS"}}
	for _, r := range t.Rows {
		lines = append(lines, fleetCells(r))
	}
	widths := make([]int, len(lines[0]))
	for _, cells := range lines {
		for i, cell := range cells {
			if n := utf8.RuneCountInString(cell); n <= widestColumn {
				widths[i] = max(widths[i], n)
			}
		}
	}
	for n, cells := range lines {
		var line strings.Builder
		for i, cell := range cells {
			fmt.Fprintf(&line, "%-*s  ", widths[i], oneCell(cell))
		}
		s := plain
		if n == 0 {
			s = bold
		} else if t.Rows[n-1].Critical {
			s = red
		}
		p.styled(s, "%s", strings.TrimRight(line.String(), " "))
	}
	p.Line("")
	p.FleetTotals(t)
}

// oneCell is text that can neither steer a terminal nor reach into the next column.
func oneCell(text string) string { return strings.ReplaceAll(printable(text), "\t", "?") }

func fleetCells(r fleet.Row) []string {
	cluster := "-"
	pages := "-"
	owed := cmp.Or(strings.Join(r.Owed(), ", "), "-")
	problems := fleetProblems(r)
	if r.Cluster != nil {
		cluster = r.Cluster.Name
		pages = fleetPages(r.Cluster)
	}
	if r.Cluster != nil && r.Cluster.RestartDue != nil {
		owed = strings.Replace(owed, "restart", "restart due "+r.Cluster.RestartDue.UTC().Format(window.Layout), 1)
	}
	if r.RebootRequired == nil {
		owed = "unknown"
	}
	if r.Critical {
		problems = "CRITICAL: " + problems
	}
	age := "unknown"
	if r.Age != nil {
		age = roughAge(*r.Age)
	} else if r.FileAge != nil {
		age += " (file " + roughAge(*r.FileAge) + ")"
	}
	verdict := strings.ReplaceAll(r.Verdict, "_", " ")
	return []string{r.Hostname, cluster, shown(r.Kernel), shown(r.Preemption), verdict, pages, owed, age, problems}
}

func fleetProblems(r fleet.Row) string {
	if r.Error != nil {
		return strings.Join(strings.Fields(*r.Error), " ")
	}
	var ids []string
	for _, id := range r.Problems {
		ids = append(ids, string(id))
	}
	return strings.Join(ids, ", ")
}

func fleetPages(c *fleet.Cluster) string {
	now := "unknown"
	if c.PageSizeActual != nil {
		now = "on " + c.PageSizeActual.String()
	} else if c.Running != nil && !*c.Running {
		now = "stopped"
	}
	if c.PagesNeeded == nil || c.PageSizeWanted == nil {
		return now
	}
	about := ""
	if c.Sizing == "estimate" {
		about = "about "
	}
	return fmt.Sprintf("%s, needs %s%d x %s", now, about, *c.PagesNeeded, *c.PageSizeWanted)
}

func roughAge(seconds int64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch {
	case seconds <= -minute: // one of the two clocks is wrong
		return roughAge(-seconds) + " ahead"
	case seconds >= 2*day:
		return fmt.Sprintf("%dd", seconds/day)
	case seconds >= 2*hour:
		return fmt.Sprintf("%dh", seconds/hour)
	case seconds >= minute:
		return fmt.Sprintf("%dm", seconds/minute)
	}
	return fmt.Sprintf("%ds", max(seconds, 0))
}

// FleetTotals prints the totals, and the files that the table leaves out.
func (p *Printer) FleetTotals(t *fleet.Table) {
	sum := t.Totals
	rows := []row{{"total", fmt.Sprintf("%s, %s: %d critical, %d on huge pages, %s in pools", plural.Of(sum.Hosts, "host"),
		plural.Of(sum.Clusters, "cluster"), sum.Critical, sum.OnHugePages, sum.InPools)}}
	later := slices.DeleteFunc(slices.Sorted(maps.Keys(sum.Verdicts)), func(verdict string) bool {
		return slices.Contains(fleet.Verdicts, verdict)
	})
	var counts []string
	for _, verdict := range slices.Concat(fleet.Verdicts, later) {
		if n := sum.Verdicts[verdict]; n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", strings.ReplaceAll(verdict, "_", " ")))
		}
	}
	if counts != nil {
		rows = append(rows, row{"verdicts", strings.Join(counts, ", ")},
			row{"pending", plural.Of(sum.RestartsOwed, "restart") + ", " + plural.Of(sum.RebootsOwed, "reboot")})
	}
	if sum.OldestAge != nil {
		rows = append(rows, row{"oldest", roughAge(*sum.OldestAge)})
	}
	for _, d := range t.Duplicates {
		rows = append(rows, row{"left out", fmt.Sprintf("%s: the host %s is given twice, and shown from %s", d.File,
			d.Hostname, d.Shown)})
	}
	for _, bad := range t.BadFiles {
		rows = append(rows, row{"bad file", bad.File + ": " + bad.Error})
	}
	p.rows(rows)
}
