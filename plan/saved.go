package plan

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/stored"
)

// Saved is a plan for later. It holds the request R and a fingerprint of each
// step, not the steps: they are planned again and must come out the same. So the
// file holds no secret, and editing it cannot make anything else run.
type Saved[R any] struct {
	Format  int           `json:"format"`
	Request R             `json:"request"`
	Steps   []Fingerprint `json:"steps"`
}

// Fingerprint identifies a step.
type Fingerprint struct {
	// Summary is for people. No comparison reads it, so a later release may reword it.
	Summary string `json:"summary"`
	// Digest is of all the step's data. Intent is a digest of the step's intent, and counts in place of Digest.
	Digest string `json:"digest"`
	Intent string `json:"intent,omitempty"`
	Kind   string `json:"kind,omitempty"`
	Target string `json:"target,omitempty"`
	Effect Effect `json:"effect,omitzero"`
	// Diff is for showing a saved plan.
	Diff string `json:"diff,omitempty"`
}

// SameTarget reports whether two steps are of one kind, and act on the same thing.
func (f Fingerprint) SameTarget(other Fingerprint) bool {
	return f.Kind == other.Kind && f.Target == other.Target
}

// Same reports whether an approval of one step covers the other.
func (f Fingerprint) Same(other Fingerprint) bool {
	if !f.SameTarget(other) || f.Effect != other.Effect {
		return false
	}
	if f.Intent != "" {
		return f.Intent == other.Intent
	}
	return f.Digest == other.Digest
}

// Digest is a short, collision-proof stand-in for data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Fingerprints identifies a list of steps.
func Fingerprints(steps []Step) []Fingerprint {
	prints := []Fingerprint{}
	for i, record := range records(steps) {
		d := steps[i].Describe()
		f := Fingerprint{
			Summary: d.Summary, Digest: Digest(record.Data), Kind: d.Kind, Target: d.Target, Effect: d.Effect, Diff: d.Diff,
		}
		if d.Intent != "" {
			f.Intent = Digest([]byte(d.Intent))
		}
		prints = append(prints, f)
	}
	return prints
}

// Stale names the first difference between the steps that were shown and those needed now.
func Stale(shown, now []Fingerprint) error {
	for i := range max(len(shown), len(now)) {
		switch {
		case i >= len(now):
			return fmt.Errorf("%q is no longer needed", shown[i].Summary)
		case i >= len(shown):
			return fmt.Errorf("it now also takes %q", now[i].Summary)
		case shown[i].Same(now[i]):
		case shown[i].Summary != now[i].Summary: // this only picks the wording
			return fmt.Errorf("step %d was %q and would now be %q", i+1, shown[i].Summary, now[i].Summary)
		default:
			return fmt.Errorf("the files or settings behind %q have changed", shown[i].Summary)
		}
	}
	return nil
}

// Save writes the plan for its owner alone.
func (s Saved[R]) Save(root safefile.Root, path string) error {
	s.Format = format
	return root.Put(path, stored.File(s), 0o600)
}

// Load reads a saved plan.
func Load[R any](root safefile.Root, path string) (Saved[R], error) {
	var s Saved[R]
	data, err := root.ReadFile(path)
	if err != nil {
		return s, fmt.Errorf("cannot read the saved plan: %w", err)
	}
	// Windows tools add a byte order mark, and Windows PowerShell's ">" writes UTF-16.
	err = decode(path, bytes.TrimPrefix(data, []byte("\ufeff")), &s)
	if err != nil && bytes.Contains(data, []byte("f\x00o\x00r\x00m\x00a\x00t")) {
		err = errors.New(path + " is in UTF-16: convert it to UTF-8")
	}
	noSteps := err == nil && s.Steps == nil
	noDigests := len(s.Steps) > 0 && s.Steps[0].Digest == ""
	if noSteps || noDigests {
		err = errors.New(path + " is not a saved plan")
	}
	if err != nil {
		return s, fmt.Errorf("%w; `pghuge plan --out FILE` makes a new one", err)
	}
	return s, nil
}
