package policies

import (
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres"
)

// gone reports whether there is evidence that a managed cluster which was not found has been removed.
// A vacated directory is enough only for an operator's run: a standby that is being cloned again looks the same.
func (f Facts) gone(m Managed, r Request) bool {
	absence := f.Absent[m.DataDir]
	return slices.Contains(r.Forget, m.DataDir) || absence.Dropped ||
		absence.Vacated && !absence.Expected && !r.Unattended
}

// unseen lists the managed clusters that were not found and are not gone. They keep their pages.
func (f Facts) unseen(r Request) []Managed {
	return slices.DeleteFunc(slices.Clone(f.State.Clusters), func(m Managed) bool {
		return f.cluster(m.DataDir) != nil || f.gone(m, r)
	})
}

func reportUnseen(unseen []Managed, severity Severity, command, consequence string) (findings finding.List) {
	for _, m := range unseen {
		findings.Add(severity, finding.ClusterUnseen, "",
			"Mount or unlock its volume. If it is gone for good, run `pghuge "+command+" --forget "+
				postgres.ShellWord(m.DataDir)+"`.",
			"the cluster in %s cannot be seen, so %s", m.DataDir, consequence)
	}
	return findings
}

func keptForUnseen(unseen []Managed) finding.List {
	return reportUnseen(unseen, Warning, "apply", "its pages are kept")
}

// unseenInUndo lists those that stay managed. Our setting cannot be taken out of a cluster that cannot be seen, so its
// pages cannot go either. A cluster that is gone does not come back with an older state.
func unseenInUndo(f Facts, request Request, r Reversal, back *State) (stay []Managed, findings finding.List) {
	unseen := f.unseen(request)
	if r.Failed && len(r.Keep) > 0 {
		return unseen, nil
	} else if r.Failed {
		return nil, nil // the pools return to their counts
	}
	back.Clusters = slices.DeleteFunc(back.Clusters, func(m Managed) bool {
		return f.cluster(m.DataDir) == nil && !slices.ContainsFunc(unseen, func(u Managed) bool { return u.DataDir == m.DataDir })
	})
	for _, m := range unseen {
		if _, stays := back.Managed(m.DataDir); stays && !actions.Touch(r.Steps, m.DataDir) {
			stay = append(stay, m)
		} else {
			findings = append(findings, reportUnseen([]Managed{m}, Blocker, "rollback", "its setting cannot be put back")...)
		}
	}
	return stay, append(findings, keptForUnseen(stay)...)
}
