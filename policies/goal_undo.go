package policies

import (
	"errors"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
	"github.com/pghuge/pghuge/policies/state"
)

// Reversal is what is to be undone.
type Reversal struct {
	Options   config.Options
	NoRestart bool
	// Before is the host ahead of the first of Steps, which are oldest first.
	Before state.Snapshot
	Steps  []actions.Past
	// Failed marks the undo of a run that has just failed, as opposed to a rollback.
	// It returns the pools to where that run found them, and nothing blocks it.
	Failed bool
	// Scope is that of the rollback, or of the run that has failed.
	Scope Scope
	// Forget is as in a Request.
	Forget []string
	// Keep lists the data directories of the servers that a failed run has moved and proved, and that stay so.
	Keep []string
	// All is --all.
	All bool
}

func decideUndo(f Facts, r Reversal) Decision {
	back := r.Before.State
	back.Clusters = slices.DeleteFunc(slices.Clone(back.Clusters), func(m state.Managed) bool {
		return slices.Contains(f.State.RolledBack, m.DataDir) // it was rolled back on its own after that snapshot
	})
	if len(r.Keep) > 0 {
		back.Options = f.State.Options
		back.Clusters = slices.DeleteFunc(back.Clusters, func(m state.Managed) bool {
			return slices.Contains(r.Keep, m.DataDir)
		})
		for _, dataDir := range r.Keep {
			m, _ := f.State.Managed(dataDir)
			back.Clusters = append(back.Clusters, m)
			r.Steps = slices.DeleteFunc(slices.Clone(r.Steps), func(p actions.Past) bool {
				return actions.Touch([]actions.Past{p}, dataDir)
			})
		}
	}
	g := goal{
		request: Request{Options: r.Options, NoRestart: r.NoRestart, Scope: r.Scope, Forget: r.Forget},
		again:   "Run `pghuge rollback` again when it may restart; until then its pages stay.",
		policy:  r.Options.Policy, found: poolsAsFound(f.State, r), lastResort: true, rollback: !r.Failed, all: r.All,
	}
	if r.Failed {
		// Nothing may block the undo of a failure as a whole.
		g.margins = sizing.Unchecked
		g.timing = nowOrNever
	}
	g.unseen, g.findings = unseenInUndo(f, g.request, r, &back)
	if back.Options != nil {
		g.policy = back.Options.Policy
	}
	for _, observed := range f.Clusters {
		g.clusters = append(g.clusters, newCluster(f, back, observed))
	}
	edits := newSettingsEditor(f, g)
	for _, c := range g.clusters {
		c.Selected, _ = r.Options.Flags.Selects(f.Found, c.Cluster)
		edits.revert(c, r.Steps)
	}
	for _, c := range g.clusters {
		edits.reconfigure(c)
		c.readPageSize(f)
		g.findings = append(g.findings, c.count(f, g.policy, c.LeftStopped != nil)...)
	}
	staying := sizePools(f, g, nil)
	for _, c := range g.clusters {
		c.Leaves = mustLeave(f.State, r, c, staying)
	}
	for _, c := range g.clusters {
		if len(r.Keep) > 0 {
			c.Counted = c.Counted && (c.Mode == pgconf.On || c.Recorded)
		} else if r.Failed {
			// The pools return to their counts, whatever the clusters that pghuge manages have come to need.
			starts := c.Leaves || c.Server == nil && c.LeftStopped != nil
			c.Managed = false
			c.Counted = starts && c.Mode == pgconf.On
			c.Size = c.ConfiguredSize
		}
	}
	g.changes = func(pools sizing.Pools, restarts restarts) changes {
		ch := undoChanges(f, g, r, back, pools, restarts)
		ch.release = append(edits.passThroughOff(pools, restarts), ch.release...)
		if !r.Failed {
			edits.stayOff(g.clusters)
			ch.findings = append(ch.findings, stillApplied(f, g, back)...)
		}
		ch.settings = edits.steps
		ch.findings = append(ch.findings, edits.findings...)
		return ch
	}
	return decide(f, g)
}

