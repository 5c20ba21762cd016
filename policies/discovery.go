package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/policies/config"
)

// leftOut reports what was looked for and not found, and what was found and is left alone.
func leftOut(f Facts, policy config.Policy) (findings finding.List) {
	const correct = "Correct or remove its [[cluster]] entry in the policy."
	for _, dir := range slices.Sorted(maps.Keys(f.Missing)) {
		findings.Warn(finding.ClusterMissing, "", correct, "no cluster in %s: %v", dir, f.Missing[dir])
	}
	for _, entry := range policy.Unmatched(f.Found) {
		if entry.DataDir == "" {
			findings.Warn(finding.ClusterMissing, "", correct,
				"the policy names %q, and no cluster is called that", entry.Name)
		}
	}
	for _, s := range f.Ignored {
		switch s.Why {
		case cluster.OtherOwner:
			findings.Note(finding.OtherOwner, "",
				"To manage it, name it with --pgdata or add its user to discovery.owners.",
				"%s is left alone: its owner is not one of discovery.owners", s.What)
		case cluster.Unusable:
			findings.Warn(finding.ClusterUnusable, "", "Repair or remove it.", "%s is left alone: %v", s.What, s.Err)
		}
	}
	for _, c := range f.Containers {
		findings.Note(finding.InContainer, c.Name, "To keep pages for it while it is stopped, set pool.other_users.",
			"its server is never changed or restarted, and keeps the pages that it holds")
	}
	if len(f.Clusters)+len(f.Containers) == 0 {
		findings.Warn(finding.NoCluster, "", "Name its data directory with --pgdata.", "no PostgreSQL cluster was found")
	}
	findings = append(findings, f.Followed...)
	if f.StateRebuilt {
		findings.Warn(finding.StateRebuilt, "", "Run `pghuge apply` with your usual flags, which stores it again.",
			"state.json is missing from the state directory, so the state was rebuilt from the records of the runs")
	}
	return findings
}
