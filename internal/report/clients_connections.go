package report

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/hold/connections"
	"github.com/pghuge/pghuge/policies"
)

func connectionRows(clients *policies.Clients) (rows []row) {
	if !clients.HoldConnections {
		return nil
	}
	return []row{{"", fmt.Sprintf("holds new TCP connections: to port %d on %s, for at most %s",
		clients.HeldPort, strings.Join(clients.HeldAddresses, ", "), connections.Bound)}}
}

type jsonConnections struct {
	// NewConnections is null if they are not held.
	NewConnections *jsonHeldConnections `json:"new_connections"`
}

type jsonHeldConnections struct {
	Addresses  []string `json:"listen_addresses"`
	Port       int      `json:"port"`
	MaxSeconds float64  `json:"max_seconds"`
}

func connectionsOf(clients *policies.Clients) jsonConnections {
	if !clients.HoldConnections {
		return jsonConnections{}
	}
	return jsonConnections{&jsonHeldConnections{clients.HeldAddresses, clients.HeldPort, connections.Bound.Seconds()}}
}
