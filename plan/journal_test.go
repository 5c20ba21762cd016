package plan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/stored"
)

// firstFormat is a run as format 1 has it, killed in its second step. Every later release must read it.
const firstFormat = `{"format": 1, "id": 1, "role": "apply", "command": "apply --yes", "began": "2026-04-03T10:00:00Z",
 "outcome": "running", "before": "as found", "a_later_optional_field": true, "steps": [
  {"kind": "toy", "summary": "a", "status": "done", "data": "a"},
  {"kind": "toy", "summary": "b", "status": "started", "data": "b"},
  {"kind": "toy", "summary": "c", "status": "pending", "data": "c"}]}`

var openers = map[string]func(safefile.Root, string) (*Journal[string], error){
	"Open": Open[string], "OpenState": OpenState[string],
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func journalWith(t testing.TB, name, content string) safefile.Root {
	root := safefile.Root{Dir: t.TempDir()}
	must(t, os.MkdirAll(root.Path(stateDir), 0o700), os.WriteFile(root.Path(stateDir+"/"+name), []byte(content), 0o600))
	return root
}

func TestAKilledRunCanStillBeUndone(t *testing.T) {
	root := journalWith(t, runFile(1), firstFormat)
	must(t, root.Put(stateDir+"/."+runFile(2)+".pghuge-new", []byte(`{"form`), 0o600))
	open(t, root).MarkInterrupted(false)
	if root.Text(stateDir+"/"+runFile(1)) != firstFormat {
		t.Error("a dry run wrote to the journal")
	}
	open(t, root).MarkInterrupted(true)
	runs := open(t, root).ToUndo(false)
	if len(runs) != 1 || runs[0].Outcome != interrupted || runs[0].Before != "as found" || len(Begun(runs)) != 2 {
		t.Errorf("to undo: %s", stored.File(runs))
	}
}

func TestDamagedAndNewerFilesAreReportedAndKept(t *testing.T) {
	with := func(old, replacement string) string { return strings.Replace(firstFormat, old, replacement, 1) }
	for _, c := range []struct{ name, content, want string }{
		{runFile(1), "", "damaged"},
		{runFile(1), "null", "damaged"},
		{runFile(1), firstFormat[:200], "damaged"},
		{runFile(2), firstFormat, "damaged"},
		{runFile(1), with("running", "paused"), "damaged"},
		{runFile(1), with(`"as found"`, "7"), "damaged"},
		{runFile(1), with(`"format": 1, "id": 1`, `"format": 2, "id": "one"`), "upgrade pghuge"},
		{stateFile, "\x00\x00\x00", "damaged"},
		{stateFile, `{"format": 1, "state": 7}`, "damaged"},
		{stateFile, `{"format": 2, "state": "x"}`, "upgrade pghuge"},
	} {
		root, path := journalWith(t, c.name, c.content), stateDir+"/"+c.name
		j, err := Open[string](root, stateDir)
		if err == nil {
			err = j.LoadState(new(string))
		}
		if text := fmt.Sprint(err); !strings.Contains(text, c.want) || !strings.Contains(text, path) ||
			root.Text(path) != strings.TrimSpace(c.content) {
			t.Errorf("%s with %.30q: got %v, want %q and the file unchanged", c.name, c.content, err, c.want)
		}
	}
}

func TestAJournalThatOthersCanWriteIsRefused(t *testing.T) {
	root := journalWith(t, runFile(1), firstFormat)
	must(t, os.Chmod(root.Path("/var/lib"), 0o777))
	for _, opener := range openers {
		if _, err := opener(root, stateDir); err == nil || !strings.Contains(err.Error(), "cannot trust") {
			t.Errorf("got %v", err)
		}
	}
}

func TestTheJournalIsMadeLateAndKeptPrivate(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	ours, hooks := open(t, root), open(t, root)
	must(t, ours.LoadState(new(string)), ours.SaveState(nil))
	if root.Exists("/var") {
		t.Error("reading made a directory")
	}
	must(t, hooks.begin(&Run[string]{Role: Refit}), ours.begin(&Run[string]{Role: Apply}), ours.SaveState("x"))
	if runs := open(t, root).Runs; len(runs) != 2 || runs[0].Role != Refit {
		t.Errorf("a run wrote over another's record: %s", stored.File(runs))
	}
	for _, path := range append(root.Glob(stateDir+"/*"), stateDir) {
		if info, err := root.Stat(path); err != nil || info.Mode()&0o077 != 0 {
			t.Errorf("%s is open to others, %v", path, err)
		}
	}
	ours.root.Around = func(string, func() error) error { return errFull }
	must(t, ours.SaveState("x")) // an unchanged state is not written
}

func TestASavedPlanHoldsFingerprintsAndNoStep(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	for _, steps := range [][]Step{nil, {secretive{toy: "a", Password: "hunter2"}}} {
		must(t, Saved[string]{Request: "request", Steps: Fingerprints(steps)}.Save(root, "/plan"))
		saved, err := Load[string](root, "/plan")
		must(t, err, Stale(saved.Steps, Fingerprints(steps)))
		if info, _ := root.Stat("/plan"); saved.Request != "request" || info.Mode() != 0o600 ||
			strings.Contains(root.Text("/plan"), "hunter2") {
			t.Errorf("the plan is %v %s", info.Mode(), root.Text("/plan"))
		}
	}
}

type secretive struct {
	toy
	Password string
}

func TestAStalePlanNamesTheFirstDifference(t *testing.T) {
	for want, now := range map[string][]Step{
		`"b" is no longer needed`:             toys("a"),
		`it now also takes "c"`:               toys("a b c"),
		`step 1 was "a" and would now be "b"`: toys("b a"),
		`behind "b" have changed`:             {toy("a"), secretive{toy: "b"}},
	} {
		if err := Stale(Fingerprints(toys("a b")), Fingerprints(now)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOtherFilesAreNoSavedPlan(t *testing.T) {
	for content, want := range map[string]string{
		firstFormat: "not a saved plan", `{"format": 1}`: "not a saved plan", "1. grow the pool": "damaged",
		`{"format": 2}`: "upgrade pghuge",
	} {
		if _, err := Load[string](journalWith(t, "plan", content), stateDir+"/plan"); !strings.Contains(fmt.Sprint(err),
			want) {
			t.Errorf("%.30q: got %v, want %s", content, err, want)
		}
	}
	if _, err := Load[string](safefile.Root{Dir: t.TempDir()}, "/plan"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

// FuzzStoredFiles reads one text as a run, as the state and as a saved plan.
func FuzzStoredFiles(f *testing.F) {
	for _, seed := range []string{
		firstFormat, `{"format":1,"id":1,"role":"rollback","outcome":"applied","undoes":[1]}`, `{"format":1,"state":"x"}`,
		`{"format":1,"request":"r","steps":[{"summary":"a","digest":"b"}]}`,
	} {
		f.Add([]byte(seed))
	}
	root, path := journalWith(f, runFile(1), ""), stateDir+"/"+runFile(1)
	f.Fuzz(func(t *testing.T, data []byte) {
		must(t, os.WriteFile(root.Path(path), data, 0o600))
		_ = decode(path, data, &storedState{State: new(string)})
		if saved, err := Load[string](root, path); err == nil &&
			(saved.Format != format || Stale(saved.Steps, slices.Clone(saved.Steps)) != nil) {
			t.Errorf("loaded %+v", saved)
		}
		j, err := Open[string](root, stateDir)
		if err != nil {
			if !strings.Contains(err.Error(), path) {
				t.Errorf("%v does not name the file", err)
			}
			return
		}
		Begun(slices.Concat(j.ToUndo(false), j.Unsettled()))
		// A run that was accepted is written again when it is marked, and must survive that.
		written, again := stored.File(j.Runs[0]), &Run[string]{}
		if err := decode(path, written, again); err != nil || !bytes.Equal(stored.File(again), written) {
			t.Errorf("%s reads back as %s, %v", written, stored.File(again), err)
		}
	})
}

func TestOnlyOldRefitsThatUndidThemselvesAreForgotten(t *testing.T) {
	for name, opener := range openers {
		root := safefile.Root{Dir: t.TempDir()}
		j, err := opener(root, stateDir)
		must(t, err)
		add := func(role Role, outcome Outcome) {
			run := &Run[string]{Role: role}
			must(t, j.begin(run))
			run.Outcome = outcome
			must(t, j.flush(run))
		}
		add(Apply, Undone)
		add(Refit, Applied)
		add(Refit, Attention)
		for range 3 * keptFailures {
			add(Refit, Undone)
		}
		add(Apply, Applied)

		var ids []int
		for _, run := range open(t, root).Runs {
			ids = append(ids, run.ID)
		}
		if len(ids) != keptFailures+4 || !slices.Equal(ids[:4], []int{1, 2, 3, 4 + 2*keptFailures}) {
			t.Errorf("after %s the journal has the runs %v", name, ids)
		}
	}
}

// journalOf has n runs that say they are running.
func journalOf(t testing.TB, n int) safefile.Root {
	root := journalWith(t, stateFile, `{"format": 1, "state": "old"}`)
	for id := 1; id <= n; id++ {
		content := strings.Replace(firstFormat, `"id": 1`, fmt.Sprint(`"id": `, id), 1)
		must(t, os.WriteFile(root.Path(stateDir+"/"+runFile(id)), []byte(content), 0o600))
	}
	return root
}

// counted counts how many runs are read.
type counted string

var runsRead int

func (*counted) UnmarshalText([]byte) error {
	runsRead++
	return nil
}

func TestAJobOnTheStateAloneReadsOnlyTheNewestRuns(t *testing.T) {
	root, state := journalOf(t, 300), ""
	broken := stateDir + "/" + runFile(1_000_000) // after a gap, and not the last by name
	must(t, root.Put(broken, []byte("damaged"), 0o600), root.Put(stateDir+"/"+runFile(999_999), nil, 0o600))
	runsRead = 0
	j, err := OpenState[counted](root, stateDir)
	must(t, err)
	must(t, j.LoadState(&state))
	if state != "old" || !j.HasState() || runsRead != 0 {
		t.Errorf("the state is %q, and %d runs were read", state, runsRead)
	}

	run := &Run[counted]{Role: Refit}
	must(t, Job[counted]{Journal: j, Locks: &Locks{Root: root}, Run: run, After: "new"}.Execute(t.Context()))
	j.MarkInterrupted(true)
	must(t, j.LoadState(&state))
	if state != "new" || run.ID != 1_000_001 || runsRead > 2*keptFailures {
		t.Errorf("run %d left the state %q, and read %d runs", run.ID, state, runsRead)
	}
	if root.Text(broken) != "damaged" || !strings.Contains(root.Text(stateDir+"/"+runFile(300)), `"running"`) {
		t.Error("an earlier run's file was changed")
	}
}

func TestABrokenLinkIsNoPrunedRun(t *testing.T) {
	root := journalOf(t, 1)
	j := open(t, root)
	if runs, err := j.readRuns([]int{1, 2}); len(runs) != 1 || err != nil {
		t.Errorf("got %d runs, %v", len(runs), err)
	}
	must(t, os.Symlink("gone", root.Path(stateDir+"/"+runFile(2))))
	if _, err := Open[string](root, stateDir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkOpen(b *testing.B) {
	for _, n := range []int{2000, 8000} {
		root := journalOf(b, n)
		for _, name := range []string{"Open", "OpenState"} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for b.Loop() {
					j, err := openers[name](root, stateDir)
					must(b, err)
					must(b, j.LoadState(new(string)))
				}
			})
		}
	}
}

func TestBytesThatAreNotUTF8AreKept(t *testing.T) {
	const latin1 = "caf\xe9"
	root := safefile.Root{Dir: t.TempDir()}
	j, state, step := open(t, root), "", toy("")
	if j.HasState() {
		t.Error("an empty journal has a state")
	}
	must(t, j.begin(&Run[string]{Role: Apply, Before: latin1, Steps: records(toys(latin1))}), j.SaveState(latin1))
	must(t, Saved[string]{Request: latin1, Steps: Fingerprints(toys(latin1))}.Save(root, "/plan"))

	run := open(t, root).Runs[0]
	saved, err := Load[string](root, "/plan")
	must(t, err, j.LoadState(&state), stored.Unmarshal(run.Steps[0].Data, &step))
	if state != latin1 || run.Before != latin1 || step != latin1 || saved.Request != latin1 {
		t.Errorf("got %q, %q, %q and %q", state, run.Before, step, saved.Request)
	}
	must(t, Stale(saved.Steps, Fingerprints(toys(latin1))))
}

func TestASavedPlanThatPassedThroughWindows(t *testing.T) {
	want := Saved[string]{Format: format, Request: "request", Steps: Fingerprints(toys("a"))}
	text := "\ufeff" + strings.ReplaceAll(string(stored.File(want)), "\n", "\r\n")
	got, err := Load[string](journalWith(t, "plan", text), stateDir+"/plan")
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		var wide []byte
		for _, r := range text {
			wide = order.AppendUint16(wide, uint16(r))
		}
		_, err := Load[string](journalWith(t, "plan", string(wide)), stateDir+"/plan")
		if !strings.Contains(fmt.Sprint(err), "is in UTF-16") {
			t.Errorf("%v: got %v", order, err)
		}
	}
}