// poolsAsFound is the pools that an undo sizes, each with the count that it returns to if nobody needs more.
func poolsAsFound(current state.State, r Reversal) map[size.PageSize]state.FirstPool {
	found := map[size.PageSize]state.FirstPool{}
	for _, step := range r.Steps {
		if p, ok := step.Step.(*actions.Pool); ok {
			found[p.Size] = r.Before.Pools[p.Size]
		}
	}
	maps.Copy(found, current.Pools)
	maps.Copy(found, r.Before.State.Pools)
	if r.Failed && len(r.Keep) == 0 {
		for pageSize := range found {
			found[pageSize] = r.Before.Pools[pageSize]
		}
	}
	return found
}

// mustLeave reports whether a server is on huge pages only because of what is being undone.
func mustLeave(current state.State, r Reversal, c *ClusterGoal, staying sizing.Pools) bool {
	_, managed := current.Managed(c.DataDir)
	leftPending := slices.Contains(current.Leaving, c.DataDir) && c.Selected && !r.Failed
	rolledBackSince := slices.Contains(current.RolledBack, c.DataDir) && !slices.Contains(r.Before.State.RolledBack, c.DataDir)
	wasOurs := managed || leftPending || rolledBackSince
	dropped := !c.Recorded && wasOurs
	concerned := dropped || actions.Touch(r.Steps, c.DataDir)
	if !c.onHugePages() || !concerned {
		return false
	}
	on := c.Server.Segment.PageSize
	if r.Failed && r.Before.Huge[c.DataDir] == on {
		return false // it is as the run found it, whatever is pending
	}
	p := staying.Of(on)
	roomAnyway := p.After <= p.Target && !r.Failed || p.Held() <= r.Before.Pools[on].Pages
	tookOurPages := c.Mode != pgconf.On && r.Before.Huge[c.DataDir] != on && !roomAnyway
	return c.Mode == pgconf.Off || c.ConfiguredSize != on ||
		tookOurPages
}

// undoChanges takes back the system's files, and keeps of the current state what a later run needs to finish this one.
func undoChanges(f Facts, g goal, r Reversal, back state.State, pools sizing.Pools, restarts restarts) changes {
	ch := changes{state: back}
	next := &ch.state
	next.Pools = pools.ToRemember()
	next.BootOrigin = f.State.BootOrigin
	next.Leaving = nil
	next.RolledBack = state.Union(back.RolledBack, f.State.RolledBack)
	if r.Failed {
		next.Pools = f.State.Pools
	}
	for _, m := range f.State.Clusters {
		if _, stays := back.Managed(m.DataDir); !stays {
			next.RolledBack = state.Union(next.RolledBack, []string{m.DataDir})
		}
	}
	for _, c := range g.clusters {
		pending := restarts.leavePending(c)
		ch.unfinished = ch.unfinished || pending
		if pending || !c.Selected && c.stillLeaving(f.State) {
			next.Leaving = append(next.Leaving, c.DataDir)
		}
	}

	needed := false
	for _, p := range pools {
		heldByOthers := !r.Failed || takenSince(r.Before, g.clusters, restarts, p)
		switch {
		case !p.Managed || p.InUse:
		case p.Target > p.First.Pages && p.Need > 0 && !r.Failed:
			needed = true
			ch.unfinished = true
			ch.findings.Warn(finding.PagesStillHeld, "", "Set huge_pages = try and run `pghuge rollback` again.",
				"a cluster has huge_pages = on that pghuge did not set, so the %d pages of %s that it needs stay, at boot too",
				p.Need, p.Size)
		case p.After > p.Target && !ch.unfinished && heldByOthers:
			ch.unfinished = true
			ch.findings.Warn(finding.PagesStillHeld, "", "Stop it, run `pghuge rollback` again, and start it.",
				"a server that pghuge does not manage has taken %s, which stay until it lets go",
				p.Size.Count(p.After-p.Target))
		}
	}
	if needed || len(r.Keep) > 0 {
		next.OnDemand = f.State.OnDemand
		next.BootArgs = f.State.BootArgs
		next.Disabled = state.Union(back.Disabled, f.State.Disabled)
		return ch
	}
	// This comes before the starts, or a server that is back on try would get its pages on demand.
	if r.Failed {
		ch.persist = revertOnDemand(f, r.Steps)
	} else {
		ch.persist, _ = planOnDemand(f, g, pools, restarts, next)
	}
	files := &fileEditor{found: f.Files}
	ch.release = revertFiles(f, g, r, pools, files, next)
	ch.findings = append(ch.findings, files.findings...)
	return ch
}

