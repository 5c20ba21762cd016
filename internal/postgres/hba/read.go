// Package hba reads pg_hba.conf and pg_ident.conf as a server does, and tells which lines could decide a client's login.
//
// The view pg_hba_file_rules cannot do that job: it takes a superuser's login, reads only the file that the running
// server was started with, and drops the quotes that tell a name from a keyword.
package hba

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/safefile"
)

// The versions that brought a backslash to continue a line, and include directives and regular expressions for names.
const (
	firstWithContinuation = 14
	firstWithIncludes     = 16
)

const (
	// deepest is the server's own limit on nesting.
	deepest = 10
	// mostSources and mostBytes bound what files that include each other can make us read.
	mostSources = 2000
	mostBytes   = safefile.MaxSize
)

// File is pg_hba.conf or pg_ident.conf, with all that it includes.
type File struct {
	// Sources are the files and directories that it was read from. For an optional file that is missing, it has the directory.
	Sources []string
	// Err is the first reason for which the lines are not all there.
	Err error

	files   safefile.Root
	version int
	lines   []line
	bytes   int
}

// line is a list of fields, each of which is a list of tokens.
type line struct {
	where  string
	fields [][]token
}

type token struct {
	text   string
	quoted bool
}

func (t token) isKeyword(word string) bool { return !t.quoted && t.text == word }

// Read reads the file at path for a server of a major version.
func Read(files safefile.Root, path string, version int) *File {
	f := &File{files: files, version: version}
	f.lines = f.read(path, 0)
	return f
}

func (f *File) fail(err error) {
	if f.Err == nil {
		f.Err = err
	}
}

func (f *File) read(path string, depth int) (lines []line) {
	tooLarge := len(f.Sources) >= mostSources || f.bytes > mostBytes
	if depth > deepest || tooLarge {
		f.fail(fmt.Errorf("%s is one include too many", path))
		return nil
	}
	f.Sources = append(f.Sources, path)
	content, err := f.files.ReadFile(path)
	if err != nil {
		f.fail(fmt.Errorf("%s cannot be read", path))
	}
	f.bytes += len(content)

	var number, first int
	var joined strings.Builder
	for text := range strings.Lines(string(content) + "\n\n") {
		number++
		if joined.Len() == 0 {
			first = number
		}
		text = strings.TrimRight(text, "\r\n")
		if start, continues := strings.CutSuffix(text, `\`); continues && f.version >= firstWithContinuation {
			joined.WriteString(start)
			continue
		}
		fields := f.expand(split(joined.String()+text), path, depth)
		joined.Reset()
		if included, isDirective := f.include(fields, path, depth); isDirective {
			lines = append(lines, included...)
		} else if len(fields) > 0 {
			lines = append(lines, line{fmt.Sprintf("%s:%d", path, first), fields})
		}
	}
	return lines
}

// expand replaces each @file by the names in that file.
func (f *File) expand(fields [][]token, path string, depth int) (expanded [][]token) {
	for _, field := range fields {
		var tokens []token
		for _, t := range field {
			name, isFile := strings.CutPrefix(t.text, "@")
			if !isFile || t.quoted || name == "" {
				tokens = append(tokens, t)
				continue
			}
			for _, included := range f.read(cluster.InDir(filepath.Dir(path), name), depth+1) {
				for _, names := range included.fields {
					tokens = append(tokens, names...)
				}
			}
		}
		if tokens != nil {
			expanded = append(expanded, tokens)
		}
	}
	return expanded
}

func (f *File) include(fields [][]token, path string, depth int) (lines []line, isDirective bool) {
	if len(fields) != 2 || f.version < firstWithIncludes {
		return nil, false
	}
	target := cluster.InDir(filepath.Dir(path), fields[1][0].text)
	switch fields[0][0].text {
	case "include":
		return f.read(target, depth+1), true
	case "include_if_exists":
		if _, err := f.files.Stat(target); errors.Is(err, fs.ErrNotExist) {
			f.Sources = append(f.Sources, filepath.Dir(target))
			return nil, true
		}
		return f.read(target, depth+1), true
	case "include_dir":
		return f.readDir(target, depth+1), true
	}
	return nil, false
}

func (f *File) readDir(dir string, depth int) (lines []line) {
	f.Sources = append(f.Sources, dir)
	names, err := f.files.ListFiles(dir)
	if err != nil {
		f.fail(fmt.Errorf("%s cannot be read", dir))
	}
	for _, name := range names {
		if strings.HasSuffix(name, ".conf") && !strings.HasPrefix(name, ".") {
			lines = append(lines, f.read(filepath.Join(dir, name), depth)...)
		}
	}
	return lines
}

// split parts a line into fields. A comma straight after a token carries its field on, past any blanks.
func split(text string) (fields [][]token) {
	continues := false
	for {
		text = strings.TrimLeft(text, " \t\r,")
		if text == "" || text[0] == '#' {
			return fields
		}
		var t token
		t, text = cutToken(text)
		if !continues {
			fields = append(fields, nil)
		}
		fields[len(fields)-1] = append(fields[len(fields)-1], t)
		continues = strings.HasPrefix(text, ",")
	}
}

func cutToken(text string) (t token, rest string) {
	var word strings.Builder
	inQuotes := false
	end := 0
	for ; end < len(text); end++ {
		c := text[end]
		if !inQuotes && strings.IndexByte(" \t\r,#", c) >= 0 {
			break
		}
		followsQuote := end > 0 && text[end-1] == '"'
		doubledQuote := c == '"' && !inQuotes && followsQuote
		if c != '"' || doubledQuote {
			word.WriteByte(c)
		}
		if c == '"' {
			inQuotes = !inQuotes
		}
	}
	return token{text: word.String(), quoted: text[0] == '"'}, text[end:]
}
