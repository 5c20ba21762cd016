package finding

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/pghuge/pghuge/docs"
)

// manualDir is where the packages put the manual.
const manualDir = "/usr/share/doc/pghuge/"

// Explanation is one row of docs/findings.md. An id that is both a finding and an error has two.
type Explanation struct {
	ID ID `json:"id"`
	// Kind is a finding's severities, or an error's exit codes.
	Kind  string `json:"kind"`
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
	// See lists the pages of the manual that say more.
	See []string `json:"see"`
}

// Explanations lists every finding and error, in the manual's order.
func Explanations() (all []Explanation) {
	row := regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\| (.+?) \\| (.+?) \\| (.+?) \\|$")
	link := regexp.MustCompile(`\[([^\]]+)\]\(([^)]+)\)`)
	for _, cells := range row.FindAllStringSubmatch(docs.Findings, -1) {
		e := Explanation{
			ID: ID(cells[1]), Kind: cells[2], See: []string{},
			Cause: link.ReplaceAllString(cells[3], "$1"), Fix: link.ReplaceAllString(cells[4], "$1"),
		}
		if e.Kind[0] <= '9' {
			e.Kind = "error, exit " + e.Kind
		}
		for _, target := range link.FindAllStringSubmatch(cells[0], -1) {
			e.See = append(e.See, manualDir+target[2])
		}
		all = append(all, e)
	}
	return all
}

// Explain takes an id as it may have been copied or typed, such as "[Memory_Share]".
func Explain(typed string) ([]Explanation, error) {
	id := strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.Trim(typed, " \t\r\n[]`'\",.")))
	all := Explanations()
	distance := func(e Explanation) int { return levenshtein.ComputeDistance(string(e.ID), id[:min(len(id), 100)]) }
	nearest := slices.MinFunc(all, func(a, b Explanation) int { return distance(a) - distance(b) })
	if distance(nearest) > 0 {
		return nil, fmt.Errorf("no finding or error is called %q: the nearest is %s, and `pghuge explain` lists them all",
			typed, nearest.ID)
	}
	return slices.DeleteFunc(all, func(e Explanation) bool { return e.ID != nearest.ID }), nil
}
