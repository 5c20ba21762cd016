package config

import (
	"bytes"
	"fmt"
	"strings"
)

// The TOML library has no limits, and copies a key's whole path for each of its parts and each key below it.
// A valid policy nests two deep, and its longest key has 23 bytes.
const (
	maxPolicySize  = 1 << 20
	maxPolicyItems = 20_000 // room for 2,000 clusters with every key
	maxPolicyDepth = 4      // of brackets, and of the parts of one key
	maxPolicyKey   = 100
	maxPolicyValue = 8 << 10
)

// policyItem is a table header, a key with its value, or an element of a list.
type policyItem struct {
	line int
	// The texts of the items up to any one, and that one's closing brackets, make a TOML document without comments.
	text    []byte
	closing string
}

// scanPolicy splits a policy into items and holds it to the limits. Syntax errors are left to the TOML library.
func scanPolicy(text string) (items []policyItem, err error) {
	var item policyItem
	var inHeader bool
	var impliedTables int    // by dots and braces
	var keySize, keyDots int // since the last punctuation
	line := 1
	for rest := text + "\n"; rest != ""; {
		token := rest[:tokenLength(rest)]
		rest = rest[len(token):]
		if strings.Contains("# \t\r", token[:1]) {
			token = " "
		}
		endsKey := token == "=" || token == "]" && inHeader
		switch {
		case len(token) > maxPolicyValue:
			return nil, fmt.Errorf("line %d: a key or value is longer than the limit of %d kB", line, maxPolicyValue>>10)
		case endsKey && keyDots >= maxPolicyDepth, len(item.closing) > maxPolicyDepth:
			return nil, fmt.Errorf("line %d: keys or brackets nest deeper than the limit of %d", line, maxPolicyDepth)
		case endsKey && keySize > maxPolicyKey:
			return nil, fmt.Errorf("line %d: a key is longer than the limit of %d bytes", line, maxPolicyKey)
		}

		if endsKey {
			impliedTables += keyDots
		}
		switch token {
		case "{":
			impliedTables++
			item.closing = "}" + item.closing
		case "[":
			inHeader = inHeader || item.line == 0 && item.closing == ""
			item.closing = "]" + item.closing
		case "]", "}":
			item.closing = item.closing[min(1, len(item.closing)):]
		case "\n":
			if inHeader {
				inHeader = false
				item.closing = ""
			}
		}
		endsLine := token == "\n" && item.closing == "" && item.line > 0
		if token == "," || endsLine {
			items = append(items, item)
			item = policyItem{closing: item.closing}
			if len(items)+impliedTables > maxPolicyItems {
				return nil, fmt.Errorf("line %d: it has more than the limit of %d tables, keys and list items",
					line, maxPolicyItems)
			}
		}
		if token == "=" || item.line == 0 && !strings.Contains(", \n", token) {
			item.line = line
		}
		if !strings.Contains(" \n", token) || !bytes.HasSuffix(item.text, []byte("\n")) {
			item.text = append(item.text, token...)
		}

		switch token {
		case "[", "]", "{", "}", ",", "=", "\n":
			keySize = 0
			keyDots = 0
		case ".":
			keyDots++
		case " ":
		default:
			keySize += len(token)
		}
		line += strings.Count(token, "\n")
	}
	return items, nil
}

// tokenLength measures the comment, string, run of blanks, word or punctuation mark at the start of text,
// which ends in a newline.
func tokenLength(text string) int {
	switch text[0] {
	case '#':
		return strings.IndexByte(text, '\n')
	case ' ', '\t', '\r':
		return len(text) - len(strings.TrimLeft(text, " \t\r"))
	case '"', '\'':
		return stringLength(text)
	}
	return max(1, strings.IndexAny(text, "[]{},=.#\"' \t\r\n"))
}

func stringLength(text string) int {
	quote := text[:1]
	multiline := strings.HasPrefix(text, quote+quote+quote)
	if multiline {
		quote = text[:3]
	}
	for i := len(quote); i < len(text); i++ {
		switch closes := strings.HasPrefix(text[i:], quote); {
		case closes && multiline: // its content may end in quotes too
			return len(text) - len(strings.TrimLeft(text[i:], quote))
		case closes:
			return i + 1
		case text[i] == '\n' && !multiline:
			return i
		case text[i] == '\\' && quote[0] == '"':
			i++
		}
	}
	return len(text)
}
