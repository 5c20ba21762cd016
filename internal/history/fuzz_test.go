package history

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzParseReason(f *testing.F) {
	for _, seed := range []string{"CHG-7", " \r\n", "a\nb\xff", "postgres://a:b@c", strings.Repeat("é", longestReason+1)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		reason, err := ParseReason(text)
		if (err == nil) == (reason == "") || !utf8.ValidString(reason) || strings.ContainsAny(reason, "\r\n") {
			t.Fatalf("%q gives %q and %v", text, reason, err)
		}
	})
}

func FuzzParseID(f *testing.F) {
	for _, seed := range []string{"3", " #12\r", "000004", "0", "-1", "99999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := ParseID(text); err == nil && (id < 1 || !strings.Contains(text, fmt.Sprint(id))) {
			t.Fatalf("%q gives %d", text, id)
		}
	})
}
