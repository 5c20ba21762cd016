package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/stored"
)

// format is the version of the journal, the state and saved plans. New optional
// fields keep it; anything that an older release would misread raises it.
const format = 1

// Role is what a run was for.
type Role string

// The roles.
const (
	Apply Role = "apply"
	// Refit is an automatic correction, which is rolled back with the apply before it.
	Refit    Role = "refit"
	Rollback Role = "rollback"
)

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	running     Outcome = "running"
	Applied     Outcome = "applied"
	Undone      Outcome = "undone"
	Attention   Outcome = "needs_attention"
	interrupted Outcome = "interrupted"
)

// Run is one entry of the journal. S is what the caller needs to know to undo it.
type Run[S any] struct {
	Format  int       `json:"format"`
	ID      int       `json:"id"`
	Role    Role      `json:"role"`
	Command string    `json:"command"`
	Began   time.Time `json:"began"`
	Outcome Outcome   `json:"outcome"`
	Error   string    `json:"error,omitempty"`
	// Owed marks a run that left part of its work for later, such as a restart.
	Owed bool `json:"owed,omitempty"`
	// Continues marks an apply that finishes an earlier one, so that the two are undone together.
	Continues bool `json:"continues,omitempty"`
	// Refused marks a run that was refused, and only ended an outage that an earlier one had left.
	Refused bool `json:"refused,omitempty"`
	// Undoes lists the runs that a rollback is about. One that takes back only part of them has Parts instead.
	Undoes []int            `json:"undoes,omitempty"`
	Parts  map[string][]int `json:"parts,omitempty"`
	Before S                `json:"before"`
	Steps  []Record         `json:"steps"`
	// Undo is what was done after a step failed.
	Undo []Record `json:"undo,omitempty"`
}

// Journal is a directory that only its owner can read: a file for each run, and one for the state.
type Journal[S any] struct {
	// Runs is oldest first.
	Runs []*Run[S]

	root safefile.Root
	dir  string
}

// Open reads the whole journal and creates nothing. A file that it cannot fully
// understand is an error, so that no run builds on it or writes over it.
func Open[S any](root safefile.Root, dir string) (*Journal[S], error) {
	j := &Journal[S]{root: root, dir: dir}
	if err := root.Trusted(dir); err != nil {
		return nil, fmt.Errorf("cannot trust the state directory: %w", err)
	}
	names, err := root.ListFiles(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the journal: %w", err)
	}
	for _, name := range names {
		id, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, "run-"), ".json"))
		if err != nil || name != runFile(id) {
			continue
		}
		run := &Run[S]{}
		if err := j.read(name, run); errors.Is(err, fs.ErrNotExist) && !j.listed(name) {
			continue // pruned since the listing
		} else if err != nil {
			return nil, err
		}
		if run.ID != id || !run.known() {
			return nil, damaged(filepath.Join(dir, name), errors.New("it is not the record of this run"))
		}
		j.Runs = append(j.Runs, run)
	}
	return j, nil
}

func (j *Journal[S]) listed(name string) bool {
	names, _ := j.root.ListFiles(j.dir)
	return slices.Contains(names, name)
}

func runFile(id int) string { return fmt.Sprintf("run-%06d.json", id) }

func (r *Run[S]) known() bool {
	switch r.Outcome {
	case running, Applied, Undone, Attention, interrupted:
		return r.Role == Apply || r.Role == Refit || r.Role == Rollback
	}
	return false
}

func (j *Journal[S]) read(name string, into any) error {
	path := filepath.Join(j.dir, name)
	data, err := j.root.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot read the journal: %w", err)
	}
	return decode(path, data, into)
}

func decode(path string, data []byte, into any) error {
	var header struct {
		Format int `json:"format"`
	}
	err := json.Unmarshal(data, &header)
	switch {
	case err != nil:
	case header.Format > format:
		return fmt.Errorf("%s has format %d, from a newer pghuge, and this one reads up to %d: upgrade pghuge. "+
			"The file was left as it is", path, header.Format, format)
	case header.Format < 1:
		err = errors.New("it has no format number")
	default:
		err = stored.Unmarshal(data, into)
	}
	if err != nil {
		return damaged(path, err)
	}
	return nil
}

func damaged(path string, err error) error {
	return fmt.Errorf("%s is damaged (%w) and was left as it is: restore it, or move it away to go on without it",
		path, err)
}

func (j *Journal[S]) write(name string, value any) error {
	err := j.root.MakeDir(j.dir, 0o700)
	if err == nil {
		err = j.root.Trusted(j.dir) // someone else may have made it since Open
	}
	if err == nil {
		err = j.root.Put(filepath.Join(j.dir, name), stored.File(value), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot keep the journal: %w", err)
	}
	return nil
}

func (j *Journal[S]) flush(run *Run[S]) error { return j.write(runFile(run.ID), run) }

// begin numbers a run and flushes it. The caller holds the short lock.
func (j *Journal[S]) begin(run *Run[S]) error {
	run.Format, run.ID, run.Began, run.Outcome = format, 1, time.Now().UTC().Truncate(time.Second), running
	if len(j.Runs) > 0 {
		run.ID = j.Runs[len(j.Runs)-1].ID + 1
	}
	// A start hook may have added runs since we read the directory.
	for j.root.Exists(filepath.Join(j.dir, runFile(run.ID))) {
		run.ID++
	}
	if err := j.flush(run); err != nil {
		return err
	}
	j.Runs = append(j.Runs, run)
	j.prune()
	return nil
}

// keptFailures bounds the refits that undid themselves. A timer can add one a minute, and no rollback needs them.
const keptFailures = 20

func (j *Journal[S]) prune() {
	failures := slices.DeleteFunc(slices.Clone(j.Runs), func(r *Run[S]) bool { return r.Role != Refit || r.Outcome != Undone })
	for _, run := range failures[:max(len(failures)-keptFailures, 0)] {
		if j.root.Remove(filepath.Join(j.dir, runFile(run.ID))) == nil {
			j.Runs = slices.DeleteFunc(j.Runs, func(r *Run[S]) bool { return r == run })
		}
	}
}

// MarkInterrupted ends the runs that say they are running, on disk too if flush is set.
// The caller knows from the locks that none is.
func (j *Journal[S]) MarkInterrupted(flush bool) {
	for _, run := range j.Runs {
		if run.Outcome == running {
			run.Outcome = interrupted
			if flush {
				_ = j.flush(run) // the next run would only mark it again
			}
		}
	}
}

const stateFile = "state.json"

type storedState struct {
	Format int `json:"format"`
	State  any `json:"state"`
}

// LoadState reads what SaveState wrote into a pointer, and leaves it alone if nothing was.
func (j *Journal[S]) LoadState(into any) error {
	if err := j.read(stateFile, &storedState{State: into}); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// SaveState stores what is to be remembered between runs, unless that is nil or what is stored.
func (j *Journal[S]) SaveState(state any) error {
	if state == nil {
		return nil
	}
	value := storedState{format, state}
	if old, _ := j.root.ReadFile(filepath.Join(j.dir, stateFile)); string(old) == string(stored.File(value)) {
		return nil
	}
	return j.write(stateFile, value)
}
