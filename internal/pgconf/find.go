package pgconf

import (
	"fmt"
	"strings"
)

// match is an assignment and its place in a file.
type match struct {
	line
	assignment
}

// replaceIn returns content with text in place of the matched line.
func (m match) replaceIn(content, text string) []byte {
	return []byte(content[:m.offset] + text + content[m.end():])
}

// findActive returns every line that sets name, and the first syntax error.
func findActive(content, name string) (found []match, firstErr error) {
	for l := range lines(content) {
		a, err := parseLine(l.text)
		if err != nil && firstErr == nil {
			firstErr = fmt.Errorf("line %d is not valid: %w", l.number, err)
		}
		if a.name() == name {
			found = append(found, match{l, a})
		}
	}
	return found, firstErr
}

// findCommented returns the first commented-out line for name, or the zero
// match. Later ones tend to be someone's notes rather than the stock line.
func findCommented(content, name string) match {
	for l := range lines(content) {
		if a, ok := parseCommented(l.text); ok && a.name() == name {
			return match{l, a}
		}
	}
	return match{}
}

// parseCommented reads "#name = value" as if the "#" were not there. A blank
// after the "#" or a missing "=" marks prose, such as "#huge_pages rocks".
func parseCommented(text string) (assignment, bool) {
	indent, rest := cutBlanks(text)
	rest, commented := strings.CutPrefix(rest, "#")
	if !commented {
		return assignment{}, false
	}
	a, err := parseLine(rest)
	if err != nil || a.indent != "" || !strings.Contains(a.separator, "=") {
		return assignment{}, false
	}
	a.indent = indent
	return a, true
}

func withValue(matches []match, value string) []match {
	var kept []match
	for _, m := range matches {
		if m.value() == value {
			kept = append(kept, m)
		}
	}
	return kept
}
