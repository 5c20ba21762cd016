package rig

import (
	"regexp"
	"strings"
	"testing"
)

// ManualCommands lists the shell commands under a heading of one of the manual's pages.
func ManualCommands(t testing.TB, page, heading string) (commands []string) {
	t.Helper()
	_, section, _ := strings.Cut(Read(t, Repo()+"/docs/"+page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(section, -1) {
		commands = append(commands, strings.Split(block[1], "\n")...)
	}
	if commands == nil {
		t.Fatalf("%s has no commands under %q", page, heading)
	}
	return commands
}
