package postgres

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

	secrets = []struct {
		pattern *regexp.Regexp
		keep    string
	}{
		// This comes first: the others cut a line short, and could take the "@" that it looks for.
		{regexp.MustCompile(`(://[^/:@\s]*:).*@`), "$1[hidden]@"},
		{regexp.MustCompile(`(?i)((?:passw(?:or)?d|secret|passphrase|token)\w*\s*=).*`), "$1[hidden]"},
		{regexp.MustCompile(`(?i)(password\s+)(?:e?'|\$).*`), "$1[hidden]"},
		// These quote a piece of the faulty line, which may be a piece of a password.
		{regexp.MustCompile(`(near token|not in name=value format:|invalid authentication method|unrecognized authentication option name:|` +
			`invalid connection (?:type|option|string syntax:)|invalid integer value|RADIUS secret list) .*`),
			"$1 [hidden]"},
		{regexp.MustCompile(`(parameter "[^"]*(?:conninfo|command|pass|secret|key|token)[^"]*")(?::| changed to).*`),
			"$1"},
		// A shell command can hold one in any form.
		{regexp.MustCompile(`(command was:) .*`), "$1 [hidden]"},
		{regexp.MustCompile(`(command) ".*"`), "$1 [hidden]"},
	}
)

// Redact hides whatever could be a password in one line of text.
func Redact(line string) string {
	for _, secret := range secrets {
		line = secret.pattern.ReplaceAllString(line, secret.keep)
	}
	return line
}

// complaint picks out of a server's log the lines that say why it gave up.
func complaint(log string) string {
	var picked []string
	kept := false
	for line := range strings.Lines(log) {
		at := severity.FindStringSubmatchIndex(line)
		if at == nil {
			continue
		}
		level, text := line[at[2]:at[3]], strings.TrimSpace(line[at[1]:])
		switch level {
		case "FATAL", "PANIC":
			// Clients that knock during a restart are turned away as FATAL too.
			kept = !strings.HasPrefix(text, "the database system is") && !strings.HasPrefix(text, "terminating")
		case "DETAIL", "CONTEXT":
		default:
			kept = level == "LOG" && cause.MatchString(text)
		}
		if entry := level + ": " + Redact(text); kept && !slices.Contains(picked, entry) {
			picked = append(picked, entry)
		}
	}
	return strings.Join(picked[max(0, len(picked)-4):], "; ")
}

// fatalError is the log lines with which a server gave up.
type fatalError string

func (e fatalError) Error() string { return string(e) }

// withComplaint prefers the server's own words to an exit status.
func withComplaint(err error, log string) error {
	if errors.Is(err, command.ErrTimeout) {
		return err
	}
	if text := complaint(log); strings.Contains(text, "FATAL: ") {
		return fatalError(text)
	} else if text != "" {
		return errors.New(text)
	}
	if strings.Contains(log, "DEBUG:") {
		return err
	}
	return errors.New(Redact(command.Result{Stderr: log}.Explain(err).Error()))
}
