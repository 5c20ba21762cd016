package policies

import (
	"errors"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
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
	// Bare is that of the failed run's Request, and Forget that of this one's.
	Bare   bool
	Forget []string
	// Keep lists the data directories of the servers that a failed run has moved and proved, and that stay so.
	Keep []string
	// All is --all, and Only as in a Request.
	All  bool
	Only []string
}

func decideUndo(f Facts, r Reversal) Decision {
	back := r.Before.State
	back.Clusters = slices.DeleteFunc(slices.Clone(back.Clusters), func(m Managed) bool {
		return slices.Contains(f.State.RolledBack, m.DataDir) // on its own, since
	})
	if len(r.Keep) > 0 {
		back.Options = f.State.Options
		back.Clusters = slices.DeleteFunc(back.Clusters, func(m Managed) bool {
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
		request: Request{Options: r.Options, NoRestart: r.NoRestart, Unattended: r.Unattended, Bare: r.Bare},
		again:   "Run `pghuge rollback` again when it may restart; until then its pages stay.",
		policy:  r.Options.Policy, found: poolsAsFound(f.State, r), urgent: r.Failed, final: true,
	}
	g.request.Forget, g.request.Only = r.Forget, r.Only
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
		g.findings = append(g.findings, c.count(f, g.policy, c.stopped != nil)...)
	}
	staying := sizePools(f, g, nil)
	for _, c := range g.clusters {
		c.leaves = mustLeave(f.State, r, c, staying)
	}
	for _, c := range g.clusters {
		if len(r.Keep) > 0 {
			c.Counted = c.Counted && (c.Mode == pgconf.On || c.known)
		} else if r.Failed {
			// The pools return to their counts, whatever the clusters that pghuge manages have come to need.
			starts := c.leaves || c.Server == nil && c.stopped != nil
			c.Managed, c.Counted, c.Size = false, starts && c.Mode == pgconf.On, c.configured
		}
	}
	g.changes = func(pools pools, restarts restarts) changes {
		ch := undoChanges(f, g, r, back, pools, restarts)
		ch.release = append(edits.passThroughOff(g.clusters, pools, restarts), ch.release...)
		if !r.Failed {
			edits.stayOff(g.clusters)
		}
		ch.settings, ch.findings = edits.steps, append(ch.findings, edits.findings...)
		return ch
	}
	return decide(f, g)
}

// poolsAsFound is the pools that an undo sizes, each with the count that it returns to if nobody needs more.
func poolsAsFound(current State, r Reversal) map[size.PageSize]FirstPool {
	found := map[size.PageSize]FirstPool{}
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
func mustLeave(current State, r Reversal, c *cluster, staying pools) bool {
	_, managed := current.Managed(c.DataDir)
	dropped := !c.known && (managed || slices.Contains(current.Leaving, c.DataDir) && c.Selected && !r.Failed ||
		slices.Contains(current.RolledBack, c.DataDir) && !slices.Contains(r.Before.State.RolledBack, c.DataDir))
	if c.Server == nil || !c.Server.Huge || !dropped && !actions.Touch(r.Steps, c.DataDir) {
		return false
	}
	on := c.Server.Segment.PageSize
	if r.Failed && r.Before.Huge[c.DataDir] == on {
		return false // it is as the run found it, whatever is pending
	}
	p := staying.of(on)
	roomAnyway := p.after <= p.Target && !r.Failed || p.Held() <= r.Before.Pools[on].Pages
	return c.Mode == pgconf.Off || c.configured != on ||
		c.Mode != pgconf.On && r.Before.Huge[c.DataDir] != on && !roomAnyway
}

// undoChanges takes back the system's files, and keeps of the current state what a later run needs to finish this one.
func undoChanges(f Facts, g goal, r Reversal, back State, pools pools, restarts restarts) changes {
	ch := changes{state: back}
	next := &ch.state
	next.Pools, next.BootOrigin, next.Leaving = pools.toRemember(), f.State.BootOrigin, nil
	if next.RolledBack = union(back.RolledBack, f.State.RolledBack); r.Failed {
		next.Pools = f.State.Pools
	}
	for _, m := range f.State.Clusters {
		if _, stays := back.Managed(m.DataDir); !stays {
			next.RolledBack = union(next.RolledBack, []string{m.DataDir})
		}
	}
	for _, c := range g.clusters {
		if ch.unfinished = ch.unfinished || restarts.owed(c); restarts.owed(c) || !c.Selected && c.stillLeaving(f.State) {
			next.Leaving = append(next.Leaving, c.DataDir)
		}
	}

	needed := false
	for _, p := range pools {
		switch {
		case !p.Managed || p.inUse:
		case p.Target > p.first.Pages && p.Need > 0 && !r.Failed:
			needed, ch.unfinished = true, true
			ch.findings.Warn(finding.PagesStillHeld, "", "Set huge_pages = try and run `pghuge rollback` again.",
				"a cluster has huge_pages = on that pghuge did not set, so the %d pages of %s that it needs stay, at boot too",
				p.Need, p.Size)
		case p.after > p.Target && !ch.unfinished && (!r.Failed || takenSince(r.Before, g.clusters, restarts, p)):
			ch.unfinished = true
			ch.findings.Warn(finding.PagesStillHeld, "", "Stop it, run `pghuge rollback` again, and start it.",
				"a server that pghuge does not manage has taken %s, which stay until it lets go",
				p.Size.Count(p.after-p.Target))
		}
	}
	if needed || len(r.Keep) > 0 {
		next.BootArgs, next.Disabled = f.State.BootArgs, union(back.Disabled, f.State.Disabled)
		return ch
	}
	files := &fileEditor{found: f.Files}
	ch.release = revertFiles(f, g, r, pools, files, next)
	ch.findings = append(ch.findings, files.findings...)
	return ch
}

// takenSince reports whether a server that keeps running has moved onto the pool since the snapshot.
func takenSince(before Snapshot, clusters []*cluster, restarts restarts, p *pool) bool {
	return slices.ContainsFunc(clusters, func(c *cluster) bool {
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
