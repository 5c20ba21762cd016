package review

import (
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/state"
)

// Exceeds says what a decision would do beyond what was approved for a window. It may do less.
func Exceeds(approved state.Scheduled, d policies.Decision) error {
	for _, c := range d.Clusters {
		if err := Activates(approved, c.Cluster); err != nil && d.Stops(c.DataDir) {
			return err
		}
	}
	for i, step := range plan.Fingerprints(d.Steps) {
		service, isService := d.Steps[i].(*actions.Service)
		at := slices.IndexFunc(approved.Steps, step.SameTarget)
		switch {
		case isService && service.Verb == actions.Start: // a server that is down is always started
		case at < 0 || isService && approved.Steps[at].Effect != step.Effect:
			return fmt.Errorf("it would now also %s", step.Summary)
		case isService && approved.Steps[at].Intent != step.Intent:
			return fmt.Errorf("the programs or options behind %q have changed", step.Summary)
		}
	}
	return nil
}

// Activates names the settings that were edited after the approval, and that a restart would put into effect.
func Activates(approved state.Scheduled, c *cluster.Cluster) error {
	then, known := approved.Settings[c.DataDir]
	if !known {
		return nil
	}
	changed := differing(then, policies.ClusterPlan{Cluster: c}.Digests())
	ours := func(name string) bool { return name == "huge_pages" || name == "huge_page_size" }
	return activated(c, slices.DeleteFunc(changed, ours))
}
