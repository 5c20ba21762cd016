package formats

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bench"
	"github.com/pghuge/pghuge/internal/fleet"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/test/rig"
)

// Two formats have types that only their own packages can name. Saved plans are opened in agent/released_plans_test.go,
// and a benchmark's record of its pages in internal/bench/released_test.go.

const stateDir = "/var/lib/pghuge"

// openJournal opens a copy of a stored host's state directory, and returns its files by name too.
func openJournal(t *testing.T, host string) (*history.History, map[string][]byte) {
	t.Helper()
	root := safefile.Root{Dir: t.TempDir()}
	rig.Must(t, os.Chmod(root.Dir, 0o700))
	rig.Must(t, os.MkdirAll(root.Path(stateDir), 0o700))
	files := map[string][]byte{}
	for path, content := range Files(t, host) {
		if filepath.Dir(path) == stateDir {
			files[filepath.Base(path)] = content
			rig.Must(t, os.WriteFile(root.Path(path), content, 0o600))
		}
	}
	past, err := history.Open(root, stateDir, false)
	rig.Must(t, err)
	return past, files
}

// stepsOf decodes a run's steps, and then those of its undo.
func stepsOf(t *testing.T, run *history.Run) (records []plan.Record, steps []actions.Step) {
	t.Helper()
	records = append(append(records, run.Steps...), run.Undo...)
	decoded, err := actions.Decode(records)
	rig.Must(t, err)
	for _, step := range decoded {
		steps = append(steps, step.Step)
	}
	return records, steps
}

func TestEveryFileOfTheStateDirectoryOpensWhole(t *testing.T) {
	for _, host := range Hosts(t) {
		t.Run(host, func(t *testing.T) {
			past, files := openJournal(t, host)
			again := map[string]any{
				"state.json": map[string]any{"format": 1, "state": past.State},
				"debts.json": map[string]any{"format": 1, "debts": past.Outages},
			}
			for _, run := range past.Runs {
				again[fmt.Sprintf("run-%06d.json", run.ID)] = run
			}
			refusals, err := past.Refusals()
			rig.Must(t, err)
			for _, run := range refusals {
				again[fmt.Sprintf("refused-%06d.json", run.ID)] = run
			}
			rig.Equal(t, "the host having a journal", len(files) > 0, true)
			for name, golden := range files {
				WantWhole(t, name, golden, stored.Marshal(again[name]))
			}
		})
	}
}

// A run keeps its steps as raw JSON, so the test above does not decode them.
func TestEveryStepOpensWhole(t *testing.T) {
	for _, host := range Hosts(t) {
		past, _ := openJournal(t, host)
		for _, run := range past.Runs {
			records, steps := stepsOf(t, run)
			for i, record := range records {
				WantWhole(t, host+": "+record.Summary, record.Data, stored.Marshal(steps[i]))
			}
		}
	}
}

// Saved plans and scheduled restarts hold these digests. They are taken of a step's JSON and of Go syntax, so a field
// that moves or a type that is renamed can change them, and every approval from before the upgrade would go stale.
func TestEveryStepKeepsItsFingerprint(t *testing.T) {
	type fingerprint struct {
		Kind   string `json:"kind"`
		Target string `json:"target"`
		Digest string `json:"digest"`
		Intent string `json:"intent,omitempty"`
	}
	today := map[string]fingerprint{}
	for _, host := range Hosts(t) {
		past, _ := openJournal(t, host)
		for _, run := range past.Runs {
			_, steps := stepsOf(t, run)
			for i, f := range plan.Fingerprints(steps) {
				today[fmt.Sprintf("%s, run %d, step %d", host, run.ID, i+1)] = fingerprint{f.Kind, f.Target, f.Digest, f.Intent}
			}
		}
	}
	WantWhole(t, "the fingerprints", Read(t, "fingerprints.json"), stored.Marshal(today))
}

func TestSavedFactsOpenWhole(t *testing.T) {
	for name, golden := range map[string][]byte{
		"a real host":      Read(t, "facts-real.json"),
		"a simulated host": Read(t, "facts-simulated.json"),
		"every field":      Files(t, "every-field")["/facts.json"],
	} {
		facts, err := observe.Decode(golden)
		rig.Must(t, err)
		WantWhole(t, "the facts of "+name, golden, observe.Encode(facts))
	}
}

func TestASavedBenchmarkOpensWhole(t *testing.T) {
	golden := Read(t, "bench.json")
	result, err := bench.Decode(golden)
	rig.Must(t, err)
	again, err := result.Encode()
	rig.Must(t, err)
	WantWhole(t, "the benchmark", golden, again)
}

func TestEveryKeyOfThePolicyKeepsItsMeaning(t *testing.T) {
	policy, err := config.Parse(Read(t, "policy.toml"))
	rig.Must(t, err)
	WantWhole(t, "the policy", Read(t, "policy.json"), stored.Marshal(policy))
}

func TestStatusFilesMakeTheSameReport(t *testing.T) {
	now := time.Date(2000, 1, 3, 0, 0, 0, 0, time.UTC)
	table, err := fleet.Read(t.Context(), []string{"-"}, strings.NewReader(string(Read(t, "status.json"))), now)
	rig.Must(t, err)
	again, err := json.Marshal(table)
	rig.Must(t, err)
	WantWhole(t, "the report", Read(t, "report.json"), again)
}

// The plans that 2807f47 saved cover a restart's settings by a digest of this JSON, so the order of its keys counts.
func TestASettingKeepsTheOrderOfItsKeys(t *testing.T) {
	setting := pgconf.Setting{Name: "port", Value: "5432", File: "/srv/a/postgresql.conf", Line: 2}
	rig.Equal(t, "the JSON", string(stored.Marshal(setting)),
		`{"Name":"port","Value":"5432","File":"/srv/a/postgresql.conf","Line":2}`)
}
