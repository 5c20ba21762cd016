package actions

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/pghuge/pghuge/internal/redact"
)

// diff shows the changed lines and none around them: a neighbour may hold a password.
func diff(before, after []byte) string {
	from := lines(before)
	to := lines(after)
	text, err := udiff.ToUnified("", "", from, udiff.Lines(from, to), 0)
	if err != nil || text == "" {
		return ""
	}
	var out strings.Builder
	// The first two lines would name the file, which the step's summary does.
	for _, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n")[2:] {
		out.WriteString(redact.Line(line) + "\n")
	}
	return out.String()
}

// lines evens out line endings, so that a last line which only gains one does not show as changed.
func lines(content []byte) string {
	if len(content) == 0 {
		return ""
	}
	return strings.TrimSuffix(strings.ReplaceAll(strings.ToValidUTF8(string(content), "?"), "\r\n", "\n"), "\n") + "\n"
}
