package authchange

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/pghuge/pghuge/internal/postgres/hba"
)

// mostRefusals bounds the failed logins that a look for absent clients adds to the server's log.
const mostRefusals = 6

// absent looks for clients that come and go: a role that could no longer get into any database from an address of
// this host, where it can now, and a standby that has a slot.
func (j *judge) absent(ctx context.Context, connected []client) {
	if j.server.idleSlots != nil && !j.rules.AdmitsStandbys() {
		addOnce(&j.shutOut, fmt.Sprintf("the standby of the slot %q, since no line allows replication", j.server.idleSlots[0]))
	}
	sources := []netip.Addr{{}} // the Unix socket
	for _, network := range j.rules.Networks {
		if address := network.Addr(); !address.IsLinkLocalUnicast() && j.door.reaches(address) {
			sources = append(sources, address)
		}
	}
	if slices.ContainsFunc(sources, netip.Addr.IsGlobalUnicast) {
		addOnce(&j.unchecked, "what "+Name+" does to clients on other hosts that are not connected now")
	}

	refusals := 0
	for _, c := range j.suspects(sources, connected) {
		switch demand := j.door.demandOf(ctx, c); {
		case demand == nothing || demand == aPassword && j.server.roles[c.User].password != noPassword:
			addOnce(&j.shutOut, fmt.Sprintf("%s, which is not connected now", client{Client: c}))
		case demand == refusal:
			refusals++
		}
		if refusals == mostRefusals {
			return
		}
	}
}

// suspects lists logins that the new rules refuse. Most were refused before too, so the roles that are left with the
// fewest ways in come first.
func (j *judge) suspects(sources []netip.Addr, connected []client) (logins []hba.Client) {
	waysIn := map[string]int{}
	judged := map[string][]netip.Addr{}
	for _, c := range connected {
		judged[c.User] = append(judged[c.User], c.Address)
		waysIn[c.User] = 1
	}
	for _, user := range slices.Sorted(maps.Keys(j.server.roles)) {
		for _, source := range sources {
			c, lockedOut := j.lockedOut(user, source)
			if !lockedOut {
				waysIn[user]++
			} else if !slices.Contains(judged[user], source) {
				logins = append(logins, c)
			}
		}
	}
	slices.SortStableFunc(logins, func(a, b hba.Client) int { return waysIn[a.User] - waysIn[b.User] })
	return logins
}

// lockedOut reports whether the new rules keep a role out of every database, with SSL or without. c is one such login.
func (j *judge) lockedOut(user string, source netip.Addr) (c hba.Client, _ bool) {
	role := j.server.roles[user]
	c = hba.Client{User: user, Address: source, Roles: role.memberOf}
	couldAdmit := func(rule hba.Rule) bool {
		return rule.Method != hba.Reject && (role.password != noPassword || !slices.Contains(passwordMethods, rule.Method))
	}
	for _, c.Database = range j.server.databases {
		if slices.ContainsFunc(j.rules.Deciding(c), couldAdmit) {
			return c, false
		}
	}
	if slices.Contains(j.server.databases, user) {
		c.Database = user
	}
	return c, c.Database != ""
}
