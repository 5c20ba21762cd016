package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres"
)

// leftOut reports what was looked for and not found, and what was found and is left alone.
func leftOut(f Facts, policy Policy) (findings finding.List) {
	const correct = "Correct or remove its [[cluster]] entry in the policy."
	for _, dir := range slices.Sorted(maps.Keys(f.Missing)) {
		findings.Warn(finding.ClusterMissing, "", correct, "no cluster in %s: %v", dir, f.Missing[dir])
	}
	for _, entry := range policy.unmatched(f.Found) {
		if entry.DataDir == "" {
			findings.Warn(finding.ClusterMissing, "", correct,
				"the policy names %q, and no cluster is called that", entry.Name)
		}
	}
	for _, s := range f.Strangers {
		switch s.Why {
		case postgres.OtherOwner:
			findings.Note(finding.OtherOwner, "",
				"To manage it, name it with --pgdata or add its user to discovery.owners.",
				"%s is left alone: its owner is not one of discovery.owners", s.What)
		case postgres.Contained:
			findings.Note(finding.InContainer, "", "To keep pages for it, set pool.other_users.",
				"%s runs in a container and is left alone", s.What)
		case postgres.Unusable:
			findings.Warn(finding.ClusterUnusable, "", "Repair or remove it.", "%s is left alone: %v", s.What, s.Err)
		}
	}
	if len(f.Clusters) == 0 {
		findings.Warn(finding.NoCluster, "", "Name its data directory with --pgdata.", "no PostgreSQL cluster was found")
	}
	findings = append(findings, f.Followed...)
	if f.StateRebuilt {
		findings.Warn(finding.StateRebuilt, "", "Run `pghuge apply` with your usual flags, which stores it again.",
			"state.json is missing from the state directory, so the state was rebuilt from the records of the runs")
	}
	return findings
}
