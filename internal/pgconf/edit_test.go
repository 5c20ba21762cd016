package pgconf

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// mustSet returns the edit as it comes back from the journal.
func mustSet(t failer, content, name, value string) (string, Edit) {
	t.Helper()
	edited, e, err := Set([]byte(content), name, value)
	if err != nil {
		t.Fatalf("Set(%q): %v", content, err)
	}
	var stored Edit
	data, err := json.Marshal(e)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil {
		t.Fatalf("storing %+v: %v", e, err)
	}
	return string(edited), stored
}

// checkRevert also checks that a second Revert changes nothing more.
func checkRevert(t failer, content string, e Edit, want string, wantOK bool) {
	t.Helper()
	got, ok := Revert([]byte(content), e)
	if string(got) != want || ok != wantOK {
		t.Fatalf("Revert(%q) = %q, %t; want %q, %t", content, got, ok, want, wantOK)
	}
	if again, _ := Revert(got, e); string(again) != want {
		t.Fatalf("a second Revert turned %q into %q", want, again)
	}
}

// checkOneChange checks that name now has value and that all else reads as before.
func checkOneChange(t failer, before, after, name, value string) {
	t.Helper()
	read := func(content string) (others []line, last string) {
		for l := range lines(content) {
			a, err := parseLine(l.text)
			if err != nil {
				t.Fatalf("line %d of %q: %v", l.number, content, err)
			}
			if a.name() == lowerASCII(name) {
				last = a.value()
			} else if a.name() != "" {
				others = append(others, line{text: strings.TrimRight(l.text, "\r"), number: l.number})
			}
		}
		return others, last
	}
	want, _ := read(before)
	if got, last := read(after); last != value || !slices.Equal(got, want) {
		t.Fatalf("setting %s to %q turned %q into %q", name, value, before, after)
	}
}

func TestSet(t *testing.T) {
	for name, tc := range map[string]struct{ before, after string }{
		"only the value": {" \tHuge_Pages  'try'\t# caf\xe9\r\n", " \tHuge_Pages  on\t# caf\xe9\r\n"},
		"the last line": {"huge_pages=on\nhuge_pages=off\n#huge_pages = try\n",
			"huge_pages=on\nhuge_pages=on\n#huge_pages = try\n"},
		"no separator": {"huge_pages'try'", "huge_pages'on'"},
		"already set":  {"huge_pages = 'on'\n", "huge_pages = 'on'\n"},
		"the stock line": {"#huge_pages = try\t\t# on, off, or try\n\t\t# (restart)\n",
			"huge_pages = on\t\t# on, off, or try\n\t\t# (restart)\n"},
		"the first comment": {" #huge_pages = on\n#huge_pages = off\n", " huge_pages = on\n#huge_pages = off\n"},
		"prose": {"#huge_pages = on is best\n#huge_pages rocks\n#  huge_pages = x\n",
			"#huge_pages = on is best\n#huge_pages rocks\n#  huge_pages = x\nhuge_pages = on\n"},
		"a longer name":       {"#huge_pages_status = x\n", "#huge_pages_status = x\nhuge_pages = on\n"},
		"empty":               {"", "huge_pages = on\n"},
		"no final newline":    {"a=1", "a=1\nhuge_pages = on\n"},
		"CRLF":                {"a=1\r\n", "a=1\r\nhuge_pages = on\r\n"},
		"CRLF, unterminated":  {"a=1\r\n#", "a=1\r\n#\r\nhuge_pages = on\r\n"},
		"a last stray return": {"a=1\r", "a=1\r\nhuge_pages = on\n"},
	} {
		t.Run(name, func(t *testing.T) {
			got, e := mustSet(t, tc.before, "huge_pages", "on")
			if got != tc.after {
				t.Fatalf("got %q, want %q", got, tc.after)
			}
			checkRevert(t, got, e, tc.before, true)
		})
	}
}

