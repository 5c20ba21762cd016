package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// style is an ANSI graphics code.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// Printer writes for people.
type Printer struct {
	w      io.Writer
	colour bool
}

// NewPrinter uses colour only on a terminal.
func NewPrinter(w io.Writer) *Printer {
	return &Printer{w: w, colour: IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether a reader or a writer is one.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Raw prints text that is safe as it is.
func (p *Printer) Raw(text string) { say(p.w, "%s", text) }

// say prints, and carries on if it cannot: the terminal may be gone.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

// Line prints one line without colour.
func (p *Printer) Line(format string, args ...any) { p.styled(plain, format, args...) }

// styled prints one line. Text in args may be a database user's, so it cannot steer the terminal or fake a line.
func (p *Printer) styled(s style, format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = printable(text)
		}
	}
	text := fmt.Sprintf(format, args...)
	if p.colour && s != plain {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	say(p.w, "%s\n", text)
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, text)
}
