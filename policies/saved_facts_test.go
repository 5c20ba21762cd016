package policies_test

import (
	"os"
	"slices"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
)

// The file is from `pghuge plan --save-facts` on a simulated host: 17/a is in a base backup, and its standby
// postgresql-b has a pending shared_buffers.
func TestTheGateOnSavedFacts(t *testing.T) {
	saved, err := os.ReadFile("testdata/primary-and-standby.json")
	if err != nil {
		t.Fatal(err)
	}
	const primary, standby = "17/a", "postgresql-b"
	for _, test := range []struct {
		name             string
		clusters         []string
		restarted, warns []string
	}{
		{"both", nil, []string{standby, primary}, []string{primary, standby}},
		{"the primary alone", []string{primary}, []string{primary}, []string{primary}},
		{"the standby alone", []string{standby}, []string{standby}, []string{standby}},
	} {
		t.Run(test.name, func(t *testing.T) {
			facts, err := observe.Decode(saved)
			if err != nil {
				t.Fatal(err)
			}
			options := config.Options{Policy: config.Default(), Flags: config.Flags{Clusters: test.clusters}}
			d := policies.Decide(facts, policies.Request{Options: options})
			var restarted, warns []string
			for _, step := range d.Steps {
				if service, ok := step.(*actions.Service); ok {
					restarted = append(restarted, service.Instance.Name)
				}
			}
			for _, f := range d.Findings {
				if f.ID == finding.BackupRunning || f.ID == finding.PendingSettings {
					warns = append(warns, f.Cluster)
				}
			}
			if slices.Sort(warns); d.Blocked() || !slices.Equal(restarted, test.restarted) || !slices.Equal(warns, test.warns) {
				t.Errorf("it restarts %q with the findings %v, want %q and warnings of %q",
					restarted, d.Findings, test.restarted, test.warns)
			}
		})
	}
}
