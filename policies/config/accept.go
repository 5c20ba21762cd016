package config

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Accepted names other people's pending changes that a restart may activate. It is sorted, and has each name once.
type Accepted []string

// Accepts reports whether the operator lets a restart activate the change of a setting, of pg_hba.conf or of a library.
func (o Options) Accepts(name string) bool {
	name = changeName(name)
	return slices.Contains(o.Flags.Accept, name) || slices.Contains(o.Policy.Accept, name)
}

// ToRemember is the options for later runs to follow. --accept is left out, since it was said of one restart.
func (o Options) ToRemember() *Options {
	o.Flags.Accept = nil
	return &o
}

var librarySuffix = regexp.MustCompile(`\.so(\.\d+)*$`)

// changeName is the one spelling of a name: in lower case, and without a library's directory and suffix.
func changeName(name string) string {
	return librarySuffix.ReplaceAllString(strings.ToLower(path.Base(name)), "")
}

const acceptExample = "the name of a setting, pg_hba.conf or the name of a library, as the plan lists it"

var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.$+-]*$`)

// ParseAccepted reads one value of --accept: a name, or several with commas between them.
func ParseAccepted(text string) (names Accepted, err error) {
	for typed := range strings.SplitSeq(text, ",") {
		typed = strings.TrimSpace(typed)
		if typed == "" {
			continue
		}
		setting, _, hasValue := strings.Cut(typed, "=")
		name := changeName(typed)
		switch {
		case hasValue:
			return nil, fmt.Errorf("it takes a name and no value: write %q alone", strings.TrimSpace(setting))
		case name == "all" || strings.Contains(name, "*"):
			return nil, errors.New("each change has to be named: give " + acceptExample)
		case !plainName.MatchString(name):
			return nil, fmt.Errorf("%q is not a name: give %s, with commas between several", typed, acceptExample)
		}
		names = append(names, name)
	}
	if names == nil {
		return nil, errors.New("a name is empty: give " + acceptExample)
	}
	return names.With(nil), nil
}

// With is the names of both lists.
func (a Accepted) With(more Accepted) Accepted {
	all := slices.Concat(a, more)
	slices.Sort(all)
	return slices.Compact(all)
}

// accepted reads restart.accept.
func accepted(value any) (all Accepted, err error) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	for _, element := range list {
		text, isText := element.(string)
		if !isText {
			return nil, errors.New(`it must be a list of names in quotes, such as ["max_connections", "pg_hba.conf"]`)
		}
		names, err := ParseAccepted(text)
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return all.With(nil), nil
}
