package redact

import "testing"

func TestLineKeepsWhatAnOperatorNeeds(t *testing.T) {
	for _, text := range []string{
		`invalid value for parameter "shared_buffers": "4gb"`,
		`password authentication failed for user "app"`,
		`could not load private key file "server.key": bad decrypt`,
		`could not restore file "00000002.history" from archive: command not found`,
		`+huge_pages = on # see https://example.org/wiki`,
	} {
		if got := Line(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}
