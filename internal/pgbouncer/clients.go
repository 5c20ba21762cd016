package pgbouncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Group is the clients of PgBouncer that have one application_name and one address.
type Group struct {
	ApplicationName string
	// Address is "[local]" for a Unix socket.
	Address string
	Count   int
}

// Describe names the first few groups.
func Describe(groups []Group) string {
	const most = 3
	var parts []string
	others := 0
	for i, g := range groups {
		switch {
		case i >= most:
			others += g.Count
		case g.ApplicationName == "":
			parts = append(parts, fmt.Sprintf("%d unnamed from %s", g.Count, g.Address))
		default:
			parts = append(parts, fmt.Sprintf("%d %q from %s", g.Count, g.ApplicationName, g.Address))
		}
	}
	if others > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", others))
	}
	return strings.Join(parts, ", ")
}

// client is a line of SHOW CLIENTS.
type client struct {
	row
	// keepsServer says that it has a server connection until it disconnects, so that no pause gets that back.
	keepsServer bool
}

// clients lists those of the databases that are to be paused.
func (p *pooler) clients(ctx context.Context) (clients []client, err error) {
	ours := setOf(p.Databases)
	pools, err := p.console.show(ctx, "POOLS")
	if err != nil {
		return nil, err
	}
	inSessionMode := map[pool]bool{}
	for _, r := range pools {
		inSessionMode[r.pool] = r.mode == "session"
	}
	rows, err := p.console.show(ctx, "CLIENTS")
	for _, r := range rows {
		if ours[r.database] {
			itsPool := pool{r.database, cmp.Or(p.forcedUsers[r.database], r.user)}
			clients = append(clients, client{row: r, keepsServer: r.linked && (inSessionMode[itsPool] || r.replicates)})
		}
	}
	return clients, err
}

// inTransaction reports whether the client has a server connection that it will give back.
func (c client) inTransaction() bool { return c.linked && !c.keepsServer }

// runsFor reports whether the client's statement is on the server, and older than that.
func (c client) runsFor(age time.Duration) bool { return c.inTransaction() && c.wait > age }

// isHeld reports whether a pause lets the client keep its connection.
func (c client) isHeld() bool { return !c.keepsServer }

// groups adds up the chosen clients, and puts the largest group first.
func groups(clients []client, chosen func(client) bool) (all []Group) {
	counts := map[Group]int{}
	for _, c := range clients {
		if !chosen(c) {
			continue
		}
		group := Group{ApplicationName: c.application, Address: c.address}
		if c.address == "unix" {
			group.Address = "[local]"
		}
		counts[group]++
	}
	for group, count := range counts {
		group.Count = count
		all = append(all, group)
	}
	slices.SortFunc(all, func(a, b Group) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.ApplicationName, b.ApplicationName), cmp.Compare(a.Address, b.Address))
	})
	return all
}
