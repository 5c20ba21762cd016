package history

import (
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// Pending is what a restart of the server would activate, for the record. It is nil where that was not looked at.
func Pending(f policies.Facts, dataDir string) *plan.Activated {
	c := f.Cluster(dataDir)
	if c == nil || c.Activity.Running == nil {
		return nil
	}
	pending := &plan.Activated{Files: append([]string{}, c.Activity.Unlisted...), Changes: []plan.Change{}}
	if c.Activity.ListsSettings() {
		pending.Settings = []string{}
	}
	for _, change := range c.Changes.All() {
		pending.Changes = append(pending.Changes, plan.NewChange(change.Name, change.What, change.Harm))
		if pending.Settings != nil {
			pending.Settings = append(pending.Settings, change.What)
		}
	}
	return pending
}

// loaded has the digests of the settings that are in effect. A later look tells a run's own edit from other people's by them.
func loaded(f policies.Facts) (digests []string) {
	for _, c := range f.Clusters {
		if c.Activity.Digest != "" {
			digests = append(digests, c.Activity.Digest)
		}
	}
	return digests
}

// Loaded has those digests of all runs.
func (h *History) Loaded() (digests []string) {
	for _, run := range h.Runs {
		digests = append(digests, run.Loaded...)
	}
	return digests
}
