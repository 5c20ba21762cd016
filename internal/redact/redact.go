// Package redact hides what looks like a password in text that pghuge prints or stores.
package redact

import "regexp"

var secrets = []struct {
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

// Line hides what looks like a password in one line of text. A cluster's own values are hidden by package censor.
func Line(line string) string {
	for _, secret := range secrets {
		line = secret.pattern.ReplaceAllString(line, secret.keep)
	}
	return line
}
