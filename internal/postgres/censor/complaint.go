package censor

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
)

var (
	severity = regexp.MustCompile(`\b(LOG|WARNING|ERROR|FATAL|PANIC|DETAIL|CONTEXT|HINT|DEBUG|STATEMENT|QUERY): +`)
	// The server logs the causes of a fatal error as mere LOG lines before it.
	cause = regexp.MustCompile(`\b(invalid|unrecognized|syntax error|could not|cannot|outside the valid range|requires|end-of-line|missing|not in name=value)\b`)
)

// Complaint picks out of a server's log the lines that say why it gave up.
func (c Censor) Complaint(log string) string {
	var picked []string
	kept := false
	for line := range strings.Lines(log) {
		at := severity.FindStringSubmatchIndex(line)
		if at == nil {
			continue
		}
		level := line[at[2]:at[3]]
		text := strings.TrimSpace(line[at[1]:])
		switch level {
		case "FATAL", "PANIC":
			// Clients that knock during a restart are turned away as FATAL too.
			kept = !strings.HasPrefix(text, "the database system is") && !strings.HasPrefix(text, "terminating")
		case "DETAIL", "CONTEXT":
		default:
			kept = level == "LOG" && cause.MatchString(text)
		}
		if entry := level + ": " + c.hide(text); kept && !slices.Contains(picked, entry) {
			picked = append(picked, entry)
		}
	}
	return strings.Join(picked[max(0, len(picked)-4):], "; ")
}

// FatalError is the log lines with which a server gave up.
type FatalError string

func (e FatalError) Error() string { return string(e) }

// WithComplaint prefers the server's own words to an exit status.
func (c Censor) WithComplaint(err error, log string) error {
	if errors.Is(err, command.ErrTimeout) {
		return err
	}
	if text := c.Complaint(log); strings.Contains(text, "FATAL: ") {
		return FatalError(text)
	} else if text != "" {
		return errors.New(text)
	}
	if strings.Contains(log, "DEBUG:") {
		return err
	}
	return c.Explain(command.Result{Stderr: log}, err)
}

// Explain adds a failed program's last lines to its error.
func (c Censor) Explain(result command.Result, err error) error {
	return errors.New(c.hide(result.Explain(err).Error()))
}
