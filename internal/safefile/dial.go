package safefile

import (
	"context"
	"errors"
	"net"
	"strings"
)

// Dial connects to a socket, whose server then sees the tree's user as its peer.
// An address is a path, an abstract name behind "@", or host:port.
func (r Root) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if strings.HasPrefix(address, "/") {
		address = r.Path(address)
	} else if r.Dir != "" {
		return nil, errors.New(address + " is outside the tree")
	}
	// Racing a name's addresses would connect from other threads, which have root's rights.
	dialer := net.Dialer{FallbackDelay: -1}
	return get(r, func() (net.Conn, error) { return dialer.DialContext(ctx, network, address) })
}
