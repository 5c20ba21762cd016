package history

import (
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// Pending is what a restart of the server would activate, for the record. It is nil where that was not looked at.
func Pending(f policies.Facts, dataDir string) *plan.Activated {
	for _, c := range f.Clusters {
		if impact := c.Impact; c.DataDir == dataDir && impact.Running != nil {
			pending := &plan.Activated{Files: append([]string{}, impact.Unlisted...)}
			if impact.NoLogin == nil {
				pending.Settings = impact.Activates()
			}
			return pending
		}
	}
	return nil
}
