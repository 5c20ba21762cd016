package bootloader

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Target names the loader.
func (c Change) Target() string { return string(c.Loader) }

// Summary says in one line what is written and what is run.
func (c Change) Summary() string {
	var steps []string
	for _, e := range c.Edits {
		switch {
		case e.Variable != "":
			steps = append(steps, fmt.Sprintf("set %s in %s with %s", e.Variable, e.Path, editEnv))
		case e.Command != nil:
			steps = append(steps, fmt.Sprintf("edit %s with %s", e.Path, e.Command[0]))
		case e.Before == nil:
			steps = append(steps, "create "+e.Path)
		case e.After == nil:
			steps = append(steps, "remove "+e.Path)
		default:
			steps = append(steps, "edit "+e.Path)
		}
	}
	if c.RemoveDropInDir {
		steps = append(steps, "remove "+dropInDir)
	}
	for _, args := range c.Regenerate {
		steps = append(steps, "run "+shown(args[:min(len(args), 3)]))
	}
	return strings.Join(steps, ", ")
}

func shown(args []string) string { return strings.Join(args, " ") }

// Diff shows the huge page arguments that come and go, with the file's name on
// each hunk. All else is elided, since a command line can hold a password.
func (c Change) Diff() string {
	var diff strings.Builder
	for _, e := range c.Edits {
		hunks(&diff, e.Path, string(e.Before), string(e.After))
	}
	hunks(&diff, "the default boot entry", c.EntryBefore, c.EntryAfter)
	return diff.String()
}

// hunks compares line by line, as no edit adds a line to a file or takes one away.
func hunks(diff *strings.Builder, name, before, after string) {
	old := slices.Collect(strings.Lines(before))
	updated := slices.Collect(strings.Lines(after))
	for i := range max(len(old), len(updated)) {
		var was, is string
		if i < len(old) {
			was = redact(old[i])
		}
		if i < len(updated) {
			is = redact(updated[i])
		}
		switch {
		case was == is || !strings.Contains(was+is, "="):
		case i >= len(old):
			fmt.Fprintf(diff, "@@ -%d,0 +%d @@ %s\n+%s\n", len(old), i+1, name, is)
		case i >= len(updated):
			fmt.Fprintf(diff, "@@ -%d +%d,0 @@ %s\n-%s\n", i+1, len(updated), name, was)
		default:
			fmt.Fprintf(diff, "@@ -%d +%[1]d @@ %s\n-%s\n+%s\n", i+1, name, was, is)
		}
	}
}

var hugeArgument = regexp.MustCompile(`^(?:\w+=["']|")?((?:default[-_])?hugepagesz?=[0-9][0-9:,]*(?i:[kmgt]i?b?)?)["']?$`)

// redact keeps the huge page arguments of a text, and puts "..." for the rest.
func redact(text string) string {
	var kept []string
	for field := range strings.FieldsSeq(text) {
		if m := hugeArgument.FindStringSubmatch(field); m != nil {
			kept = append(kept, m[1])
		} else if len(kept) == 0 || kept[len(kept)-1] != "..." {
			kept = append(kept, "...")
		}
	}
	return strings.Join(kept, " ")
}
