package policies

import (
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/size"
)

// Request is what an apply is asked to do. A saved plan keeps it.
type Request struct {
	Options Options `json:"-"`
	// NoRestart leaves restarts owed.
	NoRestart bool `json:"no_restart,omitempty"`
	// AtBoot leaves every pool that has to grow for the next boot, and Short does so for those sizes.
	AtBoot bool            `json:"at_boot,omitempty"`
	Short  []size.PageSize `json:"-"`
	// Unattended is `pghuge boot`: it touches no service, and takes back neither a rollback nor an operator's edit.
	Unattended bool `json:"-"`
}

// decider holds a decision in the making.
type decider struct {
	Facts
	Request
	policy  Policy
	out     Decision
	members []*member
	pools   []*pool
	// edited is the content of each configuration file after the steps so far.
	edited map[string][]byte
}

func newDecider(f Facts, r Request) *decider {
	return &decider{Facts: f, Request: r, policy: r.Options.Policy, edited: map[string][]byte{}}
}

// Decide plans an apply.
func Decide(f Facts, r Request) Decision {
	d := newDecider(f, r)
	d.survey()
	d.enrol()
	d.sizePools()
	d.deferPools()
	d.chooseRestarts()
	d.checkBudget()
	d.checkLimits(func(m *member) bool { return m.target })
	d.remember()

	persist, release := d.persist()
	persist = append(persist, d.hooks()...)
	settings := d.settings()
	if d.out.Budget.StopFirst {
		// The files that need no pages yet go first, to keep the outage short.
		d.add(persist, d.services(actions.Stop), d.resize(shrinking, afterwards), d.resize(growing, afterwards),
			settings, d.services(actions.Start), d.revive(), release)
	} else {
		d.add(d.resize(growing, atPeak), persist, settings, d.services(actions.Restart), d.revive(),
			d.resize(shrinking, afterwards), release)
	}
	return d.finish()
}

// Revival is the part of a refused run that must happen anyway: starting the servers that an earlier run left stopped.
func Revival(f Facts, r Request) []actions.Step { return newDecider(f, r).revive() }

func (d *decider) add(groups ...[]actions.Step) {
	d.out.Steps = append(d.out.Steps, slices.Concat(groups...)...)
}

// note adds a finding about a member, or about the host if m is nil.
func (d *decider) note(severity Severity, id ID, m *member, fix, format string, args ...any) {
	f := Finding{ID: id, Severity: severity, Message: fmt.Sprintf(format, args...), Fix: fix}
	if m != nil {
		f.Cluster = m.Name
	}
	if !slices.Contains(d.out.Findings, f) {
		d.out.Findings = append(d.out.Findings, f)
	}
}

func (d *decider) finish() Decision {
	for _, m := range d.members {
		d.out.Clusters = append(d.out.Clusters, m.ClusterPlan)
		d.out.RestartPending = d.out.RestartPending || m.RestartPending
	}
	for _, p := range d.pools {
		d.out.Pools = append(d.out.Pools, p.PoolPlan)
	}
	rank := map[Severity]int{Blocker: 0, Warning: 1, Info: 2}
	slices.SortStableFunc(d.out.Findings, func(a, b Finding) int { return rank[a.Severity] - rank[b.Severity] })
	return d.out
}

// remember works out the next state, apart from what persisting adds to it.
func (d *decider) remember() {
	next := State{Options: &d.Options, BootArgs: d.State.BootArgs, BootOrigin: d.State.BootOrigin, Disabled: d.State.Disabled}
	for _, m := range d.members {
		if m.Managed {
			next.Clusters = append(next.Clusters, m.record(d.Kernel.BootID))
		} else if slices.Contains(d.State.RolledBack, m.DataDir) {
			next.RolledBack = append(next.RolledBack, m.DataDir)
		}
	}
	for _, old := range d.State.Clusters {
		switch {
		case slices.ContainsFunc(d.members, func(m *member) bool { return m.DataDir == old.DataDir }):
		case d.Unattended:
			// Its volume may just not be mounted yet.
			next.Clusters = append(next.Clusters, old)
		default:
			d.note(Info, clusterReleased, nil, "", "the cluster in %s is gone, so its pages are given back", old.DataDir)
		}
	}
	for _, p := range d.pools {
		// A pool is forgotten once it is back as we found it.
		if p.Managed && (p.inUse || p.after != p.first.Pages) {
			if next.Pools == nil {
				next.Pools = map[size.PageSize]FirstPool{}
			}
			next.Pools[p.Size] = p.first
		}
	}
	if len(next.Clusters)+len(next.Pools) == 0 {
		next.Options = d.State.Options
	}
	d.out.State = next
}
