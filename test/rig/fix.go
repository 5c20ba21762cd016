package rig

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Fix is a blocker whose printed way out a test follows.
type Fix struct {
	Finding
	t testing.TB
}

// Fix finds the first blocker with this id.
func (r Report) Fix(id string) Fix {
	r.t.Helper()
	return r.fixOf("blocker", id)
}

// Warning is Fix for a warning of check's.
func (r Report) Warning(id string) Fix {
	r.t.Helper()
	return r.fixOf("warning", id)
}

func (r Report) fixOf(severity, id string) Fix {
	r.t.Helper()
	i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.ID == id && f.Severity == severity })
	if i < 0 || r.Code == 0 {
		r.fail("want to be stopped by the %s %s", severity, id)
	}
	r.t.Logf("%s: %s\nFix: %s", id, r.Findings[i].Message, r.Findings[i].Fix)
	return Fix{r.Findings[i], r.t}
}

// Says asserts that the fix has these words, in which each * stands for some text. It returns those texts.
func (f Fix) Says(words string) []string {
	f.t.Helper()
	return f.match(f.Fix, words)
}

// Names is Says for the message, and for one *.
func (f Fix) Names(words string) string {
	f.t.Helper()
	return f.match(f.Message, words)[0]
}

func (f Fix) match(text, words string) []string {
	f.t.Helper()
	// A * at the start takes one word, and any other as little as it can.
	pattern := strings.ReplaceAll(regexp.QuoteMeta(words), `\*`, `(.+?)`)
	if rest, leads := strings.CutPrefix(pattern, `(.+?)`); leads {
		pattern = `(\S+)` + rest
	}
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		f.t.Fatalf("%q does not say %q", text, words)
	}
	return match[1:]
}

// Commands lists what the fix has in backticks, but for a rescue that it offers first. There must be something.
func (f Fix) Commands() []string {
	f.t.Helper()
	f.Says("`*`")
	if _, cure, offersRescue := strings.Cut(f.Fix, "on small pages. Or: "); offersRescue {
		return inBackticks(f.t, cure)
	}
	return inBackticks(f.t, f.Fix)
}

// simpleCommand has no shell syntax outside quotes, so that a sudo in front covers all of it.
var simpleCommand = regexp.MustCompile(`^([^'"\\&|;<>$()]|'[^']*'|\\')+$`)

func inBackticks(t testing.TB, text string) (commands []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(text, -1) {
		if !simpleCommand.MatchString(match[1]) {
			t.Fatalf("a sudo in front would not cover all of %q", match[1])
		}
		commands = append(commands, match[1])
	}
	return commands
}

// WantNotCritical asserts that a check has found the host well, or has only warned.
func (r Report) WantNotCritical() {
	r.t.Helper()
	if r.Code > 1 {
		r.fail("want a check that exits 0 or 1")
	}
}
