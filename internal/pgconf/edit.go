package pgconf

import (
	"fmt"
	"strings"
)

// Edit records a Set for Revert. It is stored in the journal, so its JSON must
// stay readable by later releases. Lines are bytes because a JSON string cannot
// hold what is not UTF-8.
type Edit struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Line  int    `json:"line"`
	// Before and After are the line without its newline. Before is empty if the
	// line was appended, and a comment if it was activated.
	Before []byte `json:"before,omitempty"`
	After  []byte `json:"after"`
	// AddedEnding is the line ending that the file's last line lacked.
	AddedEnding string `json:"added_ending,omitempty"`
	// Twins counts the earlier lines that already had this name and value.
	Twins int `json:"twins,omitempty"`
}

// Set changes one line of one file. That is the last active line for name, of
// which only the value changes; else the first commented line "#name = ...",
// which is activated in place; else a new line at the end. value is quoted only
// if it needs it.
func Set(content []byte, name, value string) ([]byte, Edit, error) {
	text := string(content)
	key := lowerASCII(name)
	if !validName.MatchString(name) || isDirective(key) {
		return nil, Edit{}, fmt.Errorf("cannot set %q: it is not the name of a setting", name)
	}
	if strings.Contains(value, "\x00") {
		return nil, Edit{}, fmt.Errorf("cannot set %s: a value cannot hold a zero byte", name)
	}
	active, err := findActive(text, key)
	if err != nil {
		return nil, Edit{}, fmt.Errorf("cannot set %s: %w", name, err)
	}

	e := Edit{Name: key, Value: value}
	var target match
	if len(active) > 0 {
		target = active[len(active)-1]
		e.Twins = len(withValue(active[:len(active)-1], value))
	} else if target = findCommented(text, key); target.number == 0 {
		content, e = appendLine(text, name+" = "+literalFor(value), e)
		return content, e, nil
	}
	after := target.assignment
	if after.value() != value {
		after = after.withLiteral(literalFor(value))
	}
	e.Line = target.number
	e.Before = []byte(target.text)
	e.After = []byte(after.String())
	return target.replaceIn(text, after.String()), e, nil
}

// appendLine ends the new line as the file's last complete line ends.
func appendLine(content, text string, e Edit) ([]byte, Edit) {
	complete := content[:strings.LastIndexByte(content, '\n')+1]
	ending := "\n"
	if strings.HasSuffix(complete, "\r\n") {
		ending = "\r\n"
		text += "\r"
	}
	if complete != content {
		e.AddedEnding = ending
		content += ending
	}
	e.Line = strings.Count(content, "\n") + 1
	e.After = []byte(text)
	return []byte(content + text + "\n"), e
}

// Revert undoes e. On unedited content it restores the original bytes. On
// content that others have edited since, it reverts only our line, wherever it
// is now and however it is quoted, and keeps a comment that was added to it.
//
// It returns content unchanged, with false, if our line is gone or has another
// value, or if someone has since added or removed a line with the same name and
// value. Then ours cannot be told from theirs, and a second Revert would take
// theirs too.
func Revert(content []byte, e Edit) ([]byte, bool) {
	written, err := parseLine(string(e.After))
	if err != nil || written.spelling == "" {
		return content, false
	}
	text := string(content)
	// Someone else's syntax error must not stand in the way of an undo.
	active, _ := findActive(text, written.name())
	same := withValue(active, written.value())
	if len(same) == 0 || len(same) != e.Twins+1 {
		return content, false
	}
	ours := same[e.Twins]

	if len(e.Before) == 0 {
		return removeLine(text, ours, e), true
	}
	if old, ok := parseCommented(string(e.Before)); ok {
		old.indent = ours.indent + "#"
		old.tail = ours.tail
		return ours.replaceIn(text, old.String()), true
	}
	old, err := parseLine(string(e.Before))
	if err != nil || old.name() != written.name() {
		return content, false
	}
	if old.value() == written.value() {
		return content, true // Set had nothing to change
	}
	if ours.text != string(e.After) {
		old = ours.withLiteral(old.literal)
	}
	return ours.replaceIn(text, old.String()), true
}

// removeLine takes out the line that e appended.
func removeLine(content string, ours match, e Edit) []byte {
	if _, comment := cutBlanks(ours.tail); comment != "" {
		return ours.replaceIn(content, ours.indent+comment)
	}
	head := content[:ours.offset]
	rest := strings.TrimPrefix(content[ours.end():], "\n")
	if rest == "" && ours.number == e.Line {
		head = strings.TrimSuffix(head, e.AddedEnding)
	}
	return []byte(head + rest)
}

// Replaced is the value that the edited line had, or "" if it was a comment or was not there.
func (e Edit) Replaced() string {
	if old, err := parseLine(string(e.Before)); err == nil && old.spelling != "" {
		return old.value()
	}
	return ""
}
