package report

import (
	"fmt"

	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// clientRows says what a planned restart does for clients. A command's arguments can hold a password.
func clientRows(c policies.ClusterPlan) (rows []row) {
	clients := c.Clients
	if clients == nil {
		return nil
	}
	if len(clients.Before) > 0 {
		rows = append(rows, row{"", "runs before the stop: " + clients.Before[0]})
	}
	rows = append(rows, pooledRows(clients)...)
	rows = append(rows, connectionRows(clients)...)
	rows = append(rows, sessionRows(clients)...)
	if len(clients.After) > 0 {
		rows = append(rows, row{"", "runs after the start: " + clients.After[0]})
	}
	if clients.Prewarm {
		text := fmt.Sprintf("re-warms: what is in its cache, up to %s", clients.Cache.Exact())
		if c.Replication.Standby {
			text += ", where pg_buffercache and pg_prewarm are installed"
		}
		rows = append(rows, row{"", text})
	}
	return rows
}

func cost(r plan.Restart) string {
	text := "stopped, and not back"
	if r.OutageSeconds != nil {
		text = fmt.Sprintf("away for %.2f s", *r.OutageSeconds)
	}
	if r.ClientsHeld > 0 {
		text += ", " + plural.Of(r.ClientsHeld, "client") + " held in PgBouncer"
	}
	if r.BlocksNoted != nil && r.BlocksRewarmed != nil {
		text += fmt.Sprintf(", %d of %d cached blocks re-warmed", *r.BlocksRewarmed, *r.BlocksNoted)
	}
	return text + cutText(r.Cut)
}

type jsonClients struct {
	jsonPooled
	jsonConnections
	jsonSessions
	Before  *string    `json:"before"`
	After   *string    `json:"after"`
	Prewarm size.Bytes `json:"prewarm_bytes"`
}

func clientsOf(c *policies.Clients) *jsonClients {
	if c == nil {
		return nil
	}
	program := func(words []string) *string {
		if len(words) == 0 {
			return nil
		}
		return &words[0]
	}
	return &jsonClients{
		jsonPooled: pooledOf(c), jsonConnections: connectionsOf(c), jsonSessions: sessionsOf(c),
		Before: program(c.Before), After: program(c.After), Prewarm: c.Cache,
	}
}
