package pgconf

import (
	"errors"
	"iter"
	"regexp"
	"strings"
)

const (
	// Form feeds and vertical tabs are syntax errors in a file.
	blanks = " \t\r"

	// Every byte above ASCII is a letter, whatever the encoding.
	letter     = `[A-Za-z_[:^ascii:]]`
	identifier = letter + `[\w[:^ascii:]]*`
	word       = letter + `[-.:/\w[:^ascii:]]*`
	// Only a whole number may carry a unit without quotes: 1.5GB is an error.
	integer = `[-+]?(?:0x[[:xdigit:]]+|\d+)[A-Za-z]*`
	decimal = `[-+]?\d*\.\d*(?:[Ee][-+]?\d+)?`
	quoted  = `'(?:[^'\\]|\\.|'')*'`

	anyValue = word + `|` + integer + `|` + decimal + `|` + quoted
)

var (
	leadingWord = regexp.MustCompile(`^` + word)
	validName   = regexp.MustCompile(`^` + identifier + `(?:\.` + identifier + `)?$`)
	valueToEnd  = regexp.MustCompile(`^(` + anyValue + `)[` + blanks + `]*(?:#|$)`)

	errName  = errors.New("it does not start with the name of a setting")
	errValue = errors.New(
		"the name must be followed by exactly one value, in single quotes unless it is a plain word or number")
)

// line is one line of a file, without its newline.
type line struct {
	text   string
	number int
	offset int
}

// end is the offset just after the text, where the newline is if there is one.
func (l line) end() int { return l.offset + len(l.text) }

// lines splits at newlines only. To the server a carriage return is a blank,
// and neither a string nor an assignment continues on the next line.
func lines(content string) iter.Seq[line] {
	return func(yield func(line) bool) {
		l := line{number: 1}
		for text := range strings.Lines(content) {
			l.text = strings.TrimSuffix(text, "\n")
			if !yield(l) {
				return
			}
			l.number++
			l.offset += len(text)
		}
	}
}

// assignment is a line cut into pieces that add up to the line again.
type assignment struct {
	indent    string
	spelling  string // the name as written
	separator string // blanks and an optional "="
	literal   string // the value as written
	tail      string // blanks and an optional comment
}

func (a assignment) name() string  { return lowerASCII(a.spelling) }
func (a assignment) value() string { return unquote(a.literal) }

func (a assignment) String() string {
	return a.indent + a.spelling + a.separator + a.literal + a.tail
}

// withLiteral swaps the value, which needs quotes if it touches the name.
func (a assignment) withLiteral(literal string) assignment {
	if a.separator == "" && !strings.HasPrefix(literal, "'") {
		literal = quote(literal)
	}
	a.literal = literal
	return a
}

// parseLine returns the zero assignment for an empty line or a comment.
func parseLine(text string) (assignment, error) {
	indent, rest := cutBlanks(text)
	if rest == "" || rest[0] == '#' {
		return assignment{}, nil
	}
	// The server takes the longest token, so "a-1" is one bad name and not a = -1.
	spelling := leadingWord.FindString(rest)
	if !validName.MatchString(spelling) {
		return assignment{}, errName
	}
	afterName := rest[len(spelling):]
	_, rest = cutBlanks(afterName)
	_, rest = cutBlanks(strings.TrimPrefix(rest, "="))
	literal := leadingLiteral(rest)
	if literal == "" {
		return assignment{}, errValue
	}
	return assignment{
		indent:    indent,
		spelling:  spelling,
		separator: afterName[:len(afterName)-len(rest)],
		literal:   literal,
		tail:      rest[len(literal):],
	}, nil
}

// leadingLiteral returns the value at the start of text, or "" if there is
// none or more than a comment follows it.
func leadingLiteral(text string) string {
	m := valueToEnd.FindStringSubmatch(text)
	// The server takes a.b for a name wherever it stands, though a.b.c is a value.
	if m == nil || strings.Contains(m[1], ".") && validName.MatchString(m[1]) {
		return ""
	}
	return m[1]
}

func cutBlanks(text string) (leading, rest string) {
	rest = strings.TrimLeft(text, blanks)
	return text[:len(text)-len(rest)], rest
}

// literalFor spells value for a file, with quotes only if it needs them.
func literalFor(value string) string {
	if value != "" && !strings.ContainsAny(value, "'\n") && leadingLiteral(value) == value {
		return value
	}
	return quote(value)
}

var escaper = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`, "\r", `\r`)

func quote(value string) string { return "'" + escaper.Replace(value) + "'" }

// unquote returns the value of a literal that parseLine accepted.
func unquote(literal string) string {
	if !strings.HasPrefix(literal, "'") {
		return literal
	}
	var value []byte
	for rest := literal[1 : len(literal)-1]; rest != ""; {
		c := rest[0]
		width := 1
		switch c {
		case '\'':
			width = 2
		case '\\':
			c, width = unescape(rest)
		}
		if c == 0 {
			break // the server keeps values as C strings
		}
		value = append(value, c)
		rest = rest[width:]
	}
	return string(value)
}

// unescape reads the backslash escape at the start of text. There are no
// hexadecimal escapes, and an unknown letter stands for itself.
func unescape(text string) (c byte, width int) {
	for width = 1; width < min(4, len(text)) && '0' <= text[width] && text[width] <= '7'; width++ {
		c = c<<3 | (text[width] - '0')
	}
	if width > 1 {
		return c, width
	}
	if i := strings.IndexByte("bfnrt", text[1]); i >= 0 {
		return "\b\f\n\r\t"[i], 2
	}
	return text[1], 2
}

// lowerASCII folds case as the server does. strings.ToLower would also fold
// other alphabets and replace bytes that are not UTF-8.
func lowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c - 'A' + 'a'
		}
	}
	return string(b)
}
