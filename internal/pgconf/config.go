// Package pgconf reads and edits PostgreSQL's configuration: its files, its
// command line and the values in them. It does no I/O of its own.
//
// It knows the grammar but not the catalogue of settings, which depends on the
// version and on loaded libraries. Whether a name exists and a value is in
// range is for the server's binary to say.
//
// No error quotes a file or a value: either may hold a password.
package pgconf

import (
	"cmp"
	"slices"
)

// Setting is one assignment, in a file or on the command line.
type Setting struct {
	Name  string `json:"Name"`  // lower case
	Value string `json:"Value"` // unquoted
	File  string `json:"File"`  // "" for the command line
	Line  int    `json:"Line"`  // from 1; 0 for the command line
}

// Config is what a server would load at its next start.
type Config struct {
	Main     string            `json:"Main"`     // path of the main file
	Files    map[string][]byte `json:"Files"`    // every file read, by path
	Settings []Setting         `json:"Settings"` // in rising precedence
}

// Lookup returns the assignment of name that wins.
func (c Config) Lookup(name string) (Setting, bool) {
	name = lowerASCII(name)
	for _, s := range slices.Backward(c.Settings) {
		if s.Name == name {
			return s, true
		}
	}
	return Setting{}, false
}

// Value returns the value of name that wins, or fallback if nothing sets it.
func (c Config) Value(name, fallback string) string {
	if s, ok := c.Lookup(name); ok {
		return s.Value
	}
	return fallback
}

// Bool returns a boolean setting, or fallback if it is unset or not a boolean.
func (c Config) Bool(name string, fallback bool) bool {
	if on, err := ParseBool(c.Value(name, "")); err == nil {
		return on
	}
	return fallback
}

// Int returns an integer setting without a unit, or fallback if it is unset or not such a number.
func (c Config) Int(name string, fallback int64) int64 {
	if n, err := ParseInt(c.Value(name, "")); err == nil {
		return n
	}
	return fallback
}

// Enum returns an enumerated setting in lower case, with true, yes and 1 as "on" and false, no and 0 as "off".
// It returns fallback if the setting is unset or empty. Which other words are valid is for the server to say.
func (c Config) Enum(name, fallback string) string {
	return cmp.Or(parseEnum(c.Value(name, "")), fallback)
}

// With returns a copy of c with command-line settings on top. The copy shares
// Files with c.
func (c Config) With(options []Setting) Config {
	c.Settings = slices.Concat(c.Settings, options)
	return c
}
