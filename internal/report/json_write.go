package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// writeObject prints what encoding/json would, but as it goes: that would hold a fleet's table several times over.
func writeObject(w io.Writer, d document) {
	_ = json.MarshalWrite(controlEscaper{w}, d, jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false),
		jsontext.WithIndent("  "))
	say(w, "\n")
}

// controlEscapes spells DEL and the C1 controls, which JSON allows bare and a terminal may obey.
var controlEscapes = func() *strings.Replacer {
	var pairs []string
	for r := rune(0x7f); r <= 0x9f; r++ {
		pairs = append(pairs, string(r), fmt.Sprintf(`\u%04x`, r))
	}
	return strings.NewReplacer(pairs...)
}()

// controlEscaper takes whole JSON tokens, as an encoder writes them.
type controlEscaper struct{ w io.Writer }

func (e controlEscaper) Write(value []byte) (int, error) {
	_, err := controlEscapes.WriteString(e.w, string(value))
	return len(value), err
}
