package report

import (
	"fmt"
	"io"
	"strings"
)

// controlEscapes spells DEL and the C1 controls, which JSON allows bare and a terminal may obey.
var controlEscapes = func() *strings.Replacer {
	var pairs []string
	for r := rune(0x7f); r <= 0x9f; r++ {
		pairs = append(pairs, string(r), fmt.Sprintf(`\u%04x`, r))
	}
	return strings.NewReplacer(pairs...)
}()

// controlEscaper takes whole JSON values, as an encoder writes them.
type controlEscaper struct{ w io.Writer }

func (e controlEscaper) Write(value []byte) (int, error) {
	_, err := controlEscapes.WriteString(e.w, string(value))
	return len(value), err
}