// takenSince reports whether a server that keeps running has moved onto the pool since the snapshot.
func takenSince(before state.Snapshot, clusters []*ClusterGoal, restarts restarts, p *sizing.Pool) bool {
	return slices.ContainsFunc(clusters, func(c *ClusterGoal) bool {
		return c.Server.Holds(p.Size) > 0 && before.Huge[c.DataDir] != p.Size && !restarts.stops(c)
	})
}

// Lacks reports what the undo of a failed run could not plan.
func (d Decision) Lacks() error {
	if blockers := d.Blockers(); len(blockers) > 0 {
		return errors.New(blockers[0].Message)
	}
	return nil
}

// Undo plans the way back: the host is to be as it was. That is not the steps reversed, but a plan from today's facts.
func Undo(f Facts, r Reversal) Decision {
	if r.Failed {
		d := decideUndo(f, r)
		d.State.Scheduled = r.Before.State.Scheduled
		if step := f.Timer.Follow(d.State.Scheduled); step != nil && !r.Scope.KeepServices {
			d.Steps = append(d.Steps, step)
		}
		return d
	}
	if r.Scope.KeepSchedule {
		d := decideUndo(f, r)
		d.State.Scheduled = f.State.Scheduled
		return d
	}
	return schedule(f, state.Scheduled{Options: r.Options, Rollback: true, All: r.All},
		func(f Facts, o config.Options) Decision {
			r.Options = o
			return decideUndo(f, r)
		},
		func(d Decision, s state.Scheduled, dataDir string) bool {
			if s.Rollback {
				return slices.Contains(d.State.Leaving, dataDir)
			}
			// What an earlier apply has scheduled is not this rollback's to take back.
			_, managed := d.State.Managed(dataDir)
			return managed && state.JobFor(r.Before.State.Scheduled, dataDir) != nil && !actions.Touch(r.Steps, dataDir)
		})
}

// unseenInUndo lists those that stay managed. Our setting cannot be taken out of a cluster that cannot be seen, so its
// pages cannot go either. A cluster that is gone does not come back with an older state.
func unseenInUndo(f Facts, request Request, r Reversal, back *state.State) (stay []state.Managed, findings finding.List) {
	unseen := f.unseen(request)
	if r.Failed && len(r.Keep) > 0 {
		return unseen, nil
	} else if r.Failed {
		return nil, nil // the pools return to their counts
	}
	back.Clusters = slices.DeleteFunc(back.Clusters, func(m state.Managed) bool {
		return f.Cluster(m.DataDir) == nil && !slices.ContainsFunc(unseen, func(u state.Managed) bool { return u.DataDir == m.DataDir })
	})
	for _, m := range unseen {
		if _, stays := back.Managed(m.DataDir); stays && !actions.Touch(r.Steps, m.DataDir) {
			stay = append(stay, m)
		} else {
			findings = append(findings, reportUnseen([]state.Managed{m}, finding.Blocker, "rollback", "its setting cannot be put back")...)
		}
	}
	return stay, append(findings, keptForUnseen(stay)...)
}
