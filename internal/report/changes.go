package report

import (
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// changesOf is nil where the server was not compared with its next start.
func changesOf(changes cluster.Changes) []plan.Change {
	if !changes.Compared {
		return nil
	}
	list := []plan.Change{}
	for _, change := range changes.All() {
		list = append(list, plan.NewChange(validText(change.Name), validText(change.What), change.Harm))
	}
	return list
}

// changeRows has a line for each thing that the next start activates.
func changeRows(changes cluster.Changes) (rows []row) {
	for _, change := range changes.All() {
		text := "a restart activates " + change.What
		if change.Harm != "" {
			text += ": " + change.Harm
		}
		rows = append(rows, row{"", text})
	}
	return rows
}

// uncomparedRows is for a status. A plan has these among what the gate has not checked.
func uncomparedRows(changes cluster.Changes) (rows []row) {
	for _, what := range slices.Concat(changes.Settings.Unchecked, changes.Auth.Unchecked, changes.Programs.Unchecked) {
		rows = append(rows, row{"", "not checked: " + what})
	}
	return rows
}

// restartNeed says whether a server needs a restart now, which is nil if that is not known, and why it did when planned.
func restartNeed(planned, now policies.ClusterPlan) (needed *bool, reasons []policies.Cause) {
	reasons = []policies.Cause{}
	for _, cause := range planned.Causes {
		reasons = append(reasons, policies.Cause{Kind: cause.Kind, What: validText(cause.What)})
	}
	switch {
	case now.Server == nil:
	case now.RestartPending:
		needed = new(true)
	case now.Server.ID() != planned.Server.ID():
		needed = new(now.LastResort)
	case planned.NeedIsKnown():
		needed = new(len(reasons) > 0)
	}
	return needed, reasons
}
