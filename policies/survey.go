package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/postgres"
)

// survey reports what discovery left out.
func (d *decider) survey() {
	for _, dir := range slices.Sorted(maps.Keys(d.Missing)) {
		d.note(Warning, clusterMissing, nil, "Correct or remove its [[cluster]] entry in the policy.", "no cluster in %s: %v", dir, d.Missing[dir])
	}
	for _, s := range d.Strangers {
		switch s.Why {
		case postgres.OtherOwner:
			d.note(Info, otherOwner, nil, "To manage it, name it with --pgdata or add its user to discovery.owners.",
				"%s is left alone: its owner is not one of discovery.owners", s.What)
		case postgres.Contained:
			d.note(Info, inContainer, nil, "To keep pages for it, set pool.other_users.", "%s runs in a container and is left alone", s.What)
		case postgres.Unusable:
			d.note(Warning, clusterUnusable, nil, "Repair or remove it.", "%s is left alone: %v", s.What, s.Err)
		}
	}
	if len(d.Clusters) == 0 {
		d.note(Warning, noCluster, nil, "Name its data directory with --pgdata.", "no PostgreSQL cluster was found")
	}
}
