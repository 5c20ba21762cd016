package policies

import (
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/policies/gate"
)

// asShown declines a restart that would activate a harmful change other than the one in its plan. The operator's word
// was for what the plan showed, and the wait for the gate can be long.
func asShown(then, now *cluster.Cluster) gate.Verdict {
	if then == nil || !then.Changes.Compared {
		return gate.Pass()
	}
	shown := ClusterPlan{Cluster: then}.Digests()
	current := ClusterPlan{Cluster: now}.Digests()
	sameRules := !slices.ContainsFunc(slices.Collect(maps.Keys(now.Activity.AuthFiles)),
		func(path string) bool { return shown[path] != current[path] })
	for _, change := range now.Changes.All() {
		listed := slices.ContainsFunc(then.Changes.All(), func(other cluster.Change) bool { return other.Name == change.Name })
		same := shown[strings.ToLower(change.Name)] == current[strings.ToLower(change.Name)]
		if slices.Contains(now.Changes.Auth.Found, change) {
			same = sameRules
		}
		appeared := !listed && !change.Unknown
		if change.Harm != "" && (appeared || !same) {
			return gate.Declined(change.Name+" has changed since the plan was shown", "Run this again, to see what it would activate now.")
		}
	}
	return gate.Pass()
}
