package agent

import (
	"io"
	"os"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/hashicorp/go-hclog"
)

func newLogger(stderr io.Writer, level hclog.Level) hclog.Logger {
	if level == hclog.NoLevel {
		if level = hclog.Warn; isJournal(stderr) {
			level = hclog.Info
		}
	}
	options := &hclog.LoggerOptions{Name: "pghuge", Level: level, Output: stderr}
	if isJournal(stderr) {
		options.Output, options.DisableTime, options.Name = journalWriter{stderr}, true, ""
	}
	return hclog.New(options)
}

func isJournal(stderr io.Writer) bool {
	toJournal, _ := journal.StderrIsJournalStream()
	return toJournal && stderr == os.Stderr
}

// journalWriter gives each line its priority, and our name even inside PostgreSQL's unit.
// Our own units keep nothing below a notice.
type journalWriter struct{ io.Writer }

func (w journalWriter) LevelWrite(level hclog.Level, line []byte) (int, error) {
	priority := map[hclog.Level]journal.Priority{
		hclog.Error: journal.PriErr, hclog.Warn: journal.PriWarning, hclog.Info: journal.PriNotice,
		hclog.Debug: journal.PriDebug, hclog.Trace: journal.PriDebug,
	}[level]
	if journal.Send(strings.TrimSpace(string(line)), priority, map[string]string{"SYSLOG_IDENTIFIER": "pghuge"}) != nil {
		return w.Write(line)
	}
	return len(line), nil
}
