// Package history reads the journal for what past runs mean today: the state,
// the servers that were left stopped, and what a rollback is about.
package history

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// Run is one entry of the journal.
type Run = plan.Run[policies.Snapshot]

// History is the journal and the state.
type History struct {
	*plan.Journal[policies.Snapshot]
	State policies.State
	// Rebuilt says that the stored state was missing, and State comes from the runs.
	Rebuilt bool
	// Debts is what runs have opened for an outage and not closed.
	Debts []actions.Debt
}

// Unknown is the history for a user who may not read it.
func Unknown() *History { return &History{Journal: &plan.Journal[policies.Snapshot]{}} }

// Open reads the journal and writes nothing. With stateOnly it leaves the runs unread, unless the state is lost.
func Open(root safefile.Root, dir string, stateOnly bool) (*History, error) {
	journal, err := plan.OpenState[policies.Snapshot](root, dir)
	if err == nil && (!stateOnly || !journal.HasState()) {
		journal, err = plan.Open[policies.Snapshot](root, dir)
	}
	if err == nil {
		_, err = actions.Decode(plan.Begun(journal.Runs))
	}
	if err != nil {
		return nil, err
	}
	h := &History{Journal: journal}
	if !journal.HasState() {
		h.rebuild()
	}
	if !stateOnly {
		if err := journal.LoadDebts(&h.Debts); err != nil {
			return nil, err
		}
	}
	return h, journal.LoadState(&h.State)
}

// Owe replaces the debts, on disk first.
func (h *History) Owe(debts []actions.Debt) (err error) {
	if len(debts) > 0 {
		err = h.SaveDebts(debts)
	} else if len(h.Debts) > 0 {
		err = h.SaveDebts(nil)
	}
	if err == nil || len(debts) == 0 {
		h.Debts = debts
	}
	return err
}

// Steps lists the steps of the runs that may have taken effect, oldest first.
func Steps(runs ...*Run) []actions.Past {
	steps, _ := actions.Decode(plan.Begun(runs)) // Open has seen that they decode
	return steps
}

// rebuild takes the state that the last run in effect began with, and adds what the steps of that run show.
func (h *History) rebuild() {
	live := h.ToUndo(true)
	for _, run := range h.Runs {
		if run.Role == plan.Rollback {
			for _, m := range run.Before.State.Clusters {
				h.State.RolledBack = append(h.State.RolledBack, m.DataDir)
			}
		}
	}
	if len(plan.Begun(live)) == 0 {
		return
	}
	last := live[len(live)-1]
	state, steps := last.Before.State.Toward(last.Before.State), h.inEffect(last)
	found := func(pageSize size.PageSize) {
		if _, known := state.Pools[pageSize]; !known {
			state.Pools[pageSize] = last.Before.Pools[pageSize]
		}
	}
	for _, past := range steps {
		switch step := past.Step.(type) {
		case *actions.Pool:
			found(step.Size)
		case *actions.BootArgs:
			state.BootArgs, state.BootOrigin = step.Change.Ours, step.Change.Origin
			for pageSize := range state.BootArgs {
				found(pageSize)
			}
		case *actions.File:
			if step.Path == policies.SysctlFile && last.Before.DefaultSize != 0 {
				found(last.Before.DefaultSize)
			}
		}
	}
	for _, i := range actions.Instances(steps) {
		if _, known := state.Managed(i.DataDir); !known {
			state.Clusters = append(state.Clusters, policies.Managed{Known: i.Known()})
		}
	}
	state.RolledBack = slices.DeleteFunc(h.State.RolledBack, func(dir string) bool {
		_, is := state.Managed(dir)
		return is
	})
	h.State, h.Rebuilt = state, true
}

// LeftStopped lists the servers that a run set about stopping and did not see start again.
func (h *History) LeftStopped() (stopped []postgres.Instance) {
	// A run that ended in order has taken over what earlier ones left.
	runs := h.Runs
	for i, run := range h.Runs {
		if run.Role != plan.Refit && (run.Outcome == plan.Applied || run.Outcome == plan.Undone) {
			runs, stopped = h.Runs[i:], slices.Clone(run.Before.Stopped)
		}
	}
	for _, past := range Steps(runs...) {
		if service, ok := past.Step.(*actions.Service); ok {
			stopped = slices.DeleteFunc(stopped, func(i postgres.Instance) bool {
				return i.DataDir == service.Instance.DataDir
			})
			if service.Verb == actions.Stop || !past.Done {
				stopped = append(stopped, service.Instance)
			}
		}
	}
	return stopped
}

// Running has, for each server that a run has seen before a stop, the values that it last ran with.
func (h *History) Running() map[string]map[string]string {
	running := map[string]map[string]string{}
	for _, run := range h.Runs {
		maps.Copy(running, run.Before.Running)
	}
	return running
}

// NewApply says how a run stands to earlier ones, which decides what a rollback takes together.
func (h *History) NewApply(f policies.Facts, d policies.Decision, unattended bool) *Run {
	run := &Run{Role: plan.Apply}
	adopts := slices.ContainsFunc(d.State.Clusters, func(m policies.Managed) bool {
		_, known := f.State.Managed(m.DataDir)
		return !known
	})
	if unattended && !adopts {
		run.Role = plan.Refit
	}
	if last := h.Last(); last != nil {
		restarts := slices.ContainsFunc(d.Steps, func(s actions.Step) bool { _, is := s.(*actions.Service); return is })
		deferred := slices.ContainsFunc(f.State.Clusters, func(m policies.Managed) bool { return m.DeferredIn != "" })
		finishes := last.Role == plan.Rollback || !adopts && (restarts || deferred || d.RestartPending)
		run.Continues = last.Outcome != plan.Applied || last.Owed && finishes
	}
	return run
}
