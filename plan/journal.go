package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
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
	// Routine only restarts, or changes when that happens. It leaves nothing for a rollback.
	Routine Role = "routine"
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
	// Refused is only for a run that took no step: see Journal.AddRefusal.
	Refused Outcome = "refused"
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
	// Refused marks a run that was refused, and at most ended an outage that an earlier one had left.
	Refused bool `json:"refused,omitempty"`
	// StopsInDebts marks a run that has taken over the debts, which from then on say whom pghuge has stopped.
	StopsInDebts bool `json:"stops_in_debts,omitempty"`
	// Undoes lists the runs that a rollback is about. One that takes back only part of them has Parts instead.
	Undoes []int            `json:"undoes,omitempty"`
	Parts  map[string][]int `json:"parts,omitempty"`
	Before S                `json:"before"`
	Steps  []Record         `json:"steps"`
	// Loaded has a digest of the settings of each server that had read its files as they were before the run.
	Loaded []string `json:"loaded,omitempty"`
	// Undo is what was done after a step failed.
	Undo []Record `json:"undo,omitempty"`
	// Restarts is what each stop has cost. It is added once the run has ended.
	Restarts []Restart `json:"restarts,omitempty"`
	// Account is nil for a run of the first release.
	Account *Account `json:"account,omitempty"`
}

// Restart is what one stop has cost. What did not happen is nil.
type Restart struct {
	Cluster string `json:"cluster"`
	// Began and Ended are the clock times, in UTC, between which OutageSeconds was measured.
	Began          *time.Time `json:"began"`
	Ended          *time.Time `json:"ended"`
	OutageSeconds  *float64   `json:"outage_seconds"`
	ClientsHeld    int        `json:"clients_held"`
	BlocksNoted    *int64     `json:"blocks_noted"`
	BlocksRewarmed *int64     `json:"blocks_rewarmed"`
	// Cut is the direct sessions that it has ended. It is nil if there were none, and in the records of earlier releases.
	Cut []Sessions `json:"connections_cut,omitzero"`
	// Activated is nil unless the server came back from its own files.
	Activated *Activated `json:"activated"`
	// Proof is nil if the server did not come back, and in the records of earlier releases.
	Proof *Proof `json:"proof,omitzero"`
	// The page tables are those of the server's processes, before the stop and at the end of the run.
	PageTablesBefore *size.Bytes `json:"page_tables_before_bytes"`
	PageTablesAfter  *size.Bytes `json:"page_tables_after_bytes"`
}

// Journal is a directory that only its owner can read: a file for each run, and one for the state.
type Journal[S any] struct {
	// Runs is oldest first. It stays empty after OpenState.
	Runs []*Run[S]

	root      safefile.Root
	dir       string
	stateOnly bool
}

// OpenState is Open for a caller that needs no past runs, and must not wait for thousands of them to be read.
// The state can be loaded and saved, and a Job can be executed.
func OpenState[S any](root safefile.Root, dir string) (*Journal[S], error) {
	if err := root.Trusted(dir); err != nil {
		return nil, fmt.Errorf("cannot trust the state directory: %w", err)
	}
	return &Journal[S]{root: root, dir: dir, stateOnly: true}, nil
}

// Open reads the whole journal and creates nothing. A file that it cannot fully
// understand is an error, so that no run builds on it or writes over it.
func Open[S any](root safefile.Root, dir string) (*Journal[S], error) {
	j, err := OpenState[S](root, dir)
	if err != nil {
		return nil, err
	}
	j.stateOnly = false
	ids, err := j.ids(runFile)
	if err == nil {
		j.Runs, err = j.readRuns(ids)
	}
	if err != nil {
		return nil, err
	}
	return j, nil
}

// Dir is the state directory.
func (j *Journal[S]) Dir() string { return j.dir }

