package policies_test

import (
	"testing"

	"github.com/pghuge/pghuge/policies"
)

// These types are aliases, which `make api` cannot follow. This compiles only while they are as the release had them.
func TestFindingsKeepTheirReleasedShape(t *testing.T) {
	id, name := policies.ID("sizing-failed"), "main"
	f := policies.Finding{ID: id, Severity: policies.Warning, Cluster: name, Message: name, Fix: name}
	var methods interface {
		Describes() bool
		Symptom() bool
		Unmeasured() bool
	} = f
	if !methods.Describes() || methods.Symptom() || !methods.Unmeasured() || f == (policies.Finding{}) {
		t.Errorf("%+v is not taken for a failed measurement", f)
	}
	for severity, want := range map[policies.Severity]string{
		policies.Info: "info", policies.Warning: "warning", policies.Blocker: "blocker",
	} {
		if string(severity) != want {
			t.Errorf("a severity is %q, want %q", severity, want)
		}
	}
}
