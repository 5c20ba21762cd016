// Command manuals writes pghuge's man pages and shell completions under a share directory.
// It has a module of its own, to keep what renders them out of the product's dependencies.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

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
		in("bash-completion/completions", func(dir string) error {
			return root.GenBashCompletionFileV2(dir+"/pghuge", true)
		}),
		in("zsh/site-functions", func(dir string) error { return root.GenZshCompletionFile(dir + "/_pghuge") }),
		in("fish/vendor_completions.d", func(dir string) error {
			return root.GenFishCompletionFile(dir+"/pghuge.fish", true)
		}),
	)
}
