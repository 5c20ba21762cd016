package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/check"
)

var events = []check.Event{check.NextStart, check.Recovery, check.NextBoot}

func wouldFail(result check.Result, c policies.ClusterPlan) map[check.Event]*bool {
	unjudged := slices.ContainsFunc(result.Findings, func(f finding.Finding) bool {
		return f.ID == finding.RunInProgress && f.Severity != finding.Info
	})
	answers := map[check.Event]*bool{}
	for _, event := range events {
		answers[event] = nil
		// An unmeasured cluster can be known to fail, and not known to work.
		fails := result.Fails(c, event)
		known := fails || c.Need.Err == nil || event == check.Recovery
		if known && !unjudged {
			answers[event] = &fails
		}
	}
	return answers
}

// checkSummary says what is wrong, worst first, or else what is right.
func (r Result) checkSummary() string {
	if r.Err != nil {
		return r.Err.Error()
	}
	const most = 3 // a pager cuts a long line short
	problems := finding.List(r.Check.Findings).Where(func(f finding.Finding) bool {
		return f.Severity != finding.Info || f.ID == finding.RunInProgress
	})
	var parts []string
	for _, f := range problems[:min(len(problems), most)] {
		parts = append(parts, fmt.Sprintf("%s [%s]", f.Text(), f.ID))
	}
	if len(problems) > most {
		parts = append(parts, fmt.Sprintf("and %d more, which --json lists", len(problems)-most))
	}
	if parts != nil {
		return strings.Join(parts, "; ")
	}
	all, running, huge := r.countClusters()
	summary := plural.Of(huge, "cluster") + " on huge pages"
	if running < all {
		summary += fmt.Sprintf(", %d stopped", all-running)
	}
	if contained := len(r.Host.Containers); contained > 0 {
		summary += fmt.Sprintf(", %d in a container", contained)
	}
	summary += "; the next start, a crash recovery and the next boot would work"
	for _, f := range r.Check.Findings {
		if f.ID == finding.RestartNeeded {
			summary += fmt.Sprintf("; %s [%s]", f.Text(), f.ID)
		}
	}
	return summary
}

func (r Result) countClusters() (all, running, huge int) {
	for _, c := range r.Host.Clusters {
		if c.Selected {
			all++
			running += int(bit(c.Server != nil))
			huge += int(bit(c.Server != nil && c.Server.Huge))
		}
	}
	return all, running, huge
}

// PluginLine is check's result as Nagios, Icinga and their kin read it.
func (r Result) PluginLine() string {
	// What follows a bar is performance data, and the summary can quote a database user's text.
	summary := strings.ReplaceAll(printable(r.checkSummary()), "|", "/")
	line := fmt.Sprintf("PGHUGE %s - %s", strings.ToUpper(r.Check.Health.String()), summary)
	all, running, huge := r.countClusters()
	if all+len(r.Host.Pools) > 0 {
		line += fmt.Sprintf(" | clusters_running=%d;;;0;%d clusters_on_huge_pages=%d;;;0;%d", running, all, huge, all)
	}
	for _, p := range shownPools(r.Host.Pools) {
		line += fmt.Sprintf(" pool_%[1]s_pages=%[2]d;;;0 pool_%[1]s_in_use=%[3]d;;;0 pool_%[1]s_target=%[4]d;;;0",
			p.Size, p.Pages(), p.Held(), p.Target)
	}
	return line + "\n"
}
