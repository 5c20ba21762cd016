package proc

import (
	"net"
	"net/netip"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Networks lists this host's addresses, each with the length of its network's prefix.
func Networks() (networks []netip.Prefix) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, err := netip.ParsePrefix(address.String()); err == nil {
			networks = append(networks, network)
		}
	}
	return networks
}

// From is the listener that a client on this host can reach from one of the host's own addresses.
func (l Listeners) From(source netip.Addr) (target netip.AddrPort, found bool) {
	if !isLocal(source) {
		return target, false
	}
	for _, listener := range l.addresses {
		switch bound := listener.Addr(); {
		case accepts(bound, source):
			return netip.AddrPortFrom(source, listener.Port()), true
		case bound.Is4() == source.Is4() && bound.IsLoopback() == source.IsLoopback():
			target = listener
		}
	}
	return target, target.IsValid()
}

// Holders finds a process that has each of the sockets open.
func Holders(root safefile.Root, wanted map[Socket]bool) map[Socket]Process {
	holders := map[Socket]Process{}
	pids, _ := PIDs(root)
	for _, pid := range pids {
		sockets, _ := Of(root, pid).Sockets()
		for _, socket := range sockets {
			if wanted[socket] {
				holders[socket] = Of(root, pid)
			}
		}
	}
	return holders
}
