package check

import (
	"errors"
	"testing"

	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/state"
)

func TestATryDropsTheScheduleOnlyOfAServerThatIsKnownToBeDone(t *testing.T) {
	observed := func(change func(*model)) func(*model) policies.Decision {
		return func(m *model) policies.Decision {
			change(m)
			return Run(m.Facts, m.Options).Decision
		}
	}
	for name, test := range map[string]struct {
		host func(*model) policies.Decision
		kept bool
	}{
		"on its pages":              {observed(func(*model) {}), false},
		"gone":                      {observed(func(m *model) { m.Clusters = nil; m.State.Clusters = nil }), false},
		"the host was not observed": {func(m *model) policies.Decision { m.State.Clusters = nil; return policies.Decision{} }, true},
		"not seen":                  {observed(func(m *model) { m.Clusters = nil }), true},
		"unreadable settings":       {observed(func(m *model) { m.main.ConfigErr = errors.New("I/O error") }), true},
		"it may run":                {observed(func(m *model) { m.main.Server = nil; m.main.MayRun = true }), true},
	} {
		m := newModel()
		m.settle(2100)
		job := state.Scheduled{Window: "Sun 02:00-04:00", DataDirs: []string{m.main.DataDir}}
		m.State.Scheduled = []state.Scheduled{job}
		host := test.host(m)
		if left := policies.Tried(m.State, job, policies.Try{Host: host}).Scheduled; (left != nil) != test.kept {
			t.Errorf("%s: the schedule is %+v, want it kept: %t", name, left, test.kept)
		}
	}
}

func TestATryKeepsWhyItsRestartIsPending(t *testing.T) {
	m := newModel()
	job := state.Scheduled{Window: "Sun 02:00-04:00", DataDirs: []string{m.main.DataDir}}
	m.State.Scheduled = []state.Scheduled{job}
	m.Postponed = map[string]string{m.main.DataDir: "a base backup is running"}
	d := policies.Decide(m.Facts, policies.Request{Options: m.Options, Scope: policies.WindowMode(job)})
	d.Findings = nil // their words must not matter
	left := policies.Tried(m.State, job, policies.Try{Host: Run(m.Facts, m.Options).Decision, WhyPending: d.WhyPending})
	if len(left.Scheduled) != 1 || left.Scheduled[0].Held != "a base backup is running" {
		t.Errorf("the schedule is %+v, want it held for the backup", left.Scheduled)
	}
}

func TestATryThatFailsWithoutAnOutageKeepsItsSchedule(t *testing.T) {
	const failure = "the host cannot be observed"
	job := state.Scheduled{DataDirs: []string{"/data"}}
	left := policies.Tried(state.State{Scheduled: []state.Scheduled{job}}, job, policies.Try{Failure: failure}).Scheduled
	if len(left) != 1 || left[0].Failed || left[0].Held != failure {
		t.Errorf("the schedule is %+v", left)
	}
}
