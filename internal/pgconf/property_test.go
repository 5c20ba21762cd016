package pgconf

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed. Pass -rapid.seed=0 for a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func oneOf(t *rapid.T, label string, choices ...string) string {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// linesSetting generates valid lines, with their endings, that use the names.
func linesSetting(names ...string) *rapid.Generator[[]string] {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
		text := oneOf(t, "start", "", "", " \t", "#", "# ") + oneOf(t, "name", names...) +
			oneOf(t, "separator", " = ", "=", "\t") +
			oneOf(t, "literal", "on", "'on'", "try", "1GB", "''", `'a''#\\'`)
		return oneOf(t, "text", text, text, "") + oneOf(t, "tail", "", " ", "#c", "\t# caf\xe9") +
			oneOf(t, "ending", "\n", "\r\n")
	}), 0, 8)
}

var allLines = linesSetting("huge_pages", "HUGE_Pages", "huge_page_size", "x.huge_pages")

func drawEdit(t *rapid.T) (content, value string) {
	content = strings.Join(allLines.Draw(t, "lines"), "")
	return strings.TrimSuffix(content, oneOf(t, "cut", "", "\n", "\r\n")),
		oneOf(t, "value", "on", "try", "", "a.b", "it's #1\\\n", "\xff ")
}

func TestSetChangesOneSetting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		content, value := drawEdit(t)
		edited, _ := mustSet(t, content, "huge_pages", value)
		checkOneChange(t, content, edited, "huge_pages", value)
		if again, _ := mustSet(t, edited, "huge_pages", value); again != edited {
			t.Fatalf("a second Set turned %q into %q", edited, again)
		}
	})
}

func TestRevertRestoresTheBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		content, value := drawEdit(t)
		first, mode := mustSet(t, content, "huge_pages", value)
		second, size := mustSet(t, first, "huge_page_size", "1GB")
		checkRevert(t, second, size, first, true)
		checkRevert(t, first, mode, content, true)
	})
}

func TestRevertKeepsOtherEdits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		original := allLines.Draw(t, "lines")
		edited, e := mustSet(t, strings.Join(original, ""), "huge_pages", "on")

		// The same lines go into the same places of the file with and without our edit.
		var now, want strings.Builder
		for i, text := range append(slices.Collect(strings.Lines(edited)), "") {
			theirs := strings.Join(linesSetting("work_mem", "huge_page_size").Draw(t, "theirs"), "")
			now.WriteString(theirs + text)
			want.WriteString(theirs)
			if i < len(original) {
				want.WriteString(original[i])
			}
		}
		checkRevert(t, now.String(), e, want.String(), true)
	})
}
