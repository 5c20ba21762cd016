package safefile

import (
	"context"
	"errors"
	"net"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// DialPriority is the SO_PRIORITY by which a firewall rule tells our connections from clients'. Setting it takes no
// privilege, no IP_TOS leads to it, and unlike a mark it changes no route.
const DialPriority = 5

// Dial connects to a socket, whose server then sees the tree's user as its peer.
// An address is a path, an abstract name behind "@", or host:port.
func (r Root) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if strings.HasPrefix(address, "/") {
		address = r.Path(address)
	} else if r.Dir != "" {
		return nil, errors.New(address + " is outside the tree")
	}
	// Racing a name's addresses would connect from other threads, which have root's rights.
	dialer := net.Dialer{FallbackDelay: -1, Control: setPriority}
	return get(r, func() (net.Conn, error) { return dialer.DialContext(ctx, network, address) })
}

func setPriority(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PRIORITY, DialPriority) // without it we wait as a client does
	})
}
