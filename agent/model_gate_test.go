package agent_test

import (
	"slices"

	"github.com/pghuge/pghuge/test/sim"
)

const checkCritical = 2

// wantGateObeyed judges each stop of a run by the state that the server was in at that moment.
func (m *model) wantGateObeyed(p *sim.Process) {
	proceeds := flagValue(p, "--when-busy", m.policy.WhenBusy) == "proceed"
	var earlier []sim.Event
	for _, stop := range p.Events {
		if stop.Kind != sim.Stopped {
			continue
		}
		c := stop.Cluster
		want(notBusy, stop.Work == "" || proceeds, "%s was stopped during %s", c.Name, stop.Work)
		want(comesBack, stop.Foreseeable == "", "%s was stopped despite %s", c.Name, stop.Foreseeable)
		m.reach("a busy server is restarted, as asked", stop.Work != "")
		m.reach("a restart follows a wait", p.Fault.Kind == sim.BriefWork && p.Struck != "" && !proceeds)
		m.wantStandbysFirst(earlier, stop)
		earlier = append(earlier, stop)
	}
}

func (m *model) wantStandbysFirst(earlier []sim.Event, stop sim.Event) {
	c := stop.Cluster
	stopped := func(c *sim.Cluster) bool {
		return slices.ContainsFunc(earlier, func(e sim.Event) bool { return e.Cluster == c })
	}
	// Its second stop is the undo's.
	want(standbysFirst, stopped(c) || !stopped(c.Primary()), "%s was stopped after its primary", c.Name)
	for _, e := range earlier {
		if e.Cluster != c && slices.Contains(e.Streaming, e.Cluster) {
			want(standbysFirst, slices.Contains(stop.Streaming, e.Cluster),
				"%s was stopped before %s streamed again", c.Name, e.Cluster.Name)
			m.reach("a standby restarts before its primary", e.Cluster.Primary() == c)
		}
	}
}

// wantLastResortOwned has a run that leaves a server on its earlier values ask for a person.
func (m *model) wantLastResortOwned(p *sim.Process) {
	for _, e := range p.Events {
		if e.Kind == sim.Started && e.LastResort {
			m.reach("the last resort in "+p.Args[0], true)
			want(oneAnswer, p.Code == 4 || p.Code < 0, "%s was started as a last resort, and it exited %d",
				e.Cluster.Name, p.Code)
		}
	}
}

// countGate notes what has kept a restart from happening.
func (m *model) countGate(a answer) {
	for _, c := range m.host.Clusters {
		m.reach("owed for "+string(c.Work()), a.waitedFor(c))
		m.reach("owed for work seen without a login", c.Spec.NoLogin && a.waitedFor(c))
		m.reach("refused for "+string(c.Foreseeable()),
			c.Up() && c.Foreseeable() != "" && a.Outcome == "refused" && a.blames(c))
	}
}

// wantCheckAgrees holds `check` to the evidence that the gate has, and to no more.
func (m *model) wantCheckAgrees(code int, check answer) {
	for _, c := range m.host.Clusters {
		switch defect := c.Foreseeable(); {
		case defect != "" && c.Up():
			want(sameEvidence, code == checkCritical && check.blames(c), "check exits %d, and does not tell that %s has %s",
				code, c.Name, defect)
			m.reach("critical for "+string(defect), true)
		case c.Defect() == "" && c.Next().HugePages != "on" && c.Written().HugePages != "on" && !c.Overridden():
			want(sameEvidence, !check.blames(c), "check says that %s would not start: %+v", c.Name, check.Findings)
		}
	}
}
