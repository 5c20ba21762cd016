package policies

import (
	"errors"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// Reversal is what is to be undone.
type Reversal struct {
	Options   Options
	NoRestart bool
	// Before is the host ahead of the first of Steps, which are oldest first.
	Before Snapshot
	Steps  []actions.Past
	// Failed marks the undo of a run that has just failed, as opposed to a rollback.
	// It returns the pools to where that run found them, and nothing blocks it.
	Failed bool
	// Unattended marks that of `pghuge boot`, which touches no service even then.
	Unattended bool
}

// Undo plans the way back. That is not the steps reversed: files and settings
// come first, then the servers stop, the pools are set and the servers start, so
// that huge_pages = try cannot take the pages again.
func Undo(f Facts, r Reversal) Decision {
	current := f.State
	// From here on the state is the one to return to, except that it knows every pool as first found.
	f.State = r.Before.State
	f.State.Pools, f.State.BootOrigin = map[size.PageSize]FirstPool{}, current.BootOrigin
	maps.Copy(f.State.Pools, current.Pools)
	maps.Copy(f.State.Pools, r.Before.State.Pools)
	for _, step := range r.Steps {
		if p, ok := step.Step.(*actions.Pool); ok {
			if _, known := f.State.Pools[p.Size]; !known {
				f.State.Pools[p.Size] = r.Before.Pools[p.Size]
			}
		}
	}
	d := newDecider(f, Request{Options: r.Options, NoRestart: r.NoRestart, Unattended: r.Unattended})
	if earlier := r.Before.State.Options; earlier != nil {
		d.policy = earlier.Policy
		d.policy.Timeout, d.policy.NeverRestart = r.Options.Policy.Timeout, r.Options.Policy.NeverRestart
	}

	settings := d.revertSettings(r)
	d.chooseLeavers(r, current)
	if r.Failed {
		d.returnPools(r.Before)
	}
	d.checkBudget()
	for _, p := range d.pools {
		if d.out.Budget.StopFirst && p.after > p.now && p.Size > d.Kernel.DefaultSize {
			d.note(Blocker, memoryOverlap, nil, "Go back with `pghuge apply --page-size "+p.Size.String()+"`, which can wait for a reboot.",
				"the %s pool fits only once the server has stopped, and the kernel may have no such pages to give then", p.Size)
		}
	}
	d.out.State = r.Before.State
	files := d.revertFiles(r)

	stop, start := d.services(actions.Stop), append(d.services(actions.Start), d.revive()...)
	if d.out.Budget.StopFirst || r.Failed && slices.ContainsFunc(d.pools, func(p *pool) bool { return p.after > p.now }) {
		// A restored setting may rely on the pool that is to grow, so here it waits for that.
		d.add(stop, d.resize(shrinking, afterwards), d.resize(growing, afterwards), settings, start, files)
	} else {
		leave, settle := d.leaveByPatroni()
		d.add(d.resize(growing, atPeak), settings, leave, stop, d.resize(shrinking, afterwards), start, settle, files)
	}
	d.rememberUndo(current)
	// The members have the settings to come, and the report is to show today's.
	for i, m := range d.members {
		observed := *d.Clusters[i]
		m.Cluster = &observed
	}
	return d.finish()
}

// chooseLeavers restarts the servers that are on huge pages only because of the steps being undone.
func (d *decider) chooseLeavers(r Reversal, current State) {
	d.sizePools()
	for _, m := range d.members {
		touched := actions.Touch(r.Steps, m.DataDir)
		// A unit that keeps retrying a failed start would take the pages as soon as it is back on try.
		retrying := m.Launcher == postgres.BySystemd && m.Service.Active == "activating" && (m.Server == nil || !m.Server.Ready())
		m.restart = r.Failed && !r.Unattended && retrying && d.leftStopped(m)
		_, managed := current.Managed(m.DataDir)
		managed = managed || slices.Contains(current.RolledBack, m.DataDir) && !slices.Contains(r.Before.State.RolledBack, m.DataDir)
		if m.Server == nil || !m.Server.Huge || !touched && (!managed || m.known) {
			continue
		}
		on := m.Server.Segment.PageSize
		p := d.pool(on)
		roomAnyway := p.after <= p.Target && !r.Failed || p.Held() <= r.Before.Pools[on].Pages
		if m.Mode != pgconf.Off && d.configuredSize(m.Cluster) == on && (m.Mode == pgconf.On || r.Before.Huge[m.DataDir] == on || roomAnyway) {
			continue
		}
		if m.Patroni != nil && m.Mode == pgconf.Try && !r.Options.Policy.EditConfig {
			m.RestartPending = true
			d.note(Warning, restartOwed, m, "Set huge_pages to off in your template, reload Patroni, and roll back again.",
				"on try it would take the pages again, and postgres.edit_config is false")
			continue
		}
		if r.Failed && !r.Unattended && m.Patroni == nil {
			m.restart = true
			continue
		}
		d.wantRestart(m, "Run `pghuge rollback` again when it may restart; until then its pages stay.")
		if m.restart && m.Need.Err != nil {
			d.note(Blocker, startWouldFail, m, "Correct that first, or use --no-restart.", "its next start would fail: %v", m.Need.Err)
		}
	}
	d.sizePools()
}

// returnPools sets the pools to what a failed run found, or to what must not be taken away.
func (d *decider) returnPools(before Snapshot) {
	for _, p := range d.pools {
		least := d.othersHold(p.Pool)
		for _, m := range d.members {
			starts := m.restart || m.Server == nil && d.leftStopped(m)
			if !starts {
				least += m.Server.Holds(p.Size)
			} else if m.Mode == pgconf.On && d.configuredSize(m.Cluster) == p.Size {
				least += p.Size.Cover(m.bytes)
			}
		}
		if p.Managed {
			p.first, p.inUse = before.Pools[p.Size], false
			p.after = max(p.first.Pages, least)
			p.Target, p.peak = p.after, max(p.now, p.after)
		}
	}
}

// rememberUndo keeps, of the current state, what a later run needs to finish this one.
func (d *decider) rememberUndo(current State) {
	next := &d.out.State
	d.out.Unfinished = d.out.Unfinished || slices.ContainsFunc(d.members, func(m *member) bool { return m.RestartPending })
	for _, p := range d.pools {
		if p.Managed && !p.inUse && p.after > p.Target && !d.out.Unfinished {
			d.out.Unfinished = true
			d.note(Warning, pagesStillHeld, nil, "Stop it, run `pghuge rollback` again, and start it.",
				"a server that pghuge does not manage has taken %s, which stay until it lets go", p.Size.Count(p.after-p.Target))
		}
	}
	if d.out.Unfinished {
		next.Pools, next.Disabled = d.State.Pools, union(next.Disabled, current.Disabled)
		if !slices.ContainsFunc(d.out.Steps, func(s actions.Step) bool { _, ok := s.(*actions.BootArgs); return ok }) {
			next.BootArgs, next.BootOrigin = current.BootArgs, current.BootOrigin
		}
	}
	next.RolledBack = union(next.RolledBack, current.RolledBack)
	for _, m := range current.Clusters {
		if _, stays := next.Managed(m.DataDir); !stays {
			next.RolledBack = union(next.RolledBack, []string{m.DataDir})
		}
	}
}

// Lacks reports what the undo of a failed run could not plan. Blockers that only guard a fresh change do not count.
func (d Decision) Lacks() error {
	for _, f := range d.Blockers() {
		if slices.Contains([]ID{fileUnusable, bootLoader, startWouldFail, patroniUnreachable, patroniNoLeader, patroniNoCandidate}, f.ID) {
			return errors.New(f.Message)
		}
	}
	return nil
}
