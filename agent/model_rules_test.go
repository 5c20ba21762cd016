package agent_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/test/sim"
)

// rule is one of the things that hold in every mode.
type rule string

const (
	noTrap      rule = "1 (no huge_pages = on without its pages)"
	noShrink    rule = "2 (no pool shrinks under a server)"
	noForbidden rule = "3 (no forbidden restart, and one at a time)"
	noOutage    rule = "4 (every server that ran still runs)"
	idempotent  rule = "5 (a second apply does nothing)"
	oneAnswer   rule = "6 (all commands agree, and dry runs are dry)"
	nothingLeft rule = "7 (rolling back leaves nothing)"

	notBusy       rule = "8 (no busy server is stopped)"
	comesBack     rule = "9 (no server is stopped whose start would foreseeably fail)"
	standbysFirst rule = "10 (a standby restarts, and streams again, before its primary)"
	sameEvidence  rule = "11 (check is critical on the gate's evidence)"
	onlyAsAsked   rule = "12 (restart, rescue and cancel do their job, and nothing else)"
)

type violation struct {
	rule   rule
	format string
	args   []any
}

func (v *violation) String() string {
	return fmt.Sprintf("broke rule %s: %s", v.rule, fmt.Sprintf(v.format, v.args...))
}

// want ends the history unless ok.
func want(r rule, ok bool, format string, args ...any) {
	if !ok {
		panic(&violation{r, format, args})
	}
}

// catch is deferred.
func (m *model) catch() {
	value := recover()
	if m.broken, _ = value.(*violation); m.broken == nil && value != nil {
		panic(value)
	}
}

func has(p *sim.Process, flag string) bool { return slices.Contains(p.Args, flag) }

func flagValue(p *sim.Process, flag, fallback string) string {
	if i := slices.Index(p.Args, flag); i >= 0 {
		return p.Args[i+1]
	}
	return fallback
}

func mayRestart(p *sim.Process) bool {
	return slices.Contains([]string{"apply", "rollback", "restart"}, p.Args[0])
}

// succeeded goes by --detailed-exitcode.
func succeeded(p *sim.Process) bool { return p.Code == 0 || p.Code == 3 }

// watch is around every run of pghuge, also those of the host's own units.
func (m *model) watch(p *sim.Process, run func()) {
	if slices.Contains([]string{"status", "check", "history", "plan"}, p.Args[0]) || has(p, "--dry-run") {
		run()
		want(oneAnswer, len(p.Events) == 0, "%s is a dry run, and did %+v", p.Args, p.Events)
		want(oneAnswer, p.Code != 4, "%s needs a person: %s", p.Args, p.Stderr)
		return
	}
	maps.DeleteFunc(m.leftDown, func(c *sim.Cluster, _ bool) bool { return c.Up() })
	short, shortAtBoot, wasDown := m.shortNow(), m.shortAtBoot(), maps.Clone(m.leftDown)
	run()
	m.describe(p)
	m.count(p)
	want(oneAnswer, !strings.Contains(p.Stderr, "pghuge has a bug"), "it panicked")

	for _, e := range p.Events {
		switch e.Kind {
		case sim.Resized:
			want(noShrink, e.To >= min(e.From, e.Held),
				"the pool went from %d to %d with %d in use", e.From, e.To, e.Held)
		case sim.Stopped:
			why := m.forbids(p, e)
			want(noForbidden, why == "", "%s was stopped despite %s", e.Cluster.Name, why)
			for other := range m.leftDown {
				want(noForbidden, other == e.Cluster, "%s was stopped while %s was down", e.Cluster.Name, other.Name)
			}
			m.leftDown[e.Cluster], m.unwatched[e.Cluster] = true, p.Code < 0 && p.Fault.WatchdogToo
		case sim.Started:
			want(noForbidden, p.Args[0] != "boot", "`boot` started %s", e.Cluster.Name)
			m.reach("a server left down is started", wasDown[e.Cluster] && p.Args[0] != "watchdog")
			m.reach("the watchdog starts a server", p.Args[0] == "watchdog")
			delete(m.leftDown, e.Cluster)
		}
	}
	m.wantGateObeyed(p)
	m.wantServersBack(p, wasDown)
	m.wantLastResortOwned(p)

	// An operator's edit or a smaller machine may have left pages missing. pghuge must never add to that.
	want(noTrap, m.shortNow() <= short, "the next starts lack %d pages, and lacked %d before", m.shortNow(), short)
	want(noTrap, m.shortAtBoot() <= shortAtBoot,
		"the next boot lacks %d pages, and lacked %d before", m.shortAtBoot(), shortAtBoot)
	// A stopped cluster that cannot be measured keeps its last known size, with a warning.
	sized := !slices.ContainsFunc(m.host.Clusters, func(c *sim.Cluster) bool { return !c.Up() && c.Unmeasurable() })
	if p.Args[0] == "apply" && p.Code == 0 && !has(p, "--cluster") && m.policy.Skip == 0 && sized {
		want(noTrap, m.shortNow()+m.shortAtBoot() == 0,
			"an apply succeeded, and %d pages are missing now and %d at boot", m.shortNow(), m.shortAtBoot())
	}
}

