package agent

import (
	"io"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/internal/report"
)

func newLogger(stderr io.Writer, backlog *report.Backlog, level hclog.Level) hclog.Logger {
	if level == hclog.NoLevel {
		level = hclog.Warn
		if isJournal(stderr) {
			level = hclog.Info
		}
	}
	options := &hclog.LoggerOptions{Name: "pghuge", Level: level, Output: backlog.Writer(stderr)}
	if isJournal(stderr) {
		options = &hclog.LoggerOptions{Level: level, Output: journalWriter{stderr, backlog}, DisableTime: true}
	}
	return hclog.New(options)
}

func isJournal(stderr io.Writer) bool {
	toJournal, _ := journal.StderrIsJournalStream()
	return toJournal && stderr == os.Stderr
}

// journalWriter gives each line its priority, and our name even inside PostgreSQL's unit.
// Our own units keep nothing below a notice.
type journalWriter struct {
	io.Writer
	backlog *report.Backlog
}

func (w journalWriter) LevelWrite(level hclog.Level, line []byte) (int, error) {
	priority := map[hclog.Level]journal.Priority{
		hclog.Error: journal.PriErr, hclog.Warn: journal.PriWarning, hclog.Info: journal.PriNotice,
		hclog.Debug: journal.PriDebug, hclog.Trace: journal.PriDebug,
	}[level]
	text := string(line)
	w.backlog.Add(func() {
		if journal.Send(strings.TrimSpace(text), priority, map[string]string{"SYSLOG_IDENTIFIER": "pghuge"}) != nil {
			_, _ = io.WriteString(w.Writer, text)
		}
	})
	return len(line), nil
}

// sendToJournal gives up on a journald that hangs: a server's start may be waiting for us.
func sendToJournal(e report.Entry) error {
	sent := make(chan error, 1)
	go func() { sent <- journal.Send(e.Message, e.Priority, e.Fields) }()
	select {
	case err := <-sent:
		return err
	case <-time.After(time.Second):
		return os.ErrDeadlineExceeded
	}
}
