package report

import (
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/policies"
)

func pooledRows(clients *policies.Clients) (rows []row) {
	for _, pause := range clients.Held {
		rows = append(rows, row{"", "holds the clients of: " + pause.String()})
	}
	if len(clients.HeldClients) > 0 {
		rows = append(rows, row{"", "waiting in PgBouncer: " + pgbouncer.Describe(clients.HeldClients)})
	}
	if len(clients.CutClients) > 0 {
		rows = append(rows, row{"", "cut off, in session mode: " + pgbouncer.Describe(clients.CutClients)})
	}
	return rows
}

type jsonPooled struct {
	Held        []jsonHeld  `json:"held"`
	HeldClients []jsonGroup `json:"pgbouncer_held"`
	CutClients  []jsonGroup `json:"pgbouncer_cut"`
}

type jsonHeld struct {
	PID       int      `json:"pid"`
	Socket    string   `json:"socket"`
	Databases []string `json:"databases"`
}

type jsonGroup struct {
	ApplicationName string `json:"application_name"`
	Address         string `json:"address"`
	Count           int    `json:"count"`
}

func pooledOf(c *policies.Clients) jsonPooled {
	j := jsonPooled{Held: []jsonHeld{}, HeldClients: jsonGroups(c.HeldClients), CutClients: jsonGroups(c.CutClients)}
	for _, pause := range c.Held {
		j.Held = append(j.Held, jsonHeld{pause.PID, pause.Socket, pause.Databases})
	}
	return j
}

func jsonGroups(groups []pgbouncer.Group) []jsonGroup {
	list := []jsonGroup{}
	for _, g := range groups {
		list = append(list, jsonGroup(g))
	}
	return list
}