// ourOn reports whether a start of the cluster may meet a huge_pages = on that pghuge wrote.
func ourOn(c *sim.Cluster) bool {
	return c.Operators().HugePages != "on" && (c.Written().HugePages == "on" || c.Up() && c.Next().HugePages == "on")
}

// shortNow is the pages missing for all those clusters to start or restart. A hook sees to a stopped one's.
func (m *model) shortNow() (pages int) {
	for _, c := range m.host.Clusters {
		if ourOn(c) && (c.Up() || !c.Hooked()) {
			pages += max(c.Written().Pages()-c.Holds(), 0)
		}
	}
	return max(pages-m.host.Free(), 0)
}

// shortAtBoot is the same after a reboot.
func (m *model) shortAtBoot() (pages int) {
	for _, c := range m.host.Clusters {
		if ourOn(c) && c.Written().HugePages == "on" && !c.Hooked() {
			pages += c.Written().Pages()
		}
	}
	return max(pages-m.host.Persisted(), 0)
}

// forbids says what stood against a stop, or returns "".
func (m *model) forbids(p *sim.Process, stop sim.Event) string {
	switch c := stop.Cluster; {
	case !mayRestart(p):
		return "being in `" + p.Args[0] + "`"
	case has(p, "--no-restart"):
		return "--no-restart"
	case has(p, "--cluster") && !has(p, c.Name):
		return "--cluster"
	case m.policy.Never:
		return "restart.mode = never"
	case m.policy.Skip != 0 && m.host.Clusters[m.policy.Skip-1] == c:
		return "skip = true"
	case c.Spec.Launcher == sim.Runit:
		return "its supervisor"
	case stop.Leader && flagValue(p, "--patroni-leader", m.policy.Leader) == "wait":
		return "being the leader"
	}
	return ""
}

// wantServersBack allows a server to stay down only from a crash or a hanging stop until the next apply or rollback.
func (m *model) wantServersBack(p *sim.Process, wasDown map[*sim.Cluster]bool) {
	cutShort := p.Struck != "" && (p.Fault.Kind == sim.Crash || p.Fault.Kind == sim.StopHangs)
	if cutShort || !mayRestart(p) {
		return
	}
	for _, c := range m.host.Clusters {
		// Since it went down, its pages may have gone or its need grown. pghuge must then ask for a person.
		next := c.Next()
		cannotStart := next.HugePages == "on" && next.Pages() > m.host.Free() && p.Code == 4
		want(noOutage, !m.leftDown[c] || wasDown[c] && (p.Struck != "" || cannotStart), "%s is down", c.Name)
	}
}

// wantWatchdogsDone is for a host that has settled: a server that a run left down is back without anybody's help.
func (m *model) wantWatchdogsDone() {
	for _, c := range m.host.Clusters {
		want(noOutage, !m.leftDown[c] || m.unwatched[c] || c.Up(), "no watchdog has started %s", c.Name)
	}
}

func (m *model) wantIdempotent(args []string) {
	before := len(m.history())
	p := m.host.Pghuge(sim.Fault{}, slices.Concat(args, []string{"--json", "--detailed-exitcode"})...)
	want(idempotent, len(changes(p)) == 0, "it did: %s", strings.Join(changes(p), ", "))
	want(idempotent, parse(p).Outcome == "unchanged", "its outcome is %s", parse(p).Outcome)
	// The journal is begun before a restart waits for work, and so tells of one that gave up.
	waited := slices.ContainsFunc(m.host.Clusters, parse(p).waitedFor)
	want(idempotent, len(m.history()) == before || waited, "it added to the history")
	m.log = m.log[:len(m.log)-1]
}

