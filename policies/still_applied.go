package policies

import (
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/policies/state"
)

// LeavesApplied reports whether the decision is a rollback after which pghuge still manages a cluster.
func (d Decision) LeavesApplied() bool {
	return slices.ContainsFunc(d.Findings, func(f finding.Finding) bool { return f.ID == finding.StillApplied })
}

// stillApplied tells what a rollback to that state leaves in effect.
func stillApplied(f Facts, g goal, back state.State) (findings finding.List) {
	var names []string
	for _, m := range back.Clusters {
		names = append(names, f.NameOf(m.DataDir))
	}
	if names == nil {
		return nil
	}
	const all = "`pghuge rollback --all`, with no cluster named, takes everything back."
	findings.Note(finding.StillApplied, "", all, "an earlier apply stays in effect for %s", strings.Join(names, " and "))
	for _, c := range g.clusters {
		_, wasManaged := f.State.Managed(c.DataDir)
		keepsPages := c.onHugePages() && !c.Leaves && c.Mode == pgconf.Try
		if wasManaged && !c.Recorded && keepsPages {
			findings.Note(finding.StillApplied, c.Name, all, "it gets huge_pages = try back, and stays on its huge pages: "+
				"without pages of its own, its next start would take those of %s", names[0])
		}
	}
	return findings
}
