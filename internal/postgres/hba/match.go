package hba

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Match is whether something holds of a client. The zero value says that this cannot be told.
type Match int

// The answers, in an order in which min is "and", and max is "or".
const (
	No Match = iota - 1
	Maybe
	Yes
)

// Known is the Match for a fact.
func Known(holds bool) Match {
	if holds {
		return Yes
	}
	return No
}

func (m Match) not() Match { return -m }

// Client is what the rules look at.
type Client struct {
	User, Database string
	// Physical marks a connection for physical replication, which has no database.
	Physical bool
	// Address is the zero value for a Unix socket.
	Address           netip.Addr
	SSL, GSSEncrypted Match
	// Roles are those of which User is a member, itself among them. It is nil where they are not known.
	Roles []string
}

func (c Client) isMember(role string) Match {
	if c.Roles == nil && role != c.User {
		return Maybe
	}
	return Known(role == c.User || slices.Contains(c.Roles, role))
}

func anyOf(tokens []token, matches func(token) Match) Match {
	result := No
	for _, t := range tokens {
		result = max(result, matches(t))
	}
	return result
}

// matchesRole is for the user field of either file.
func (f *File) matchesRole(t token, c Client) Match {
	if group, isGroup := strings.CutPrefix(t.text, "+"); isGroup && !t.quoted {
		return c.isMember(group)
	}
	if t.isKeyword("all") {
		return Yes
	}
	return f.matchesName(t, c.User)
}

func (f *File) matchesDatabase(t token, c Client) Match {
	switch {
	case c.Physical || t.isKeyword("replication"):
		return Known(c.Physical && t.isKeyword("replication"))
	case t.isKeyword("all"):
		return Yes
	case t.isKeyword("sameuser"):
		return Known(c.Database == c.User)
	case t.isKeyword("samerole") || t.isKeyword("samegroup"):
		return c.isMember(c.Database)
	}
	return f.matchesName(t, c.Database)
}

func (f *File) matchesName(t token, name string) Match {
	pattern, isPattern := strings.CutPrefix(t.text, "/")
	if !isPattern || f.version < firstWithIncludes {
		return Known(t.text == name)
	}
	expression := compile(pattern)
	if expression == nil {
		return Maybe
	}
	return Known(expression.MatchString(name))
}

// unlikeGo finds what the server's regular expressions and Go's may read differently: most escapes, and options.
var unlikeGo = regexp.MustCompile(`\\[^dsw[:punct:]]|\(\?[^:]|\[\[[.=]|[^[:ascii:]]`)

// compile gives nil for a pattern that only the server can match.
func compile(pattern string) *regexp.Regexp {
	expression, err := regexp.Compile(pattern)
	if err != nil || unlikeGo.MatchString(pattern) {
		return nil
	}
	expression.Longest()
	return expression
}