// wantNothingLeft lifts whatever would rightly stop a rollback, and rolls everything back.
func (m *model) wantNothingLeft(oneByOne bool) {
	m.note("-- the end: every restart is allowed")
	m.setPolicy(policy{Leader: "restart"})
	for _, c := range m.host.Clusters {
		c.SetWork("")
		c.Repair()
		if c.Operators().HugePages == "on" {
			m.edit(c, "huge_pages", "off") // or its pages would rightly stay
		}
	}
	if m.host.Kernel.RAM < m.host.Spec.RAM {
		m.reboot(m.host.Spec.RAM)
	}
	m.host.Fragment(m.host.Spec.RAM)
	d, args := newDice(0), []string{"rollback", "--yes"}
	if !oneByOne {
		args = append(args, "--all")
	}
	for left, stuck := m.inEffect(), 0; left > 0; {
		p := m.command(d, sim.Fault{}, args...)
		m.host.Settle()
		m.note("        %s", m.host)
		before := left
		if left = m.inEffect(); left < before {
			continue
		}
		stuck++
		// Each server that must be stopped takes two: one that changes nothing, and one that takes its pages.
		want(nothingLeft, stuck <= 2*len(m.host.Clusters)+1, "no rollback gets to the end")
		// A supervisor's server is for the operator to stop. So is one that took pages on its own setting.
		holder := slices.IndexFunc(m.host.Clusters, func(c *sim.Cluster) bool { return c.Holds() > 0 })
		switch {
		case p.Code == 1 && !has(p, "--all"):
			args = append(args, "--all") // what was there before the last apply may not fit any more
		case holder >= 0 && len(changes(p)) == 0:
			m.stop(m.host.Clusters[holder])
		}
	}

	diff := difference(m.host.Found(), m.host.Configuration())
	want(nothingLeft, diff == "", "the files differ:\n%s", diff)
	for _, c := range m.host.Clusters {
		want(nothingLeft, !c.Up() || c.Next() == c.Operators(), "%s would restart with %+v", c.Name, c.Next())
	}
	pages, found := m.host.Kernel.Pages, m.host.Spec.Pool
	want(nothingLeft, pages == found, "the pool has %d pages, and had %d", pages, found)
	want(nothingLeft, m.host.Kernel.OnDemand == 0, "%d pages on demand are left", m.host.Kernel.OnDemand)
}

// difference describes how two sets of files differ, or returns "".
func difference(before, after map[string]string) string {
	var out strings.Builder
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		old, was := before[path]
		now, is := after[path]
		if was != is || old != now {
			fmt.Fprintf(&out, "%s\n  before (exists: %t) %q\n  after  (exists: %t) %q\n", path, was, old, is, now)
		}
	}
	return out.String()
}

// changes lists what a run did outside its journal.
func changes(p *sim.Process) (list []string) {
	for _, e := range p.Events {
		switch {
		case e.Kind == sim.Resized:
			list = append(list, fmt.Sprintf("pool %d to %d", e.From, e.To))
		case e.Kind != sim.Wrote:
			list = append(list, fmt.Sprint(e.Kind, " ", e.Cluster.Name))
		case !strings.HasPrefix(e.Path, sim.Journal):
			list = append(list, "wrote "+e.Path)
		}
	}
	return slices.Compact(list)
}

func (m *model) describe(p *sim.Process) {
	fault := ""
	if p.Struck != "" {
		fault = fmt.Sprintf(" [%s: %s]", p.Fault.Kind, p.Struck)
	}
	m.note("pghuge %s%s: exit %d; %s", strings.Join(p.Args, " "), fault, p.Code, strings.Join(changes(p), ", "))
	m.lastOutput = "-- the last run printed:\n" + p.Stderr
	if !has(p, "--json") {
		m.lastOutput += p.Stdout[strings.LastIndex(p.Stdout, "\n\n")+1:]
	}
}

// count notes what a run reached.
func (m *model) count(p *sim.Process) {
	name, hook, down := p.Args[0], has(p, "--unit"), false
	m.reach(faultName(p.Fault), p.Struck != "")
	m.reach("short growth", strings.Contains(p.Stderr, "the kernel granted"))
	m.reach("the guard overrides", name == "guard" && len(p.Events) > 0)
	m.reach("the hook degrades", hook && strings.Contains(p.Stderr, "degraded"))
	for _, flag := range []string{"--no-restart", "--at-boot", "--cluster", "--all"} {
		m.reach(name+" "+flag, has(p, flag) && succeeded(p) && len(changes(p)) > 0)
	}
	for _, e := range p.Events {
		switch e.Kind {
		case sim.Resized:
			m.reach("the hook resizes", hook)
			m.reach("growth while a server is stopped", down && e.To > e.From)
		case sim.Stopped:
			m.reach(name+" restarts: "+string(e.Cluster.Spec.Launcher), succeeded(p))
			m.reach("restart of a leader", e.Leader)
			down = true
		case sim.Started:
			down = false
		}
	}
	for _, c := range m.host.Clusters {
		m.reach("on huge pages: "+string(c.Spec.Launcher), ourOn(c) && c.Holds() > 0)
	}
}
