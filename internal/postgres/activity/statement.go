package activity

import (
	"regexp"
	"slices"
	"strings"
)

// statement is the words and signs of one SQL statement, in lower case and without comments.
// A string is the one token "'", and a quoted name keeps its opening quote.
type statement []string

var (
	sqlWord     = regexp.MustCompile(`^[\w$[:^ascii:]]+`)
	dollarQuote = regexp.MustCompile(`^\$([a-z_[:^ascii:]][\w[:^ascii:]]*)?\$`)
	// The server cuts a long text short, so a string may lack its end.
	plainString   = regexp.MustCompile(`^'([^']|'')*'?`)
	escapedString = regexp.MustCompile(`(?s)^e'([^'\\]|\\.|'')*'?`)
)

// splitStatements reads as much SQL as it takes to tell what a text does from what it only mentions.
func splitStatements(text string) (all []statement) {
	var current statement
	for text = strings.ToLower(text); text != ""; {
		var token string
		token, text = cutToken(text, len(current) > 0 && current[0] == "do")
		if token == ";" && current != nil {
			all = append(all, current)
			current = nil
		} else if token != "" && token != ";" {
			current = append(current, token)
		}
	}
	if current != nil {
		all = append(all, current)
	}
	return all
}

// cutToken returns "" for space and comments. With isCode, what is in dollar quotes is read as SQL.
func cutToken(text string, isCode bool) (token, rest string) {
	if literal := plainString.FindString(text) + escapedString.FindString(text); literal != "" {
		return "'", text[len(literal):]
	}
	if quote := dollarQuote.FindString(text); quote != "" {
		rest = text[len(quote):]
		if !isCode {
			_, rest, _ = strings.Cut(rest, quote)
		}
		return "'", rest
	}
	if word := sqlWord.FindString(text); word != "" {
		return word, text[len(word):]
	}
	switch {
	case text[0] == '"':
		token, rest, _ = strings.Cut(text[1:], `"`)
		return `"` + token, rest
	case strings.HasPrefix(text, "--"):
		_, rest, _ = strings.Cut(text, "\n")
		return "", rest
	case strings.HasPrefix(text, "/*"):
		return "", afterComment(text)
	}
	return strings.TrimSpace(text[:1]), text[1:]
}

// afterComment skips a block comment. They nest.
func afterComment(text string) string {
	for depth := 0; len(text) >= 2; {
		switch text[:2] {
		case "/*":
			depth++
			text = text[2:]
		case "*/":
			depth--
			text = text[2:]
			if depth == 0 {
				return text
			}
		default:
			text = text[1:]
		}
	}
	return ""
}

func (s statement) startsWith(words string) bool {
	return strings.HasPrefix(strings.Join(s[:min(len(s), 4)], " ")+" ", words+" ")
}

// maintenanceCommands are worth waiting for once they are long. Other long DDL is seen as a write transaction.
var maintenanceCommands = []string{
	"vacuum", "analyze", "cluster", "repack", "reindex", "create index", "alter table", "refresh materialized view", "copy",
	"call", "do",
}

// maintenance names the statement if it is of that kind. leavesDamage marks those that commit as they go: cut short at
// any age, they leave an invalid index or a half-detached partition. A concurrent REPACK is chosen for tables that take long.
func (s statement) maintenance() (name string, leavesDamage bool) {
	if s.startsWith("create unique index") {
		s = slices.Concat(s[:1], s[2:])
	}
	if slices.Contains(s, "concurrently") {
		switch {
		case s.startsWith("create index"), s.startsWith("reindex"):
			return "a concurrent index build", true
		case s.startsWith("drop index"):
			return "DROP INDEX CONCURRENTLY", true
		case s.startsWith("repack"):
			return "REPACK CONCURRENTLY", true
		case s.startsWith("alter table"):
			return "DETACH PARTITION CONCURRENTLY", true
		}
	}
	if i := slices.IndexFunc(maintenanceCommands, s.startsWith); i >= 0 {
		return strings.ToUpper(maintenanceCommands[i]), false
	}
	return "", false
}

type backupCall int

const (
	startsSessionBackup backupCall = iota
	// An exclusive backup does not depend on its session, and any other can stop it.
	startsExclusiveBackup
	stopsBackup
)

// backupCalls lists the statement's calls of the backup functions, in order.
func (s statement) backupCalls() (calls []backupCall) {
	// These name a function with its argument types, and do not call it.
	if slices.ContainsFunc([]string{"grant", "revoke", "alter", "comment", "prepare", "create function"}, s.startsWith) {
		return nil
	}
	for i := 1; i < len(s); i++ {
		if s[i] != "(" {
			continue
		}
		switch strings.TrimPrefix(s[i-1], `"`) {
		case "pg_backup_start":
			calls = append(calls, startsSessionBackup)
		case "pg_start_backup":
			if isExclusive(s[i+1:].arguments()) {
				calls = append(calls, startsExclusiveBackup)
			} else {
				calls = append(calls, startsSessionBackup)
			}
		case "pg_backup_stop", "pg_stop_backup":
			calls = append(calls, stopsBackup)
		}
	}
	return calls
}

// arguments splits what follows an opening parenthesis.
func (s statement) arguments() []statement {
	arguments := []statement{nil}
	depth := 0
	for _, token := range s {
		switch {
		case token == ")" && depth == 0:
			return arguments
		case token == "," && depth == 0:
			arguments = append(arguments, nil)
			continue
		case token == "(":
			depth++
		case token == ")":
			depth--
		}
		arguments[len(arguments)-1] = append(arguments[len(arguments)-1], token)
	}
	return arguments
}

// isExclusive reads pg_start_backup(label, fast, exclusive = true). A value that is not a plain true is taken for false.
func isExclusive(arguments []statement) bool {
	for i, argument := range arguments {
		if argument.startsWith("exclusive") || i == 2 && !argument.isNamed() {
			return slices.Contains(argument, "true")
		}
	}
	return true
}

// isNamed reports whether an argument begins "name =>" or "name :=".
func (s statement) isNamed() bool {
	if len(s) < 2 {
		return false
	}
	return s[1] == "=" || s[1] == ":" && slices.Contains(s, "=")
}
