package policies

import (
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/shell"
	"github.com/pghuge/pghuge/policies/state"
)

// gone reports whether there is evidence that a managed cluster which was not found has been removed.
// A vacated directory is enough only for an operator's run: a standby that is being cloned again looks the same.
func (f Facts) gone(m state.Managed, r Request) bool {
	absence := f.Absent[m.DataDir]
	vacatedForGood := absence.Vacated && !absence.Expected && !r.Scope.KeepChoices
	return slices.Contains(r.Forget, m.DataDir) || absence.Dropped ||
		vacatedForGood
}

// unseen lists the managed clusters that were not found and are not gone. They keep their pages.
func (f Facts) unseen(r Request) []state.Managed {
	return slices.DeleteFunc(slices.Clone(f.State.Clusters), func(m state.Managed) bool {
		return f.Cluster(m.DataDir) != nil || f.gone(m, r)
	})
}

func reportUnseen(unseen []state.Managed, severity finding.Severity, command, consequence string) (findings finding.List) {
	for _, m := range unseen {
		findings.Add(severity, finding.ClusterUnseen, "",
			"Mount or unlock its volume. If it is gone for good, run `pghuge "+command+" --forget "+
				shell.Word(m.DataDir)+"`.",
			"the cluster in %s cannot be seen, so %s", m.DataDir, consequence)
	}
	return findings
}

func keptForUnseen(unseen []state.Managed) finding.List {
	return reportUnseen(unseen, finding.Warning, "apply", "its pages are kept")
}
