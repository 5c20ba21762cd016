package agent

import (
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/policies"
)

func TestANameCannotForgeALineOrPerformanceData(t *testing.T) {
	const name = "a\"} 1\npghuge_check_state 0 | x=1\\\xff"
	finding := policies.Finding{ID: "idle-pages", Severity: policies.Warning, Cluster: name}
	r := newReport()
	r.set(policies.Decision{Findings: []policies.Finding{finding, finding}})
	r.Check = newReportCheck(policies.Health(1), name)

	const want = `pghuge_finding{id="idle-pages",severity="warning",name="a\"} 1\npghuge_check_state 0 | x=1\\` + "\uFFFD\"} 1\n"
	if got := metrics(r, time.Time{}); strings.Count(got, want) != 1 {
		t.Errorf("want once %s in:\n%s", want, got)
	}
	if got := pluginLine(r); strings.Count(got, "\n") != 1 || strings.Contains(got, "|") {
		t.Errorf("the line is %q", got)
	}
}
