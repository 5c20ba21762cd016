package plan

import "slices"

// Complete reports whether the run did all of its work.
func (r *Run[S]) Complete() bool { return r.Outcome == Applied && !r.Owed }

// decides reports whether the run is one by which an operator says what is to be on huge pages.
func (r *Run[S]) decides() bool { return r.Role == Apply || r.Role == Rollback }

// RolledBack reports whether a rollback has undone the run in full.
func (j *Journal[S]) RolledBack(run *Run[S]) bool {
	return slices.ContainsFunc(j.Runs, func(r *Run[S]) bool {
		return slices.Contains(r.Undoes, run.ID) && r.Complete()
	})
}

// Last is the latest apply or rollback that left a trace, or nil.
func (j *Journal[S]) Last() *Run[S] {
	for _, run := range slices.Backward(j.Runs) {
		if run.decides() && run.Outcome != Undone {
			return run
		}
	}
	return nil
}

// ToUndo lists, oldest first, what a rollback is about: the last apply, those
// that it continues and the refits after it, or everything that is in effect.
func (j *Journal[S]) ToUndo(all bool) []*Run[S] {
	rolledBack := map[int]bool{}
	for _, run := range j.Runs {
		for _, id := range run.Undoes {
			rolledBack[id] = rolledBack[id] || run.Complete()
		}
	}
	live := slices.DeleteFunc(slices.Clone(j.Runs), func(r *Run[S]) bool {
		leftNothing := r.Outcome == Undone || r.Refused || r.Role == Routine
		return r.Role == Rollback || leftNothing || rolledBack[r.ID]
	})
	first := 0
	for i, run := range live {
		if !all && run.Role == Apply && !run.Continues {
			first = i
		}
	}
	// A rollback that did not finish is taken up again, as far back as it went.
	if last := j.Last(); last != nil && last.Role == Rollback && !last.Complete() {
		if i := slices.IndexFunc(live, func(r *Run[S]) bool { return slices.Contains(last.Undoes, r.ID) }); i >= 0 {
			first = min(first, i)
		}
	}
	return live[first:]
}

// Unsettled lists the applies and rollbacks that broke off, since the last one that ended in order.
func (j *Journal[S]) Unsettled() []*Run[S] {
	var runs []*Run[S]
	for _, run := range j.Runs {
		switch {
		case !run.decides():
		case run.Outcome == Applied || run.Outcome == Undone:
			runs = nil
		default:
			runs = append(runs, run)
		}
	}
	return runs
}

// Begun lists, in order, the steps of the runs that may have taken effect.
func Begun[S any](runs []*Run[S]) []Record {
	var begun []Record
	for _, run := range runs {
		begun = append(append(begun, run.Steps...), run.Undo...)
	}
	return slices.DeleteFunc(begun, func(r Record) bool { return r.Status == Pending })
}
