package policies

import (
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// Health is the state of a host, numbered as monitoring plugins exit.
type Health int

// The states.
const (
	healthy Health = iota
	warned
	critical
	Unknown
)

func (h Health) String() string { return [...]string{"ok", "warning", "critical", "unknown"}[h] }

// Event is a moment at which a server has to get its pages.
type Event string

// The events.
const (
	NextStart Event = "start"
	Recovery  Event = "recovery"
	NextBoot  Event = "boot"
)

var failureAt = map[Event]ID{NextStart: startWouldFail, Recovery: recoveryWouldFail, NextBoot: bootWouldFail}

// Safeguards is what could still bring pages that a pool lacks.
type Safeguards struct {
	// Hooked has the units whose start hook is in place and names a program that is there.
	Hooked map[string]bool
	// BootService is whether pghuge.service is enabled.
	BootService bool
	// Overcommit is the surplus pages that the kernel may add to each pool on demand.
	Overcommit map[size.PageSize]size.Pages
}

// Checkup is the result of Check. It has no steps, and its blockers are what is critical.
type Checkup struct {
	Decision
	Health Health
}

// Fails reports whether a cluster would stay down after an event.
func (c Checkup) Fails(cluster ClusterPlan, event Event) bool {
	return slices.ContainsFunc(c.Blockers(), func(f Finding) bool { return f.Cluster == cluster.Name && f.ID == failureAt[event] })
}

// checker holds a checkup in the making.
type checker struct {
	*decider
	Safeguards
	// judged is the selected clusters that run or are expected to.
	judged []*member
	// blind is set once a cluster could not be measured, for a reason that says nothing about its next start.
	blind bool
}

// Check judges the host as it stands: what is on huge pages now, and whether the
// next start, a crash recovery and the next boot would work if nobody did anything.
func Check(f Facts, o Options, s Safeguards) Checkup {
	k := &checker{decider: newDecider(f, Request{Options: o}), Safeguards: s}
	k.survey()
	for _, c := range f.Clusters {
		m := k.newMember(c)
		selected, named := o.Flags.Selects(f.Found, c)
		k.count(m, named)
		if m.Selected = selected; selected && (named || m.known || m.live()) {
			k.judged = append(k.judged, m)
		}
	}
	// What counting has said about a failed measurement is said below, with more care.
	k.out.Findings = slices.DeleteFunc(k.out.Findings, Finding.Unmeasured)
	k.sizePools()
	for _, m := range k.judged {
		k.checkUse(m)
		k.checkSettings(m)
		k.checkRecovery(m)
	}
	for _, p := range k.pools {
		k.checkStarts(p)
		k.checkBoot(p)
		k.checkWaste(p)
	}
	k.checkCgroups()

	result := Checkup{Decision: k.finish()}
	switch {
	case result.Blocked():
		result.Health = critical
	case k.blind:
		result.Health = Unknown
	case slices.ContainsFunc(result.Findings, func(f Finding) bool { return f.Severity == Warning }):
		result.Health = warned
	}
	return result
}

// checkUse warns of a cluster that is not on the pages that it should be on.
func (k *checker) checkUse(m *member) {
	if m.Server == nil && k.leftStopped(m) {
		k.note(Warning, leftStopped, m, "`pghuge apply` or `pghuge rollback` starts it.", "a run of pghuge stopped it and has not started it again")
	}
	switch entry, _ := k.policy.entry(k.Found, m.Cluster); {
	case entry.Skip || m.ConfigErr != nil:
	case m.deferred && m.past.DeferredIn == k.Kernel.BootID:
		k.out.RebootRequired = true
		k.note(Warning, rebootRequired, m, "Reboot when it suits you.", "a reboot is still owed: it brings its %s", m.Size.Count(m.Pages))
	case m.Mode == pgconf.Off:
		setting, _ := m.Config.Lookup("huge_pages")
		k.note(Warning, turnedOff, m, "`pghuge apply` turns it on; skip = true in the cluster's policy entry accepts it.",
			"huge_pages is off in %s", m.Where(setting))
	case m.moving() && (m.Mode == pgconf.On || m.Server.Huge || m.deferred):
		m.RestartPending = true
		k.note(Warning, restartOwed, m, "Run `pghuge apply` when it may restart.", "a restart is still owed: it does not run on %s pages yet", m.Size)
	case m.moving() && len(k.pools) == 0:
		k.note(Warning, noHugePages, nil, "Boot a kernel with CONFIG_HUGETLBFS.", "the kernel offers no huge pages")
	default:
		k.noteFallback(m)
	}
}

// checkSettings finds what would stop the next start whatever the pool.
func (k *checker) checkSettings(m *member) {
	fails := func(format string, args ...any) {
		k.note(Blocker, startWouldFail, m, "Correct that before it stops.", "its next start would fail: "+format, args...)
	}
	switch err := m.Need.Err; {
	case m.ConfigErr != nil:
		fails("%v", m.ConfigErr)
		return
	case err != nil && strings.Contains(err.Error(), "FATAL: "): // the server's own word
		fails("%v", err)
		return
	case err != nil:
		k.blind = true
		k.note(Warning, sizingFailed, m, "", "cannot measure it, so cannot tell whether its next start would work: %v", err)
		return
	}
	for _, fault := range m.Restart.Faults {
		fails("%v", fault)
	}
	if m.Mode != pgconf.On {
		return
	}
	if s, ok := m.Config.Lookup("shared_memory_type"); ok && !strings.EqualFold(s.Value, "mmap") {
		fails("huge_pages = on needs shared_memory_type = mmap, and %s sets another type", m.Where(s))
	}
	if _, offered := k.Kernel.Pool(k.configuredSize(m.Cluster)); !offered {
		fails("huge_pages is on, and this kernel has no pages of the size that it asks for")
	}
}

// checkWaste warns of pages that are kept from everything else and serve nobody.
func (k *checker) checkWaste(p *pool) {
	idle := p.now - p.after
	if !p.Managed {
		idle = p.Available()
		for _, m := range k.members {
			if m.Mode == pgconf.On || m.Server == nil {
				idle -= max(k.needs(m, p.Size)-m.Server.Holds(p.Size), 0)
			}
		}
		if k.policy.OtherUsers != nil {
			idle -= max(p.Size.Cover(*k.policy.OtherUsers)-k.othersHold(p.Pool), 0)
		}
	}
	if idle = min(idle, p.Available()); idle > 0 {
		k.note(Warning, idlePages, nil, "Run `pghuge apply`, or say with pool.other_users that they are for another program.",
			"nothing uses %s (%s)", p.Size.Count(idle), p.Size.Times(idle))
	}
}

// checkCgroups holds the clusters that insist on huge pages to the limits that an apply would.
func (k *checker) checkCgroups() {
	for _, m := range k.judged {
		known := len(k.out.Findings)
		k.checkLimits(func(other *member) bool { return other == m && m.Mode == pgconf.On })
		for i := range k.out.Findings[known:] {
			switch f := &k.out.Findings[known+i]; {
			case f.Severity != Blocker:
			case k.degrades(m):
				f.ID, f.Severity, f.Message = wouldFallBack, Warning, "its next start would be on small pages: "+f.Message
			default:
				f.ID, f.Message = startWouldFail, "its next start would fail: "+f.Message
			}
		}
	}
}

// hooked reports whether a start of the cluster runs a hook that has an apply to go by.
// Patroni starts its server itself, and a start by hand passes the unit by.
func (k *checker) hooked(m *member) bool {
	return m.Launcher == postgres.BySystemd && k.Hooked[m.Unit] && k.State.Options != nil && len(k.State.Clusters) > 0
}

// degrades reports whether the hook would let the cluster start on small pages.
func (k *checker) degrades(m *member) bool {
	return k.hooked(m) && k.State.Options.Policy.mayDegrade(m)
}
