package policies

import (
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold/connections"
	"github.com/pghuge/pghuge/policies/config"
)

// NewConnections is what a planned restart does for clients that connect while it lasts.
type NewConnections struct {
	// HeldAddresses and HeldPort are listen_addresses and port, if connections to them are held. The restart looks again.
	HeldAddresses []string
	HeldPort      int
}

func (clients *Clients) planConnections(_ Facts, policy config.Policy, c *ClusterGoal) (findings finding.List) {
	addresses := c.ListenAddresses()
	if policy.NoConnectionHold || len(addresses) == 0 {
		return nil
	}
	if err := c.StartCheck.FirewallErr; err != nil {
		return finding.List{connections.NotHeld(c.Name, err)}
	}
	clients.HoldConnections = true
	clients.HeldAddresses = addresses
	clients.HeldPort = int(c.Config.Int("port", int64(c.Server.Port)))
	return nil
}
