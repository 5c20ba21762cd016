package agent_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/test/sim"
)

// The moves and the rules of restart, rescue and cancel.

func (m *model) pghugeRestart(d dice, c *sim.Cluster) {
	switch d.IntN(4) {
	case 0:
		m.note("the program of %s is replaced", c.Name)
		c.Upgrade()
	case 1, 2:
		m.edit(c, "shared_buffers", fmt.Sprint(pick(d, bufferSizes...), "MB"))
	}
	args := append([]string{"restart", "--yes"}, someFlags(d, "--cluster "+c.Name, leaderFlag(d), busyFlag(d))...)
	forced := slices.Contains(args, "--cluster") && d.chance(50)
	if forced {
		args = append(args, "--force")
	}
	needless := slices.DeleteFunc(slices.Clone(m.host.Clusters), mayNeedRestart)
	files, inEffect, pool := m.host.Configuration(), m.inEffect(), m.host.Kernel.Pages

	p := m.command(d, randomFault(d, 40), args...)
	for _, e := range p.Events {
		want(onlyAsAsked, e.Kind != sim.Stopped || forced || !slices.Contains(needless, e.Cluster), "a server was restarted for nothing")
	}
	if inEffect == 0 {
		diff := difference(files, m.host.Configuration())
		want(onlyAsAsked, diff == "" && m.host.Kernel.Pages == pool, "nothing is managed, and a restart changed the pool, or:\n%s", diff)
		want(onlyAsAsked, m.ask("rollback", "--dry-run").Outcome == "unchanged", "a rollback has work after a restart alone")
	}
	if p.Code == 0 && p.Struck == "" && !has(p, "--cluster") {
		for _, c := range m.host.Clusters {
			stale := c.Up() && !c.Spec.NoLogin && c.Server.Settings.SharedBuffers != c.Next().SharedBuffers
			want(onlyAsAsked, !c.Outdated() && !stale, "it exited 0, and %s still needs a restart", c.Name)
		}
	}
	if succeeded(p) && p.Struck == "" && !forced {
		m.wantIdempotent(args)
	}
}

// mayNeedRestart is false for a server that runs as its next start would, and not on small pages for lack of huge ones.
func mayNeedRestart(c *sim.Cluster) bool {
	if !c.Up() {
		return true
	}
	offItsPages := c.Holds() == 0 && c.Next().HugePages != "off"
	return c.Outdated() || c.Overridden() || c.Server.Settings != c.Next() || offItsPages
}

// rescue first takes a server's pages away, if there is one on pghuge's on.
func (m *model) rescue(d dice, c *sim.Cluster) {
	if m.inEffect() == 0 {
		m.command(d, sim.Fault{}, "apply", "--yes", "--json")
		m.settle(d)
	}
	if i := slices.IndexFunc(m.host.Clusters, func(c *sim.Cluster) bool { return ourOn(c) && c.Holds() > 0 }); i >= 0 {
		c = m.host.Clusters[i]
		m.edit(c, "shared_buffers", fmt.Sprint(slices.Max(bufferSizes), "MB"))
		m.fragment(0)
		m.stop(c)
		c.Start()
	}
	servers := map[*sim.Cluster]*sim.Server{}
	settings := map[*sim.Cluster]sim.Settings{}
	for _, other := range m.host.Clusters {
		servers[other], settings[other] = other.Server, other.Written()
	}
	lacksPages := !c.Up() && ourOn(c) && c.Written().Pages() > m.host.Free() && c.Defect() == ""

	p := m.command(d, randomFault(d, 20), "rescue", "--yes", "--cluster", c.Name)
	for _, other := range m.host.Clusters {
		untouched := other.Server == servers[other] && other.Written() == settings[other]
		want(onlyAsAsked, untouched || other == c || m.wasLeftDown(p, other), "a rescue of %s has touched %s", c.Name, other.Name)
	}
	m.host.Settle()
	if lacksPages && p.Struck == "" {
		want(onlyAsAsked, c.Up(), "%s is down for lack of pages, and a rescue has not got it up", c.Name)
		want(onlyAsAsked, c.Holds() > 0 || m.host.Pghuge(sim.Fault{}, "check").Code != 0, "check is content after a rescue")
		m.reach("a server is rescued", true)
	}
}

// wasLeftDown reports whether the run has only started a server that an earlier one had stopped.
func (m *model) wasLeftDown(p *sim.Process, c *sim.Cluster) bool {
	return m.unwatched[c] && slices.ContainsFunc(p.Events, func(e sim.Event) bool { return e.Cluster == c })
}

// scheduleAndCancel uses a date that no history reaches.
func (m *model) scheduleAndCancel(d dice, c *sim.Cluster) {
	c.Upgrade()
	command := pick(d, "restart", "apply")
	scheduling := m.command(d, sim.Fault{}, command, "--yes", "--json", "--window", "2030-01-06 02:00-04:00")
	stops := slices.ContainsFunc(scheduling.Events, func(e sim.Event) bool { return e.Kind == sim.Stopped })
	want(noForbidden, !stops, "a server was stopped outside the window")
	m.settle(d)
	isDue := func(c clusterAnswer) bool { return c.RestartDue != nil }
	scheduled := slices.ContainsFunc(m.ask("status").Clusters, isDue)

	p := m.command(d, sim.Fault{}, "cancel")
	for _, change := range changes(p) {
		want(onlyAsAsked, strings.Contains(change, "pghuge-window") || strings.HasSuffix(change, "timers.target.wants"), "cancel did: %s", change)
	}
	want(onlyAsAsked, succeeded(p) && !slices.ContainsFunc(m.ask("status").Clusters, isDue), "a restart is due after a cancel")
	m.reach("a scheduled "+command+" is cancelled", scheduled)
}
