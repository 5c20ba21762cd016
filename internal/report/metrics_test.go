package report

import (
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/check"
)

func TestANameCannotForgeALineOrPerformanceData(t *testing.T) {
	const name = "a\"} 1\npghuge_check_state 0 | x=1\\\xff"
	found := finding.Finding{ID: "idle-pages", Severity: finding.Warning, Cluster: name}
	d := policies.Decision{Findings: []finding.Finding{found, found}}
	r := Result{Plan: d, Host: d, Check: &check.Result{Decision: d, Health: 1}}

	const want = `pghuge_finding{id="idle-pages",severity="warning",name="a\"} 1\npghuge_check_state 0 | x=1\\` + "\uFFFD\"} 1\n"
	if got := r.Metrics(time.Time{}); strings.Count(got, want) != 1 {
		t.Errorf("want once %s in:\n%s", want, got)
	}
	if got := r.PluginLine(); strings.Count(got, "\n") != 1 || strings.Contains(got, "|") {
		t.Errorf("the line is %q", got)
	}
}
