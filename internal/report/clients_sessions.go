package report

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// mostNamed bounds the clients that one line names. The JSON has them all.
const mostNamed = 3

func sessionRows(clients *policies.Clients) (rows []row) {
	var held, cutOff []plan.Sessions
	for _, direct := range clients.Direct {
		if direct.Held {
			held = append(held, direct.Sessions)
		} else {
			cutOff = append(cutOff, direct.Sessions)
		}
	}
	if len(held) > 0 {
		rows = append(rows, row{"", "ends between two transactions, and holds as they reconnect: " + named(held)})
	}
	if len(cutOff) > 0 {
		rows = append(rows, row{"", "cuts off, and refuses until it is back: " + named(cutOff)})
	}
	return rows
}

// named lists the first few, and counts the connections of the rest.
func named(all []plan.Sessions) string {
	var parts []string
	shown := min(len(all), mostNamed)
	for _, s := range all[:shown] {
		name := fmt.Sprintf("of %q", s.ApplicationName)
		if s.ApplicationName == "" {
			name = "unnamed"
		}
		place := "from " + s.Address
		if s.Address == cluster.UnixSocket {
			place = "on the Unix socket"
		}
		parts = append(parts, fmt.Sprintf("%d %s %s", s.Count, name, place))
	}
	others := 0
	for _, s := range all[shown:] {
		others += s.Count
	}
	if others > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", others))
	}
	return strings.Join(parts, ", ")
}

// cutText is "" if no connection is known to have been cut.
func cutText(cut []plan.Sessions) string {
	if len(cut) == 0 {
		return ""
	}
	count := 0
	inTransaction := 0
	for _, c := range cut {
		count += c.Count
		inTransaction += c.InTransaction
	}
	return fmt.Sprintf("; %s cut, %d in a transaction: %s", plural.Of(count, "connection"), inTransaction, named(cut))
}

type jsonSessions struct {
	Direct []jsonDirect `json:"direct"`
}

type jsonDirect struct {
	ApplicationName string `json:"application_name"`
	Address         string `json:"address"`
	Count           int    `json:"count"`
	Held            bool   `json:"held"`
}

func sessionsOf(c *policies.Clients) jsonSessions {
	j := jsonSessions{Direct: []jsonDirect{}}
	for _, d := range c.Direct {
		j.Direct = append(j.Direct, jsonDirect{d.ApplicationName, d.Address, d.Count, d.Held})
	}
	return j
}
