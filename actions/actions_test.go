package actions

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/plan"
)

var someCluster = cluster.Instance{Name: "17/main", DataDir: "/data",
	Owner: safefile.User{UID: os.Geteuid(), GID: os.Getegid()}}

func TestDiffsShowNoNeighbouringLine(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var before, after []string
		changed := 0
		for i := range random.IntN(30) {
			line := fmt.Sprint("n = ", i)
			if random.IntN(4) == 0 {
				before, after, changed = append(before, line), append(after, "#"+line), changed+1
			} else {
				line = []string{"neighbour", "neighbour \xff", "neighbour " + line}[random.IntN(3)]
				before, after = append(before, line), append(after, line)
			}
		}
		ending := []string{"\n", "\r\n"}[random.IntN(2)]
		from, to := strings.Join(before, ending), strings.Join(append(after, "appended"), ending)
		got := (&File{Before: content(from), After: content(to)}).Describe().Diff
		if strings.Contains(got, "neighbour") || strings.Count(got, "\n+") != changed+1 {
			t.Fatalf("from %q to %q:\n%s", from, to, got)
		}
	}
}

func TestASettingStepHoldsNoPassword(t *testing.T) {
	for _, text := range []string{
		"a = 'hunter2'\n#huge_pages = try\nb = 'hunter2'\n", "a = 'hunter2'", "a = 'hunter2'\r\nb = 'hunter2'",
		"huge_pages = try\na = 'hunter2'",
	} {
		step, after, err := NewSetting(someCluster, "/conf", []byte(text), "huge_pages", "on", "")
		must(t, err)
		reversal, _ := step.Reversal(someCluster, after)
		for _, s := range []*Setting{step, reversal} {
			if all := fmt.Sprintf("%s %s %s", s.Diff, s.Edit.Before, record(s).Data); strings.Contains(all,
				"hunter2") || !strings.Contains(s.Diff, "huge_pages = on") {
				t.Errorf("for %q the step is %s", text, all)
			}
		}
	}
	if got := diff([]byte("huge_pages = try # password=hunter2\n"),
		[]byte("huge_pages = on # password=hunter2\n")); strings.Contains(got, "hunter2") {
		t.Errorf("the diff is %s", got)
	}
}

func TestASettingIsTakenBackAroundOtherEdits(t *testing.T) {
	const original = "#huge_pages = try\nport = 1\n"
	h := hostWith(t, map[string]string{"/conf": original})
	step, after, err := NewSetting(someCluster, "/conf", []byte(original), "huge_pages", "on", "")
	must(t, err, step.Run(t.Context(), h), step.Run(t.Context(), h))
	if got := h.Root.Text("/conf"); got != "huge_pages = on\nport = 1" {
		t.Fatalf("the file is %q", got)
	}
	stale, _ := step.Reversal(someCluster, after)
	edited := append([]byte("work_mem = 1GB\n"), after...)
	must(t, h.Root.Replace("/conf", edited))
	if err := stale.Run(t.Context(), h); !errors.Is(err, plan.ErrDrift) {
		t.Errorf("a step planned before their edit gives %v", err)
	}
	reversal, _ := step.Reversal(someCluster, edited)
	must(t, reversal.Run(t.Context(), h))
	if got := h.Root.Text("/conf") + "\n"; got != "work_mem = 1GB\n"+original {
		t.Errorf("the file is %q", got)
	}
}

func TestAPoolIsNeverShrunkUnderItsHolder(t *testing.T) {
	const dir = "/sys/kernel/mm/hugepages/hugepages-2048kB/"
	for name, c := range map[string]struct {
		before, after size.Pages
		count, err    string
	}{
		"grow":                        {100, 150, "150", ""},
		"shrink to what is held":      {100, 60, "60", ""},
		"already done":                {0, 100, "100", ""},
		"resized by another":          {80, 150, "100", plan.ErrDrift.Error()},
		"shrink under reserved pages": {100, 59, "100", "60 are in use"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := hostWith(t, map[string]string{dir + "nr_hugepages": "100", dir + "free_hugepages": "90",
				dir + "resv_hugepages": "50", dir + "surplus_hugepages": "0"})
			err := (&Pool{Size: 2 << 20, Before: c.before, After: c.after}).Run(t.Context(), h)
			if got := h.Root.Text(dir + "nr_hugepages"); got != c.count || (err == nil) != (c.err == "") ||
				!strings.Contains(fmt.Sprint(err), c.err) {
				t.Errorf("the pool has %s, %v; want %s, %q", got, err, c.count, c.err)
			}
		})
	}
}

func record(step Step) plan.Record {
	return plan.Record{Kind: step.Describe().Kind, Status: plan.Done, Data: stored.Marshal(step)}
}

func everyKind() []Step {
	setting, _, _ := NewSetting(someCluster, "/conf", []byte("huge_pages = try # \xff\n"), "huge_pages", "on", "on")
	return []Step{
		&Pool{Size: 2 << 20, After: 5, Nodes: map[kernel.Node]size.Pages{1: 5}},
		&File{Path: "/a", After: content("")}, &File{Path: "/a", Before: content("\xff\n"), Unit: true},
		setting, &BootArgs{}, &File{Path: "/caf\xe9", After: content("")},
		&Service{Verb: Stop, Instance: someCluster}, &Service{Verb: Start, Instance: someCluster},
		&Service{Verb: Restart, Instance: someCluster, Prove: 2 << 20},
	}
}

func TestEveryKindOfStepComesBackFromTheJournal(t *testing.T) {
	for _, step := range everyKind() {
		past, err := Decode([]plan.Record{record(step)})
		if err != nil || !reflect.DeepEqual(past, []Past{{step, true}}) {
			t.Errorf("%s came back as %+v, %v", record(step).Data, past, err)
		}
	}
	for want, r := range map[string]plan.Record{"upgrade pghuge": {Kind: "novel"},
		"damaged": {Kind: kindPool, Data: []byte(`{"after": "x"}`)}} {
		if _, err := Decode([]plan.Record{r}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// FuzzUndo decodes a record, and reverts a file step after someone else's edit.
func FuzzUndo(f *testing.F) {
	for _, step := range everyKind() {
		f.Add(record(step).Kind, []byte(record(step).Data), "a\nn = 1", "a\n#n = 1", "b\n#n = 1\nc")
	}
	f.Fuzz(func(t *testing.T, kind string, data []byte, before, after, today string) {
		if past, err := Decode([]plan.Record{{Kind: kind, Data: data}}); err == nil {
			shown := past[0].Describe()
			again, err := Decode([]plan.Record{{Kind: kind, Data: record(past[0].Step).Data}})
			if err != nil || again[0].Describe() != shown {
				t.Errorf("%+v does not survive the journal: %v", shown, err)
			}
		}

		step := File{Before: content(before), After: content(after)}
		step.Describe()
		if got := step.Revert(step.After); !got.Same(step.Before) {
			t.Errorf("an untouched file reverts to %q", got)
		}
		// Every line that is not ours stays, in its order.
		ours := strings.Split(after, "\n")
		rest := slices.Collect(strings.Lines(string(step.Revert(content(today)))))
		for line := range strings.Lines(string(content(today))) {
			if slices.ContainsFunc(ours, func(our string) bool {
				return strings.TrimSpace(our) == strings.TrimSpace(line)
			}) {
				continue
			}
			i := slices.Index(rest, line)
			if i < 0 {
				t.Fatalf("their line %q is lost", line)
			}
			rest = rest[i+1:]
		}
	})
}
