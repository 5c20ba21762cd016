package hba

import (
	"fmt"
	"strings"
)

// Maps is pg_ident.conf. A server that finds a fault in it starts all the same, and has no map at all.
type Maps struct{ *File }

// Maps reads the file as pg_ident.conf. A line that is not of three names sets Err.
func (f *File) Maps() Maps {
	for _, l := range f.lines {
		if len(l.fields) < 3 || len(l.fields[0])+len(l.fields[1])+len(l.fields[2]) > 3 {
			f.fail(fmt.Errorf("%s is not a whole mapping", l.where))
		}
	}
	return Maps{f}
}

// Allows reports whether someone whom the system knows by a name may log in as the client's role.
// Without a map's name, the two names have to be the same.
func (m Maps) Allows(mapName, systemName string, c Client) Match {
	if mapName == "" {
		return Known(systemName == c.User)
	}
	result := No
	for _, l := range m.lines {
		if m.Err == nil && l.fields[0][0].text == mapName {
			result = max(result, m.lineAllows(l.fields[1][0], l.fields[2][0], systemName, c))
		}
	}
	return result
}

func (m Maps) lineAllows(system, role token, systemName string, c Client) Match {
	pattern, isPattern := strings.CutPrefix(system.text, "/")
	if !isPattern {
		return min(Known(system.text == systemName), m.matchesMapped(role, c))
	}
	expression := compile(pattern)
	if expression == nil {
		return Maybe
	}
	groups := expression.FindStringSubmatch(systemName)
	switch {
	case groups == nil:
		return No
	case len(groups) > 1 && strings.Contains(role.text, `\1`):
		return Known(strings.ReplaceAll(role.text, `\1`, groups[1]) == c.User)
	}
	return m.matchesMapped(role, c)
}

func (m Maps) matchesMapped(role token, c Client) Match {
	if m.version < firstWithIncludes {
		return Known(role.text == c.User)
	}
	return m.matchesRole(role, c)
}

// RolesOf lists the roles that any map names for someone whom the system knows by a name.
func (m Maps) RolesOf(systemName string) (roles []string) {
	for _, l := range m.lines {
		if len(l.fields) < 3 {
			continue
		}
		for _, role := range plainNames(l.fields[2]) {
			if m.lineAllows(l.fields[1][0], l.fields[2][0], systemName, Client{User: role}) == Yes {
				roles = append(roles, role)
			}
		}
	}
	return roles
}
