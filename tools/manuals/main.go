// Command manuals writes pghuge's man pages and shell completions under a share directory.
// It has a module of its own, to keep what renders them out of the product's dependencies.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra/doc"

	"github.com/pghuge/pghuge/agent"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: manuals SHARE-DIR VERSION")
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func write(share, version string) error {
	root := agent.Commands()
	root.DisableAutoGenTag = true
	header := &doc.GenManHeader{Section: "8", Source: "pghuge " + version, Manual: "System Administration"}

	in := func(dir string, generate func(dir string) error) error {
		dir = filepath.Join(share, dir)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		return generate(dir)
	}
	return errors.Join(
		in("man/man8", func(dir string) error { return doc.GenManTree(root, header, dir) }),
		in("man/man5", func(dir string) error { return writePolicyPage(dir+"/pghuge.toml.5", header) }),
		in("bash-completion/completions", func(dir string) error {
			return root.GenBashCompletionFileV2(dir+"/pghuge", true)
		}),
		in("zsh/site-functions", func(dir string) error { return root.GenZshCompletionFile(dir + "/_pghuge") }),
		in("fish/vendor_completions.d", func(dir string) error {
			return root.GenFishCompletionFile(dir+"/pghuge.fish", true)
		}),
	)
}

// writePolicyPage makes a man page of the manual's page on the policy. It runs in the directory of this module.
func writePolicyPage(path string, header *doc.GenManHeader) error {
	page, err := os.ReadFile("../docs/policy.md")
	if err != nil {
		return err
	}
	_, text, _ := strings.Cut(string(page), "\n")
	text = regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`).ReplaceAllString(text, "$1")
	// A table of three columns does not fit a terminal.
	text = regexp.MustCompile(`(?m)^\|( Key |-).*\n`).ReplaceAllString(text, "")
	text = regexp.MustCompile(`(?m)^\| (.+?) \| (.+?) \| (.+) \|$`).ReplaceAllString(text, "\n$1 (default: $2)\n: $3\n")
	text = fmt.Sprintf("%% PGHUGE.TOML 5 %q %q %q\n\n# NAME\npghuge.toml - the policy file of pghuge\n\n# DESCRIPTION\n%s"+
		"\n# SEE ALSO\n**pghuge(8)**, and the manual in /usr/share/doc/pghuge\n", "", header.Source, "File Formats", text)
	return os.WriteFile(path, md2man.Render([]byte(text)), 0o644)
}