// ids lists the runs on disk that have one kind of file, oldest first. It looks at their names only.
func (j *Journal[S]) ids(file func(id int) string) (ids []int, err error) {
	entries, err := os.ReadDir(j.root.Path(j.dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the journal: %w", err)
	}
	for _, entry := range entries {
		_, number, _ := strings.Cut(strings.TrimSuffix(entry.Name(), ".json"), "-")
		if id, err := strconv.Atoi(number); err == nil && entry.Name() == file(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

// readRuns returns the runs that it could read, and the first error.
func (j *Journal[S]) readRuns(ids []int) (runs []*Run[S], first error) {
	for _, id := range ids {
		run := &Run[S]{}
		path := filepath.Join(j.dir, runFile(id))
		err := j.read(runFile(id), run)
		if errors.Is(err, fs.ErrNotExist) {
			if _, err := j.root.Readlink(path); err != nil {
				continue // pruned since the listing, and not a broken link
			}
		}
		if err == nil && (run.ID != id || !run.known()) {
			err = damaged(path, errors.New("it is not the record of this run"))
		}
		first = cmp.Or(first, err)
		if err == nil {
			runs = append(runs, run)
		}
	}
	return runs, first
}

func runFile(id int) string { return fmt.Sprintf("run-%06d.json", id) }

func (r *Run[S]) known() bool {
	switch r.Outcome {
	case running, Applied, Undone, Attention, interrupted:
		return slices.Contains([]Role{Apply, Refit, Rollback, Routine}, r.Role)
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
	content := stored.File(value)
	if len(content) > safefile.MaxSize {
		return fmt.Errorf("cannot keep the journal: %s would have %s, too much to be read back", name, size.Bytes(len(content)))
	}
	err := j.root.MakeDir(j.dir, 0o700)
	if err == nil {
		err = j.root.Trusted(j.dir) // someone else may have made it since Open
	}
	if err == nil {
		err = j.root.Put(filepath.Join(j.dir, name), content, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot keep the journal: %w", err)
	}
	return nil
}

func (j *Journal[S]) flush(run *Run[S]) error { return j.write(runFile(run.ID), run) }

// nextID goes by a listing: a start hook may have added runs since Open, and pruning leaves gaps.
func (j *Journal[S]) nextID() (int, error) {
	runs, err := j.ids(runFile)
	refusals, again := j.ids(refusalFile)
	return slices.Max(slices.Concat(runs, refusals, []int{0})) + 1, cmp.Or(err, again)
}

// begin numbers a run and flushes it. The caller holds the short lock.
func (j *Journal[S]) begin(run *Run[S]) error {
	id, err := j.nextID()
	if err != nil {
		return err
	}
	run.Format = format
	run.ID = id
	run.Began = stamp(time.Now())
	run.Outcome = running
	if err := j.flush(run); err != nil {
		return err
	}
	if j.stateOnly {
		ids, _ := j.ids(runFile)
		newest, _ := j.readRuns(ids[max(len(ids)-2*keptFailures-1, 0):]) // what cannot be read stays
		j.prune(newest)
	} else {
		j.Runs = j.prune(append(j.Runs, run))
	}
	return nil
}

// keptFailures bounds the refits that undid themselves. A timer can add one a minute, and no rollback needs them.
const keptFailures = 20

// prune removes the files of the older ones among runs, and returns the runs that are left.
func (j *Journal[S]) prune(runs []*Run[S]) (left []*Run[S]) {
	failures := 0
	for _, run := range slices.Backward(runs) {
		if run.Role == Refit && run.Outcome == Undone {
			failures++
			if failures > keptFailures && j.root.Remove(filepath.Join(j.dir, runFile(run.ID))) == nil {
				continue
			}
		}
		left = append(left, run)
	}
	slices.Reverse(left)
	return left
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

// HasState reports whether the file that SaveState writes is there.
func (j *Journal[S]) HasState() bool { return j.root.Exists(filepath.Join(j.dir, stateFile)) }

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
