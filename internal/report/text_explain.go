package report

import (
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
)

// Explanations prints each in full.
func (p *Printer) Explanations(all []finding.Explanation) {
	for i, e := range all {
		if i > 0 {
			p.Line("")
		}
		p.styled(bold, "%s (%s)", string(e.ID), e.Kind)
		rows := []row{{"cause", e.Cause}, {"way out", e.Fix}}
		for _, page := range e.See {
			rows = append(rows, row{"see", page})
		}
		p.rows(rows)
	}
}

// IDs lists what can be explained.
func (p *Printer) IDs(all []finding.Explanation) {
	var ids []string
	for _, e := range all {
		ids = append(ids, string(e.ID))
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		p.Line("%s", id)
	}
}
