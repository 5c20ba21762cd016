package connections

import (
	"fmt"

	"github.com/pghuge/pghuge/internal/firewall"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/proc"
)

// Reach is whose next connection would wait, as things stand. The zero value is nobody's.
type Reach struct {
	engaged bool
	// admitted has the ports of the connections that the server's owner has made, where that user gets through.
	admitted map[int]bool
}

// ReachOf asks the kernel, since a hold that was planned may have failed.
func ReachOf(t hold.Target) (r Reach) {
	if !t.Options.HoldConnections || t.Root.Dir != "" {
		return r
	}
	r.engaged = firewall.Leased(t.Root, t.Server.PID, fmt.Sprintf("pghuge_%d_", t.Server.Port))
	if r.engaged && isWatched(t) {
		r.admitted = proc.Of(t.Root, t.Server.PID).PortsConnectedTo(t.Server.Port, t.Instance.Owner.UID)
	}
	return r
}

// Holds answers for the client that is connected from a TCP port. A Unix socket's is 0.
func (r Reach) Holds(clientPort int) bool {
	return r.engaged && clientPort > 0 && !r.admitted[clientPort]
}
