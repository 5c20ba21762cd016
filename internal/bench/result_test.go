package bench

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/size"
)

// fixture is a file as the first release saved it. Every later release must read it.
func fixture(t testing.TB) ([]byte, Result) {
	data, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return data, r
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if part == "" && err != nil || part != "" && (err == nil || !strings.Contains(err.Error(), part)) {
		t.Errorf("the error is %v, want %q", err, part)
	}
}

func TestTheFirstFormatStillLoads(t *testing.T) {
	_, r := fixture(t)
	if want := (Settings{simpleUpdate, 128 * size.MB, 7, 22, 1, 3, 2 << 20}); r.Settings != want {
		t.Errorf("the settings are %+v", r.Settings)
	}
	gain := r.Gain()
	near(t, "TPS", gain.TPS.Percent, 30.8, 0.05)
	near(t, "latency", gain.Latency.Percent, -23.0, 0.05)
	near(t, "minor faults", gain.MinorFaults.Percent, -68.6, 0.05)
	near(t, "page tables", gain.PageTables.Percent, -50.2, 0.05)
}

func TestDecodeRefuses(t *testing.T) {
	for part, spoil := range map[string]func(*Result){
		"upgrade pghuge":         func(r *Result) { r.Format = format + 1 },
		"no format number":       func(r *Result) { r.Format = 0 },
		"incomplete":             func(r *Result) { r.Settings.Clients = 0 },
		"--clients: -1":          func(r *Result) { r.Settings.Clients = -1 },
		"does not have 3 rounds": func(r *Result) { r.Rounds = r.Rounds[1:] },
		"--rounds: 1":            func(r *Result) { r.Settings.Rounds, r.Rounds = 1, r.Rounds[:2] },
		"round 2":                func(r *Result) { r.Rounds[1].TPS = 0 },
	} {
		_, r := fixture(t)
		spoil(&r)
		data, _ := r.Encode()
		_, err := Decode(data)
		wantError(t, err, part)
	}
	_, err := Decode([]byte("tps = 1"))
	wantError(t, err, "not what `pghuge bench --save` writes")
}

func FuzzDecode(f *testing.F) {
	data, _ := fixture(f)
	f.Add(data)
	f.Add([]byte(`{"format": 1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Decode(data)
		if err != nil {
			return
		}
		// JSON has no way to write a NaN or an infinity.
		comparison := r.Compare(r, 0)
		if _, err := json.Marshal([]any{r.Gain(), comparison}); err != nil || len(comparison.Regressed) > 0 {
			t.Fatalf("against itself: %+v, %v", comparison, err)
		}
		encoded, _ := r.Encode()
		if again, err := Decode(encoded); err != nil || !reflect.DeepEqual(again.Rounds, r.Rounds) {
			t.Fatalf("it does not survive saving: %v", err)
		}
	})
}

func TestComparableRuns(t *testing.T) {
	for _, c := range []struct {
		refusal string
		change  func(*Result)
	}{
		{"", func(r *Result) { r.Machine.Kernel, r.Machine.RAM = "8.0", r.Machine.RAM-100*size.MB }},
		{"", func(r *Result) { r.Settings.Rounds, r.Postgres.Full = 9, "15.99" }},
		{"--workload", func(r *Result) { r.Settings.Workload = selectOnly }},
		{"--shared-buffers was 128MB and is 1GB", func(r *Result) { r.Settings.SharedBuffers = size.GB }},
		{"--scale", func(r *Result) { r.Settings.Scale++ }},
		{"--clients was 22 and is 23", func(r *Result) { r.Settings.Clients++ }},
		{"--seconds", func(r *Result) { r.Settings.Seconds++ }},
		{"--page-size", func(r *Result) { r.Settings.PageSize = 1 << 30 }},
		{"major version", func(r *Result) { r.Postgres.Major++ }},
		{"architecture", func(r *Result) { r.Machine.Arch = "s390x" }},
		{"CPU model", func(r *Result) { r.Machine.CPU = "another" }},
		{"number of CPUs", func(r *Result) { r.Machine.CPUs++ }},
		{"RAM", func(r *Result) { r.Machine.RAM *= 2 }},
	} {
		_, baseline := fixture(t)
		now := baseline
		c.change(&now)
		err := now.comparableTo(baseline)
		if wantError(t, err, c.refusal); err != nil && !errors.Is(err, ErrNotComparable) {
			t.Errorf("%v is not marked", err)
		}
	}
}

func TestTheGate(t *testing.T) {
	// Each side has three rounds that scatter by 10 TPS, which makes the noise 2.3% of 1000.
	run := func(small, huge float64) (r Result) {
		for _, offset := range []float64{-10, 0, 10} {
			r.Rounds = append(r.Rounds, Round{Small, 4096, small + offset, 1, 1, 1},
				Round{Huge, 2 << 20, huge + offset, 1, 1, 1})
		}
		return r
	}
	for _, c := range []struct {
		name                   string
		small, huge, tolerance float64
		want                   []Side
	}{
		{"the same", 1000, 1000, 0, nil},
		{"faster", 1500, 1500, 0, nil},
		{"slower within the noise", 980, 980, 0, nil},
		{"halved on small pages", 510, 1000, 0, []Side{Small}},
		{"slower on both", 960, 960, 0, []Side{Small, Huge}},
		{"tolerated on one", 960, 940, 5, []Side{Huge}},
	} {
		if got := run(c.small, c.huge).Compare(run(1000, 1000), c.tolerance).Regressed; !slices.Equal(got, c.want) {
			t.Errorf("%s: regressed on %v, want %v", c.name, got, c.want)
		}
	}
}
