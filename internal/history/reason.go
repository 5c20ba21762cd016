package history

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pghuge/pghuge/internal/redact"
)

const longestReason = 1000

// ParseReason makes one line of an operator's remark, and hides what looks like a password.
func ParseReason(text string) (string, error) {
	line := strings.Join(strings.Fields(strings.ToValidUTF8(text, "?")), " ")
	switch length := utf8.RuneCountInString(line); {
	case length == 0:
		return "", errors.New("--reason is empty: give a ticket or a remark, or leave the flag out")
	case length > longestReason:
		return "", fmt.Errorf("--reason has %d characters, and may have %d: name a ticket that has the rest", length,
			longestReason)
	}
	return redact.Line(line), nil
}
