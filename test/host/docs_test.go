package host

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// captures collects the first group of every match in the project's files whose names end in suffix.
func captures(t *testing.T, suffix, pattern string) map[string]bool {
	found, re := map[string]bool{}, regexp.MustCompile(pattern)
	rig.Must(t, filepath.WalkDir(rig.Repo(), func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, suffix) {
			for _, match := range re.FindAllStringSubmatch(rig.Read(t, path), -1) {
				found[match[1]] = true
			}
		}
		return err
	}))
	if len(found) == 0 {
		t.Fatalf("nothing in *%s matches %s", suffix, pattern)
	}
	return found
}

func wantWithin(t *testing.T, these, those map[string]bool, complaint string) {
	for name := range these {
		if !those[name] {
			t.Errorf(complaint, name)
		}
	}
}

func TestEveryFindingAndErrorIDIsExplained(t *testing.T) {
	declared := captures(t, ".go", `\b(?:error)?ID += "([a-z-]+)"`)
	explained := captures(t, "docs/findings.md", "(?m)^\\| `([a-z-]+)` \\|.*\\|.*\\|.*\\|$")
	wantWithin(t, declared, explained, "docs/findings.md has no row for %s")
	wantWithin(t, explained, declared, "docs/findings.md explains %s, which nothing reports")
}

func TestEveryTestThatTheDocsNameExists(t *testing.T) {
	wantWithin(t, captures(t, ".md", "`(Test\\w+)`"), captures(t, "_test.go", `func (Test\w+)`),
		"the docs name %s, which is no test")
}
