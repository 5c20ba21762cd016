package history

import (
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/state"
)

// NewRollback says what a rollback takes back: the last apply, or every one. If the
// flags leave out a cluster that has a part in that, it is the chosen clusters' parts alone.
// The run is nil if nothing of theirs is in effect.
func (h *History) NewRollback(f policies.Facts, flags config.Flags, all bool) (policies.Reversal, *Run) {
	runs := h.ToUndo(all)
	run := &Run{Role: plan.Rollback, Loaded: loaded(f)}
	var chosen, others []*cluster.Cluster
	for _, c := range f.Clusters {
		if selected, _ := flags.Selects(f.Found, c); selected {
			chosen = append(chosen, c)
		} else {
			others = append(others, c)
		}
	}
	involved := func(c *cluster.Cluster) bool { return h.involves(runs, c.DataDir) }
	managed := func(c *cluster.Cluster) bool { _, is := h.State.Managed(c.DataDir); return is }
	if !slices.ContainsFunc(others, involved) &&
		(slices.ContainsFunc(chosen, involved) || !slices.ContainsFunc(others, managed)) {
		run.Undoes = ids(runs)
		return policies.Reversal{Before: h.before(runs[0]), Steps: h.inEffect(runs...)}, run
	}

	r := policies.Reversal{Before: f.Snapshot()}
	r.Before.State.Clusters = slices.Clone(f.State.Clusters)
	run.Parts = map[string][]int{}
	for _, c := range chosen {
		part := h.partOf(c.DataDir, all)
		if len(part) == 0 {
			continue
		}
		before := h.before(part[0])
		back := &r.Before.State
		back.Clusters = slices.DeleteFunc(back.Clusters, func(m state.Managed) bool {
			return m.DataDir == c.DataDir
		})
		if m, was := before.State.Managed(c.DataDir); was {
			back.Clusters = append(back.Clusters, m)
		}
		r.Before.Pools = before.Pools
		r.Before.Huge[c.DataDir] = before.Huge[c.DataDir]
		run.Parts[c.DataDir] = ids(part)
		r.Steps = append(r.Steps, slices.DeleteFunc(h.inEffect(part...), func(p actions.Past) bool {
			return !actions.Touch([]actions.Past{p}, c.DataDir)
		})...)
	}
	if len(run.Parts) == 0 {
		return r, nil
	}
	return r, run
}

// partOf lists the runs from the last apply on that involved a cluster, or from the first.
func (h *History) partOf(dataDir string, all bool) []*Run {
	live := h.ToUndo(true)
	for i, run := range slices.Backward(live) {
		beginsAnApply := run.Role == plan.Apply && !run.Continues
		goesBackTo := i == 0 || !all && beginsAnApply
		if goesBackTo && h.involves(live[i:], dataDir) {
			return live[i:]
		}
	}
	return nil
}

// involves reports whether runs have changed a cluster, or taken it into pghuge's care.
func (h *History) involves(runs []*Run, dataDir string) bool {
	_, is := h.State.Managed(dataDir)
	_, was := h.before(runs[0]).State.Managed(dataDir)
	adopted := (is || slices.Contains(h.State.Leaving, dataDir)) && !was
	return adopted || actions.Touch(h.inEffect(runs...), dataDir)
}

// inEffect is Steps without those that a rollback of single clusters has taken back.
func (h *History) inEffect(runs ...*Run) (steps []actions.Past) {
	takenBack := map[int][]string{}
	for _, rollback := range h.Runs {
		for dataDir, ids := range rollback.Parts {
			for _, id := range ids {
				if rollback.Complete() {
					takenBack[id] = append(takenBack[id], dataDir)
				}
			}
		}
	}
	for _, run := range h.withOpenRollbacks(runs) {
		own := slices.DeleteFunc(h.followed(run), func(p actions.Past) bool { return actions.IsRoutine(p.Step) })
		if run.Role == plan.Rollback {
			own = slices.DeleteFunc(own, func(p actions.Past) bool { return !isInterim(p) })
		}
		steps = append(steps, slices.DeleteFunc(own, func(p actions.Past) bool {
			return slices.ContainsFunc(takenBack[run.ID],
				func(dir string) bool { return actions.Touch([]actions.Past{p}, dir) })
		})...)
	}
	return steps
}

// withOpenRollbacks adds the later rollbacks that have not finished, in order: each may have left an interim value.
func (h *History) withOpenRollbacks(runs []*Run) []*Run {
	all := slices.Clone(runs)
	for _, run := range h.Runs {
		later := len(runs) > 0 && run.ID > runs[0].ID
		if later && run.Role == plan.Rollback && !run.Complete() {
			all = append(all, run)
		}
	}
	slices.SortFunc(all, func(a, b *Run) int { return a.ID - b.ID })
	return all
}

func isInterim(past actions.Past) bool {
	switch step := past.Step.(type) {
	case *actions.MemberSetting:
		return !step.Revert && step.Edit.Value == patroni.Interim
	case *actions.Setting:
		return !step.Revert // a rollback makes no other edit of its own
	}
	return false
}

func ids(runs []*Run) (ids []int) {
	for _, run := range runs {
		ids = append(ids, run.ID)
	}
	return ids
}
