package hba

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Reject is the method of a line that shuts clients out, and of the end of the file.
const Reject = "reject"

// Rule is a line of pg_hba.conf. It keeps no option that could hold a secret.
type Rule struct {
	// Where is the file and the line, and "" for the end of the file.
	Where  string
	Method string
	// Map, ClientCert and ClientName are the options map, clientcert and clientname.
	Map, ClientCert, ClientName string

	kind             string
	databases, users []token
	address          token
	netmask          netip.Addr
}

// Rules is pg_hba.conf.
type Rules struct {
	*File
	All []Rule
	// Networks are those of this host's interfaces, for samehost and samenet.
	Networks []netip.Prefix
}

// Rules reads the file as pg_hba.conf. A line that is too short sets Err. Other faults are left for the server to find.
func (f *File) Rules() Rules {
	rules := Rules{File: f}
	for _, l := range f.lines {
		rule, complete := parseRule(l)
		if !complete {
			f.fail(fmt.Errorf("%s is not a whole rule", l.where))
		}
		rules.All = append(rules.All, rule)
	}
	return rules
}

func parseRule(l line) (r Rule, complete bool) {
	if len(l.fields) < 4 {
		return r, false
	}
	r = Rule{Where: l.where, kind: l.fields[0][0].text, databases: l.fields[1], users: l.fields[2]}
	rest := slices.Concat(l.fields[3:]...)
	if r.kind != "local" {
		r.address = rest[0]
		rest = rest[1:]
	}
	if _, err := netip.ParseAddr(r.address.text); err == nil && len(rest) > 0 {
		r.netmask, _ = netip.ParseAddr(rest[0].text)
		rest = rest[1:]
	}
	if len(rest) == 0 || !slices.Contains(methods, rest[0].text) {
		return Rule{}, false
	}
	r.Method = rest[0].text
	if r.kind == "local" && r.Method == "ident" {
		r.Method = "peer"
	}
	for _, option := range rest[1:] {
		switch name, value, _ := strings.Cut(option.text, "="); name {
		case "map":
			r.Map = value
		case "clientcert":
			r.ClientCert = value
		case "clientname":
			r.ClientName = value
		}
	}
	return r, true
}

var methods = []string{
	"trust", Reject, "scram-sha-256", "md5", "password", "gss", "sspi", "ident", "peer", "ldap", "radius", "cert", "pam",
	"bsd", "oauth",
}

// Deciding lists the rules that could be the first to match a client. There is one if all is known of it.
func (r Rules) Deciding(c Client) (rules []Rule) {
	for _, rule := range r.All {
		match := r.matches(rule, c)
		if match != No {
			rules = append(rules, rule)
		}
		if match == Yes {
			return rules
		}
	}
	return append(rules, Rule{Method: Reject})
}

func (r Rules) matches(rule Rule, c Client) Match {
	if r.matchesWay(rule, c) == No {
		return No
	}
	return min(r.matchesWay(rule, c),
		anyOf(rule.databases, func(t token) Match { return r.matchesDatabase(t, c) }),
		anyOf(rule.users, func(t token) Match { return r.matchesRole(t, c) }))
}

// matchesWay looks at the kind of connection, and at where it comes from.
func (r Rules) matchesWay(rule Rule, c Client) Match {
	if rule.kind == "local" || !c.Address.IsValid() {
		return Known(rule.kind == "local" && !c.Address.IsValid())
	}
	kind := Maybe
	switch rule.kind {
	case "host":
		kind = Yes
	case "hostssl":
		kind = c.SSL
	case "hostnossl":
		kind = c.SSL.not()
	case "hostgssenc":
		kind = c.GSSEncrypted
	case "hostnogssenc":
		kind = c.GSSEncrypted.not()
	}
	return min(kind, r.matchesAddress(rule, c.Address))
}

func (r Rules) matchesAddress(rule Rule, client netip.Addr) Match {
	switch {
	case rule.address.isKeyword("all"):
		return Yes
	case rule.address.isKeyword("samehost"):
		return Known(slices.ContainsFunc(r.Networks, func(n netip.Prefix) bool { return n.Addr() == client }))
	case rule.address.isKeyword("samenet"):
		return Known(slices.ContainsFunc(r.Networks, func(n netip.Prefix) bool { return n.Contains(client) }))
	case rule.address.text == "localhost" && !client.IsLoopback():
		return No
	}
	if network, err := netip.ParsePrefix(rule.address.text); err == nil {
		return Known(network.Contains(client))
	}
	if base, err := netip.ParseAddr(rule.address.text); err == nil && rule.netmask.IsValid() {
		network := net.IPNet{IP: base.AsSlice(), Mask: rule.netmask.AsSlice()}
		return Known(network.Contains(client.AsSlice()))
	}
	return Maybe // a host name, which only the server's own resolver can match
}

// AdmitsStandbys reports whether any rule could let a physical replication connection in.
func (r Rules) AdmitsStandbys() bool {
	return slices.ContainsFunc(r.All, func(rule Rule) bool {
		forReplication := slices.ContainsFunc(rule.databases, func(t token) bool { return t.isKeyword("replication") })
		return forReplication && rule.Method != Reject
	})
}

// Names lists the databases for which a rule lets someone in, and the roles that a rule lets in without a password.
func (r Rules) Names() (databases, roles []string) {
	for _, rule := range r.All {
		if rule.Method != Reject {
			databases = append(databases, plainNames(rule.databases)...)
		}
		if rule.Method == "trust" || rule.Method == "cert" {
			roles = append(roles, plainNames(rule.users)...)
		}
	}
	return databases, roles
}

var keywords = []string{"all", "sameuser", "samerole", "samegroup", "replication"}

// plainNames leaves out keywords, groups and regular expressions.
func plainNames(tokens []token) (names []string) {
	for _, t := range tokens {
		special := slices.ContainsFunc(keywords, t.isKeyword) || strings.HasPrefix(t.text, "+") && !t.quoted
		if !special && !strings.HasPrefix(t.text, "/") {
			names = append(names, t.text)
		}
	}
	return names
}
