package postgres

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pghuge/pghuge/internal/pgconf"
)

// StartCommand is what root would type to start a stopped cluster. It is "" where its launcher does that by itself.
func StartCommand(c *Cluster) string {
	switch {
	case !c.Abilities().StopAndStart:
		return ""
	case c.Launcher == BySystemd:
		return "systemctl restart " + ShellWord(c.Unit)
	case c.Debian != "":
		version, name, _ := strings.Cut(c.Debian, "/")
		return fmt.Sprintf("pg_ctlcluster %s %s start", ShellWord(version), ShellWord(name))
	}
	// Only a restart keeps the options of the last start, and it fails for a cluster that has never run.
	if len(c.Options) > 0 {
		return c.pgCtl("restart")
	}
	return c.pgCtl("start")
}

// pgCtl has -l, or the new server would write to the operator's terminal.
func (c *Cluster) pgCtl(verb string) string {
	return fmt.Sprintf("runuser -u %s -- %s %s -D %s -l %s", ShellWord(c.Owner.Name), ShellWord(c.program("pg_ctl")),
		verb, ShellWord(cmp.Or(c.Home, c.DataDir)), ShellWord(cmp.Or(c.LogFile, "/dev/null")))
}

// EditCommand is what root would type to give the line of a setting a plain value. It is "" if that would not last.
func EditCommand(c *Cluster, s pgconf.Setting, value string) string {
	if s.Line == 0 || c.Abilities().WritesSettings && filepath.Base(s.File) != "postgresql.auto.conf" {
		return ""
	}
	edit := fmt.Sprintf("sed -i --follow-symlinks '%ds/.*/%s = %s/' %s", s.Line, s.Name, value, ShellWord(s.File))
	if c.ReadOnly[s.File] != nil {
		return edit
	}
	return "runuser -u " + ShellWord(c.Owner.Name) + " -- " + edit
}

var plainWord = regexp.MustCompile(`^[\w/.@:=+-]+$`)

// ShellWord quotes a word of a command that is printed for pasting, where it needs that.
func ShellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return quoted(word)
}

func quoted(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
