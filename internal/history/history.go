// Package history reads the journal for what past runs mean today: the state,
// the servers that were left stopped, and what a rollback is about.
package history

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/hold/outage"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/state"
)

// Run is one entry of the journal.
type Run = plan.Run[state.Snapshot]

// History is the journal and the state.
type History struct {
	*plan.Journal[state.Snapshot]
	State state.State
	// Rebuilt says that the stored state was missing, and State comes from the runs.
	Rebuilt bool
	// Outages is what runs have opened and not closed. Migrated says that it has more than is stored.
	Outages  []outage.Record
	Migrated bool

	root   safefile.Root
	offers []cluster.Noted
}

// Unknown is the history for a user who may not read it.
func Unknown() *History { return &History{Journal: &plan.Journal[state.Snapshot]{}} }

// Open reads the journal and writes nothing. With stateOnly it leaves the runs unread, unless the state is lost.
func Open(root safefile.Root, dir string, stateOnly bool) (*History, error) {
	journal, err := plan.OpenState[state.Snapshot](root, dir)
	if err == nil && (!stateOnly || !journal.HasState()) {
		journal, err = plan.Open[state.Snapshot](root, dir)
	}
	if err == nil {
		_, err = actions.Decode(plan.Begun(journal.Runs))
	}
	if err != nil {
		return nil, err
	}
	h := &History{Journal: journal, root: root}
	if !journal.HasState() {
		h.rebuild()
	}
	if !stateOnly {
		if err := h.LoadOutages(); err != nil {
			return nil, err
		}
		h.migrateStops()
		if err := h.LoadOffers(&h.offers); err != nil {
			return nil, err
		}
	}
	err = journal.LoadState(&h.State)
	migrateSchedule(h.State)
	for _, run := range h.Runs {
		migrateSchedule(run.Before.State)
	}
	return h, err
}

// ReloadState reads State anew. It leaves it as it is if the stored one cannot be read, or is not there.
func (h *History) ReloadState() error {
	if !h.HasState() {
		return nil
	}
	var s state.State
	if err := h.LoadState(&s); err != nil {
		return err
	}
	migrateSchedule(s)
	h.State = s
	return nil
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
	s := last.Before.State.Toward(last.Before.State)
	steps := h.inEffect(last)
	found := func(pageSize size.PageSize) {
		if _, known := s.Pools[pageSize]; !known {
			s.Pools[pageSize] = last.Before.Pools[pageSize]
		}
	}
	for _, past := range steps {
		switch step := past.Step.(type) {
		case *actions.Pool:
			found(step.Size)
		case *actions.OnDemand:
			s.OnDemand = &state.OnDemand{PageSize: step.Size, Pages: step.After, Found: step.Before}
			if earlier := last.Before.State.OnDemand; earlier.Ours(step.Size) > 0 {
				s.OnDemand.Found = earlier.Found
			}
		case *actions.BootArgs:
			s.BootArgs = step.Change.Ours
			s.BootOrigin = step.Change.Origin
			for pageSize := range s.BootArgs {
				found(pageSize)
			}
		case *actions.File:
			if step.Path == policies.SysctlFile && last.Before.DefaultSize != 0 {
				found(last.Before.DefaultSize)
			}
		}
	}
	for _, i := range actions.Instances(steps) {
		if _, known := s.Managed(i.DataDir); !known {
			s.Clusters = append(s.Clusters, state.Managed{Known: i.Known()})
		}
	}
	s.RolledBack = slices.DeleteFunc(h.State.RolledBack, func(dir string) bool {
		_, is := s.Managed(dir)
		return is
	})
	h.State = s
	h.Rebuilt = true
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
func (h *History) NewApply(f policies.Facts, d policies.Decision, r policies.Request) *Run {
	run := &Run{Role: plan.Apply, Loaded: loaded(f)}
	adopts := slices.ContainsFunc(d.State.Clusters, func(m state.Managed) bool {
		_, known := f.State.Managed(m.DataDir)
		return !known
	})
	if (r.Scope.KeepChoices || r.Managed) && !adopts {
		run.Role = plan.Refit
	}
	if last := h.Last(); last != nil {
		restarts := slices.ContainsFunc(d.Steps, func(s actions.Step) bool { _, is := s.(*actions.Service); return is })
		deferred := slices.ContainsFunc(f.State.Clusters, func(m state.Managed) bool { return m.DeferredIn != "" })
		takesUpPendingWork := restarts || deferred || d.RestartPending
		finishes := last.Role == plan.Rollback || !adopts && takesUpPendingWork
		run.Continues = last.Outcome != plan.Applied || last.Owed && finishes
	}
	return run
}

// NewRoutine is the run of a restart, a rescue or a cancel. What it changes besides is rolled back with the apply before it.
func NewRoutine(f policies.Facts, d policies.Decision) *Run {
	run := &Run{Role: plan.Routine, Loaded: loaded(f)}
	for _, step := range d.Steps {
		switch step.(type) {
		case *actions.Service, *actions.Schedule:
		default:
			run.Role = plan.Refit
		}
	}
	return run
}
