package patroni

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Edit sets one of postgresql.parameters. It holds only the text that it put in and took
// out, never a whole line: in flow style a password can share the line.
type Edit struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Removed is the old value as it was spelled, or "" if the parameter was added.
	Removed string `json:"removed,omitempty"`
	// Lead and Trail are what was inserted around the new value.
	Lead  string `json:"lead,omitempty"`
	Trail string `json:"trail,omitempty"`
}

// Interim is a value of huge_pages that an undo passes through. PostgreSQL takes it for
// off, and its spelling tells Revert that the line is still ours.
const Interim = "OFF"

var errLayout = errors.New("its postgresql.parameters uses YAML that pghuge cannot edit in place, such as an alias: set the parameter there yourself")

// child finds a key of a mapping. Of duplicates the last wins.
func child(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil, nil
	}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			key = mapping.Content[i]
			value = mapping.Content[i+1]
		}
	}
	return key, value
}

// offset turns a node's line and column, which counts characters, into an index.
func offset(content []byte, node *yaml.Node) int {
	at := len(content) - len(bytes.TrimPrefix(content, []byte("\ufeff")))
	for range node.Line - 1 {
		at += bytes.IndexByte(content[at:], '\n') + 1
	}
	for range node.Column - 1 {
		_, width := utf8.DecodeRune(content[at:])
		at += width
	}
	return at
}

// spelling is a one-line scalar as it stands in the file, or "".
func spelling(content []byte, node *yaml.Node) string {
	for _, text := range []string{`"` + node.Value + `"`, "'" + node.Value + "'", node.Value} {
		if node.Kind == yaml.ScalarNode && bytes.HasPrefix(content[offset(content, node):], []byte(text)) {
			return text
		}
	}
	return ""
}

func splice(content []byte, from, to int, text string) []byte {
	return slices.Concat(content[:from], []byte(text), content[to:])
}

// Set changes one parameter and nothing else, comments and layout included.
func Set(content []byte, name, value string) ([]byte, Edit, error) {
	root, before, err := parse(content)
	if err != nil {
		return nil, Edit{}, err
	}
	edit := Edit{Name: name, Value: value}
	sectionKey, section := child(root, "postgresql")
	parametersKey, parameters := child(section, "parameters")
	_, old := child(parameters, name)
	if section == nil || section.Kind != yaml.MappingNode || len(section.Content) == 0 {
		return nil, edit, errLayout
	}
	newline := "\n"
	if bytes.Contains(content, []byte("\r\n")) {
		newline = "\r\n"
	}
	indent := func(n int) string { return newline + strings.Repeat(" ", max(n, 0)) }
	step := max(section.Content[0].Column-sectionKey.Column, 1)
	// A block gets its new key on the line after the key that opens it, above any comment that belongs to the next.
	afterLine := func(key *yaml.Node) int {
		at := offset(content, key)
		if end := bytes.IndexAny(content[at:], "\r\n"); end >= 0 {
			return at + end
		}
		return len(content)
	}

	var at int
	switch {
	case old != nil:
		at = offset(content, old)
		edit.Removed = spelling(content, old)
	case parameters == nil && section.Style&yaml.FlowStyle != 0:
		at = offset(content, section.Content[0])
		edit.Lead = "parameters: {" + name + ": "
		edit.Trail = "}, "
	case parameters == nil:
		depth := section.Content[0].Column - 1
		at = afterLine(sectionKey)
		edit.Lead = indent(depth) + "parameters:" + indent(depth+step) + name + ": "
	case parameters.Style&yaml.FlowStyle != 0:
		at = min(offset(content, parameters)+1, len(content))
		edit.Lead = name + ": "
		if len(parameters.Content) > 0 {
			edit.Trail = ", "
		}
	case len(parameters.Content) > 0:
		at = afterLine(parametersKey)
		edit.Lead = indent(parameters.Content[0].Column-1) + name + ": "
	default:
		at = afterLine(parametersKey)
		edit.Lead = indent(parametersKey.Column-1+step) + name + ": "
	}
	// Unquoted, YAML would make a boolean of on.
	after := splice(content, at, at+len(edit.Removed), edit.Lead+strconv.Quote(value)+edit.Trail)
	before[parametersPath+name] = value
	if _, now, err := parse(after); err != nil || !maps.Equal(before, now) {
		return nil, edit, errLayout
	}
	if back, _ := Revert(after, edit); !bytes.Equal(back, content) {
		return nil, edit, errLayout
	}
	return after, edit, nil
}

// Revert takes an edit back and keeps what others have changed since. It reports false if the value is no longer ours.
func Revert(content []byte, e Edit) ([]byte, bool) {
	root, before, err := parse(content)
	if err != nil {
		return content, false
	}
	_, section := child(root, "postgresql")
	_, parameters := child(section, "parameters")
	key, ours := child(parameters, e.Name)
	stillOurs := ours != nil && (ours.Value == e.Value || ours.Value == Interim)
	if !stillOurs || spelling(content, ours) == "" {
		return content, false
	}
	from := offset(content, ours)
	to := from + len(spelling(content, ours))
	if e.Removed != "" {
		return splice(content, from, to, e.Removed), true
	}

	// All that we inserted goes if it is still as we left it, and otherwise the parameter alone.
	var candidates [][]byte
	if bytes.HasSuffix(content[:from], []byte(e.Lead)) && bytes.HasPrefix(content[to:], []byte(e.Trail)) {
		candidates = append(candidates, splice(content, from-len(e.Lead), to+len(e.Trail), ""))
	}
	start := min(offset(content, key), to)
	line := len(bytes.TrimRight(content[:start], " "))
	line -= len(content[:line]) - len(bytes.TrimSuffix(bytes.TrimSuffix(content[:line], []byte("\n")), []byte("\r")))
	candidates = append(candidates, splice(content, line, to, ""),
		splice(content, start, len(content)-len(bytes.TrimLeft(content[to:], ", ")), ""))
	delete(before, parametersPath+e.Name)
	for _, candidate := range candidates {
		_, now, err := parse(candidate)
		if err != nil {
			continue
		}
		// A merge key may show through once ours is gone.
		delete(now, parametersPath+e.Name)
		if maps.Equal(before, now) {
			return candidate, true
		}
	}
	return content, false
}
