package offer

import (
	"context"
	"net/netip"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
)

// NextAddresses lists where the start that follows a running server would try to listen.
func NextAddresses(ctx context.Context, h machine.Host, c *cluster.Cluster) (addresses []netip.AddrPort) {
	port := uint16(c.Config.Int("port", int64(c.Server.Port)))
	for _, entry := range nextListeners(ctx, h, c) {
		for _, address := range entry.addresses {
			addresses = append(addresses, netip.AddrPortFrom(address.WithZone(""), port))
		}
	}
	return addresses
}