func TestSetQuotesOnlyWhenNeeded(t *testing.T) {
	for value, want := range map[string]string{
		"1GB": "1GB", "-1": "-1", "a.b.c": "a.b.c", "1.5GB": "'1.5GB'", "a.b": "'a.b'", "": "''", "/a": "'/a'",
		"a#b": "'a#b'", "a ": "'a '", "'a'": "'''a'''", "a\\\nb=1": `'a\\\nb=1'`,
	} {
		if got, _ := mustSet(t, "", "x", value); got != "x = "+want+"\n" {
			t.Errorf("%q: got %q, want the literal %s", value, got, want)
		}
	}
}

func TestSetRefuses(t *testing.T) {
	for _, tc := range []struct{ content, name, value, want string }{
		{"", "a b", "1", "not the name"},
		{"", "Include", "x", "not the name"},
		{"", "a", "\x00", "zero byte"},
		{"a=1\nsecret\n", "a", "2", "line 2"},
	} {
		_, _, err := Set([]byte(tc.content), tc.name, tc.value)
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v", tc, err)
		}
	}
}

func TestRevertAfterOtherEdits(t *testing.T) {
	const changed, activated, appended = "huge_pages = try # old\n", "#huge_pages = try # old\n", "a=1"
	for name, tc := range map[string]struct{ original, now, want string }{
		"moved": {changed, "b=2\nhuge_pages = on # old\nc=3\n", "b=2\nhuge_pages = try # old\nc=3\n"},
		"rewritten": {"huge_pages = 'try'\n", "b = '2'\nhuge_pages = 'on'\n",
			"b = '2'\nhuge_pages = 'try'\n"},
		"rewritten, appended":    {appended, "a = '1'\nhuge_pages = 'on'\nb = '2'\n", "a = '1'\nb = '2'\n"},
		"rewritten, never ours":  {"huge_pages = on\n", "huge_pages = 'on'\n", "huge_pages = 'on'\n"},
		"separator removed":      {changed, "huge_pages'on'\n", "huge_pages'try'\n"},
		"new comment":            {changed, "huge_pages = on # new\n", "huge_pages = try # new\n"},
		"new comment, activated": {activated, "huge_pages = on # new\n", "#huge_pages = try # new\n"},
		"new comment, appended":  {appended, "a=1\nhuge_pages = on # new\n", "a=1\n# new\n"},
		"their last line stays":  {appended, "a=1\nb=2\nhuge_pages = on\n", "a=1\nb=2\n"},
		"converted to CRLF":      {activated, "huge_pages = on # old\r\n", "#huge_pages = try # old\r\n"},
		"overridden":             {appended, "a=1\nhuge_pages = on\nhuge_pages = off\n", "a=1\nhuge_pages = off\n"},
		"their syntax error":     {changed, "oops\nhuge_pages = on # old\n", "oops\n" + changed},
	} {
		t.Run(name, func(t *testing.T) {
			_, e := mustSet(t, tc.original, "huge_pages", "on")
			checkRevert(t, tc.now, e, tc.want, true)
		})
	}
}

func TestRevertLeavesWhatIsNotOurs(t *testing.T) {
	for _, original := range []string{"huge_pages = try\n", "#huge_pages = try\n", ""} {
		_, e := mustSet(t, original, "huge_pages", "on")
		for _, now := range []string{"", "#huge_pages = on\n", "huge_pages = off\n",
			"huge_pages = on\nhuge_pages = on\n"} {
			checkRevert(t, now, e, now, false)
		}
	}
}

func TestRevertStoredEdits(t *testing.T) {
	for stored, want := range map[string]string{
		`{"name":"a","value":"1","line":2,"before":"YT0y","after":"YT0x"}`:     "#\na=2\n",
		`{"name":"a","value":"1","line":2,"before":"I2E9Mg==","after":"YT0x"}`: "#\n#a=2\n",
		`{"name":"a","value":"1","line":2,"after":"YT0x","added_ending":"\n"}`: "#",
		// Damaged records change nothing.
		`{}`:                               "#\na=1\n",
		`{"after":"YT0x","twins":-1}`:      "#\na=1\n",
		`{"before":"Yj0y","after":"YT0x"}`: "#\na=1\n",
	} {
		var e Edit
		if err := json.Unmarshal([]byte(stored), &e); err != nil {
			t.Fatal(err)
		}
		checkRevert(t, "#\na=1\n", e, want, want != "#\na=1\n")
	}
}
