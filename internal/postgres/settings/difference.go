package settings

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/pgconf"
)

// difference is a setting of the running server, with the value that its next start gives it.
type difference struct {
	setting
	next   string
	server *comparison
}

// about is the difference of any setting, changed or not. Both values are "" for one that cannot be seen.
func (s *comparison) about(name string) difference {
	row := s.running[name]
	row.name = name
	d := difference{setting: row, next: s.nextValue(row), server: s}
	if row.masked() {
		d.value = row.fallback
	}
	return d
}

// difference reports whether the next start changes a setting.
func (s *comparison) difference(name string) (d difference, changed bool) {
	d = s.about(name)
	line, set := s.next.Lookup(name)
	switch {
	case !s.isCompared(name), s.keepsOption(name), d.isDerived():
		return d, false
	case d.masked(): // whether it differs from the default is all that can be told
		return d, set && s.edits.cover(line) && !d.same(d.value, d.next)
	case d.same(d.value, d.next):
		return d, false
	}
	// The server and its extensions rewrite some strings, and have words of their own for some enums.
	nothingWaits := !d.pendingRestart && !s.edits.any()
	taken := set && d.source == fromFile && nothingWaits
	rewritten := d.kind == "string" || d.kind == "enum"
	return d, !taken || !rewritten || harm(d) != ""
}

// isDerived reports whether the server has replaced a default, such as wal_buffers = -1, and will do so again.
func (d difference) isDerived() bool {
	byServer := d.source == "default" || d.source == "override"
	isSizeAtStart := d.context == "postmaster" && d.kind == "integer"
	return byServer && isSizeAtStart && d.same(d.next, d.fallback)
}

// same compares two spellings.
func (d difference) same(a, b string) bool {
	switch {
	case a == b:
		return true
	case d.kind != "string":
		return d.spell(a) == d.spell(b) && d.spell(a) != ""
	case slices.Contains([]string{"data_directory", "hba_file", "ident_file"}, d.name):
		return d.server.samePath(a, b)
	}
	return sameString(d.name, a, b)
}

// samePath compares a path that the server has made absolute with one as it is written.
func (s *comparison) samePath(absolute, written string) bool {
	if !filepath.IsAbs(written) { // it is relative to where the server was started
		return strings.HasSuffix(absolute, filepath.Clean("/"+written))
	}
	a, _ := s.host.Files(s.Instance).Resolve(absolute)
	b, err := s.host.Files(s.Instance).Resolve(written)
	return err == nil && a == b
}

// spell is a value as SHOW has it. It is "" for a string and for what is not valid: either could be a secret.
func (d difference) spell(value string) string {
	switch d.kind {
	case "bool":
		if on, err := pgconf.ParseBool(value); err == nil {
			return map[bool]string{true: "on", false: "off"}[on]
		}
	case "enum":
		word := enumWord(d.name, value)
		if i := slices.IndexFunc(d.words, func(w string) bool { return strings.EqualFold(w, word) }); i >= 0 {
			return d.words[i]
		}
	case "integer", "real":
		return d.spellNumber(d.number(value))
	}
	return ""
}

func (d difference) spellNumber(number float64) string {
	switch {
	case math.IsNaN(number):
		return ""
	case d.name == "unix_socket_permissions" || d.name == "log_file_mode":
		return fmt.Sprintf("%04o", int(number))
	case d.kind == "real": // pg_settings has six digits
		return fmt.Sprintf("%.6g%s", number, d.unit)
	}
	return pgconf.FormatNumber(number, d.unit)
}

// number is NaN for what is none, so that it is neither more nor less than anything.
func (d difference) number(value string) float64 {
	number, err := pgconf.ParseNumber(value, d.unit)
	switch {
	case err != nil:
		return math.NaN()
	case d.kind == "real":
		return number
	}
	return math.RoundToEven(number)
}

func (d difference) now() float64  { return d.number(d.value) }
func (d difference) then() float64 { return d.number(d.next) }

// String describes the change for people. Of a string it has only the name.
func (d difference) String() string {
	text := d.name
	var notes []string
	if next := d.spell(d.next); next != "" {
		text += " = " + next
		notes = []string{"now " + d.spell(d.value)}
	}
	if _, set := d.server.next.Lookup(d.name); !set {
		notes = slices.Insert(notes, 0, "back to its default")
	}
	if d.masked() {
		notes = []string{"perhaps in effect already: a setting of the login's role or database hides it"}
	}
	if notes == nil {
		return text
	}
	return text + " (" + strings.Join(notes, "; ") + ")"
}
