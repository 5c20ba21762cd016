package pgpool

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/shell"
)

// daemon takes the path of the process's pgpool.conf, or "".
func (s Search) daemon(p process, config string) cluster.PgpoolDaemon {
	unit := kernel.ReadCgroups(p.entry()).Service()
	// A Pgpool that cron or a login started is in a service that is not its own.
	isOwnUnit := unit != "" && (strings.Contains(unit, ProcessName) || s.MainPID(unit) == p.pid)
	if isOwnUnit && printable(unit) {
		return cluster.PgpoolDaemon{Stop: asCommand("systemctl", "stop", unit), Start: asCommand("systemctl", "start", unit)}
	}
	start := s.startCommand(p, config)
	if start == nil {
		return cluster.PgpoolDaemon{
			Stop: fmt.Sprintf("stop Pgpool's process %d by the means that started it", p.pid), Start: "start that Pgpool again",
		}
	}
	d := cluster.PgpoolDaemon{Stop: asCommand(slices.Concat(start, []string{"-m", "fast", "stop"})...), Start: asCommand(start...)}
	if p.options.foreground {
		d.Stop += " (it runs in the foreground: if a supervisor runs it, stop and start it there instead)"
	}
	return d
}

// startCommand starts the Pgpool again as its own user, or is nil where no command is sure to do that safely.
// It leaves out -D, which would attach the backends that are known to be down.
func (s Search) startCommand(p process, config string) []string {
	user := s.UserName(p.user.UID)
	contained := p.hasOwn("mnt") || p.hasOwn("pid") || p.hasOwn("net")
	known := config != "" && user != "" && p.program != ""
	if contained || !known {
		return nil
	}
	files := maps.Clone(p.options.files)
	files['f'] = config
	if key := p.env.Get("PGPOOLKEYFILE"); key != "" && files['k'] == "" {
		files['k'] = key
	}
	paths := []string{p.program}
	words := []string{"runuser", "-u", user, "--", p.program}
	for _, letter := range fileLetters {
		if files[letter] == "" {
			continue
		}
		path, err := p.absolute(files[letter])
		if err != nil {
			return nil
		}
		paths = append(paths, path)
		words = append(words, "-"+string(letter), path)
	}
	untrusted := func(path string) bool { return s.Root.Trusted(path) != nil }
	if p.user.UID == 0 && slices.ContainsFunc(paths, untrusted) || !printable(strings.Join(words, " ")) {
		return nil
	}
	return words
}

// printable refuses text that could end a printed command early, and pass its rest off as another.
func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r == '`' || !unicode.IsPrint(r) })
}

func asCommand(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shell.Word(word)
	}
	return "`" + strings.Join(quoted, " ") + "`"
}
