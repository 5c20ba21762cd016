package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
)

const stateDir = "/var/lib/pghuge"

var errFull = errors.New("disk full")

// bench is a host for toy steps.
type bench struct {
	t         *testing.T
	root      safefile.Root
	ran       []string
	interrupt func()
	// full fails every write.
	full bool
	// unjournaled says that an undo has a start to come, and so does not write ahead. writes counts the writes so far.
	unjournaled bool
	writes      int
	writesAt    map[toy]int
}

// toy is a step that does what its name says.
type toy string

func (s toy) Describe() Description {
	return Description{
		Kind: "toy", Summary: string(s), OpensOutage: s == "stop", EndsOutage: strings.HasPrefix(string(s), "start"),
	}
}

func (s toy) Run(ctx context.Context, b *bench) error {
	b.ran = append(b.ran, string(s))
	b.writesAt[s] = b.writes
	defer func() {
		b.unjournaled = b.unjournaled && !s.Describe().EndsOutage || strings.HasPrefix(string(s), "start1")
	}()
	if !b.full && !b.unjournaled && !slices.ContainsFunc(Begun(open(b.t, b.root).Runs), func(r Record) bool {
		return r.Summary == string(s) && r.Status == started
	}) {
		b.t.Errorf("%s runs before the journal on disk says so", s)
	}
	if b.root.Exists(shortLock) {
		if f, err := (&Locks{Root: b.root}).take(shortLock); err != nil || f.Close() != nil {
			b.t.Errorf("%s runs while start hooks are locked out", s)
		}
	}
	switch {
	case strings.HasSuffix(string(s), "fails"):
		return errors.New(string(s))
	case s == "busy":
		return fmt.Errorf("busy, so %w", ErrHandsOff)
	case s == "interrupt":
		b.interrupt()
		return nil
	case s == "fill":
		b.full = true
	}
	return ctx.Err()
}

func toys(names string) (steps []Step) {
	for name := range strings.FieldsSeq(names) {
		steps = append(steps, toy(name))
	}
	return steps
}

func open(t *testing.T, root safefile.Root) *Journal[string] {
	t.Helper()
	j, err := Open[string](root, stateDir)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

// execute runs a rollback if undo is "", and otherwise an apply that has those steps as its way back.
func execute(b *bench, steps, undo string) (*Run[string], error) {
	ctx, cancel := context.WithCancel(b.t.Context())
	defer cancel()
	b.root, b.interrupt = safefile.Root{Dir: b.t.TempDir()}, cancel
	b.writesAt = map[toy]int{}
	b.root.Around = func(_ string, change func() error) error {
		b.writes++
		if b.full {
			return errFull
		}
		return change()
	}
	job := Job[string]{
		Journal: open(b.t, b.root), Locks: &Locks{Root: b.root}, Run: &Run[string]{Role: Rollback},
		Steps: toys(steps), Do: func(ctx context.Context, s Step) error { return s.(toy).Run(ctx, b) },
		Before: "before", During: "during", After: "after", Announce: func(int, int, bool, Description) {},
	}
	if undo != "" {
		job.Run.Role = Apply
		job.Undo = func(ctx context.Context) ([]Step, error) {
			b.unjournaled = strings.Contains(undo, "start")
			if strings.HasPrefix(undo, "unplannable") {
				return toys(undo), errors.New("unplannable")
			}
			return toys(undo), ctx.Err()
		}
	}
	return job.Run, job.Execute(ctx)
}

func TestRunsAreJournaledAheadAndTurnBackOnFailure(t *testing.T) {
	for name, c := range map[string]struct {
		steps, undo, ran string
		outcome          Outcome
		state, err       string
	}{
		"success":                   {"a b", "x", "a b", Applied, "after", ""},
		"undo in its planned order": {"a fails b", "x start y", "a fails x start y", Undone, "before", "fails"},
		"interrupted": {"interrupt b", "x y", "interrupt x y", Undone, "before",
			"context canceled"},
		"interrupted in the last step": {"a interrupt", "x", "a interrupt x", Undone, "before", "context canceled"},
		"servers start after a bad undo": {"fails", "x-fails y start1-fails start2",
			"fails x-fails start1-fails start2", Attention, "during",
			"fails. Then: the undo did not finish: x-fails. Then: start1-fails"},
		"servers start without an undo": {"fails", "unplannable start", "fails start", Attention, "during",
			"did not finish: unplannable"},
		"hands off":                      {"busy b", "x start", "busy", Attention, "during", "nothing more was done"},
		"a rollback is not interrupted":  {"interrupt b", "", "interrupt b", Applied, "after", ""},
		"a failed rollback starts again": {"stop fails b start", "", "stop fails start", Attention, "during", "fails"},
		"a rollback tries a start twice": {"stop start-fails b", "", "stop start-fails start-fails", Attention,
			"during", "start-fails"},
		"a rollback keeps its hands off": {"busy start", "", "busy", Attention, "during", "nothing more was done"},
		"a full disk stops no undo":      {"fill b", "x start", "fill x start", Attention, "during", "disk full"},
		"a full disk leaves no server down": {"stop fill b start c", "", "stop fill b start", Attention, "during",
			"disk full"},
	} {
		t.Run(name, func(t *testing.T) {
			b := &bench{t: t}
			run, err := execute(b, c.steps, c.undo)
			if ran := strings.Join(b.ran, " "); ran != c.ran || run.Outcome != c.outcome {
				t.Errorf("ran %q to %s; want %q to %s", ran, run.Outcome, c.ran, c.outcome)
			}
			if (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
				t.Errorf("got %v, want %q", err, c.err)
			}
			j, state := open(t, b.root), ""
			if err := j.LoadState(&state); state != c.state || err != nil {
				t.Errorf("the state is %q, %v; want %q", state, err, c.state)
			}
			if b.full {
				if len(j.Unsettled()) != 1 {
					t.Error("the next run would not see that this one broke off")
				}
			} else if j.Runs[0].Outcome != c.outcome || len(Begun(j.Runs)) != len(slices.Compact(b.ran)) {
				t.Errorf("the journal has %+v", j.Runs[0])
			}
		})
	}
}

func TestNothingRunsWithoutAJournal(t *testing.T) {
	b := &bench{t: t, full: true}
	if run, err := execute(b, "a", "start"); !errors.Is(err, errFull) || run.Outcome != "" || b.ran != nil {
		t.Errorf("ran %q to %q, %v", b.ran, run.Outcome, err)
	}
}

func TestTheJournalIsNotWrittenBetweenAStopAndItsStart(t *testing.T) {
	for steps, undo := range map[string]string{"a stop b start c": "", "a stop fails start-b": "x start y"} {
		b := &bench{t: t}
		_, _ = execute(b, steps, undo)
		if stop, start := b.writesAt["stop"], b.writesAt["start"]; stop == 0 || start != stop {
			t.Errorf("%s: %d writes before the stop, and %d before the start", steps, stop, start)
		}
	}
}
