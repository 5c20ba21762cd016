package host

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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

func TestEveryCommandOfTheGuideIsRunByATest(t *testing.T) {
	run := captures(t, "_test.go", `"(?:rollout|restarting|runbook)\.md", "(.+?)"`)
	for _, page := range []string{"rollout.md", "restarting.md", "runbook.md"} {
		for _, section := range strings.Split(rig.Read(t, rig.Repo()+"/docs/"+page), "\n## ")[1:] {
			if heading, _, _ := strings.Cut(section, "\n"); strings.Contains(section, "```sh") && !run[heading] {
				t.Errorf("no test runs the commands under %q in %s", heading, page)
			}
		}
	}
	wantWithin(t, captures(t, ".rules.yml", `alert: (\w+)`), run, "the runbook has no tested section for %s")
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(rig.Repo() + "/docs/*.md")
	link, notInAnchor := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range append(pages, rig.Repo()+"/README.md", rig.Repo()+"/CHANGELOG.md") {
		for _, m := range link.FindAllStringSubmatch(rig.Read(t, page), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(m[1], filepath.Base(page)))
			_, err := os.Stat(target)
			if err != nil || m[2] != "" && !slices.ContainsFunc(strings.Split(rig.Read(t, target), "\n"), func(line string) bool {
				words := strings.TrimSpace(notInAnchor.ReplaceAllString(strings.ToLower(line), ""))
				return strings.HasPrefix(line, "#") && strings.ReplaceAll(words, " ", "-") == m[2]
			}) {
				t.Errorf("%s links to %s#%s, which is not there", filepath.Base(page), m[1], m[2])
			}
		}
	}
}
