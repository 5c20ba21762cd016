package plan

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"
)

// A run that ended before its first step is numbered like any other, but has a file name of its own. So it is not among
// Journal.Runs, and no rollback, older release or package script takes it for a change. A damaged one stops nothing.
func refusalFile(id int) string { return fmt.Sprintf("refused-%06d.json", id) }

// keptRefusals bounds those that people asked for. A timer's have a bound of their own, and cannot push them out.
const keptRefusals = 100

// Refusals reads the runs that ended before their first step, oldest first. The error is about those left out.
func (j *Journal[S]) Refusals() (runs []*Run[S], err error) {
	ids, err := j.ids(refusalFile)
	for _, id := range ids {
		run := &Run[S]{}
		if readErr := j.read(refusalFile(id), run); readErr == nil {
			run.ID = id
			runs = append(runs, run)
		} else if !errors.Is(readErr, fs.ErrNotExist) { // pruned since the listing
			err = gather(err, readErr)
		}
	}
	return runs, err
}

// AddRefusal numbers and stores a run that ended before its first step. The caller holds the short lock.
// A refit that only repeats the journal's last entry within a day is not stored: a timer would add one a minute.
func (j *Journal[S]) AddRefusal(run *Run[S]) (repeated bool, err error) {
	id, err := j.nextID()
	if err != nil {
		return false, err
	}
	earlier, _ := j.Refusals() // what cannot be read stays
	alike := slices.DeleteFunc(earlier, func(r *Run[S]) bool { return (r.Role == Refit) != (run.Role == Refit) })
	kept := keptRefusals
	if run.Role == Refit {
		kept = keptFailures
		if len(alike) > 0 && alike[len(alike)-1].ID == id-1 && run.repeats(alike[len(alike)-1]) {
			return true, nil
		}
	}
	run.Format = format
	run.ID = id
	run.Began = stamp(run.Began)
	run.Refused = true
	if err := j.write(refusalFile(id), run); err != nil {
		run.ID = 0
		return false, err
	}
	for _, old := range alike[:max(len(alike)+1-kept, 0)] {
		_ = j.root.Remove(filepath.Join(j.dir, refusalFile(old.ID))) // the next refusal tries again
	}
	return false, nil
}

// repeats does not go by the error's text, whose figures move with the free memory.
func (r *Run[S]) repeats(last *Run[S]) bool {
	if r.Account == nil || last.Account == nil {
		return false
	}
	sameCaller := r.Account.User == last.Account.User && r.Account.Unit == last.Account.Unit
	return sameCaller && r.Account.ErrorID == last.Account.ErrorID && r.Began.Sub(last.Began) < 24*time.Hour
}
