package offer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/redact"
)

func listenersOf(h machine.Host, server *cluster.Server) (proc.Listeners, error) {
	return proc.ReadSockets(h.Root).ListenersOf(proc.Of(h.Root, server.PID))
}

// seeListeners needs no login. It connects only to what the postmaster itself listens on.
func (l *look) seeListeners(ctx context.Context) {
	listeners, err := listenersOf(l.host, l.Server)
	if err != nil {
		return
	}
	closed := sighting{gone, "it does not listen there"}
	l.others[cluster.AddressService] = closed
	l.others[cluster.SocketService] = closed
	for _, path := range listeners.Paths {
		s := sighting{status: given}
		if path[0] != '@' && !l.host.Files(l.Instance).Exists(cluster.InDir(l.DataDir, path)) {
			s = sighting{gone, "its file is not there"}
		}
		l.see(cluster.SocketService, path, s)
	}
	for _, address := range listeners.Addresses() {
		l.see(cluster.AddressService, address.String(), sighting{status: given})
	}

	l.see(cluster.TLSService, "", sighting{gone, "it listens on no address"})
	for _, address := range listeners.Addresses() {
		s := l.tryTLS(ctx, address)
		l.see(cluster.TLSService, "", s)
		if s.status == given || s.status == gone {
			return
		}
	}
}

// tryTLS takes a handshake that is only slow for unseen, as tryDatabase does a login.
func (l *look) tryTLS(ctx context.Context, address netip.AddrPort) sighting {
	_, err := handshake(ctx, l.host, l.Instance, address)
	switch {
	case err == nil:
		return sighting{status: given}
	case errors.Is(err, errNoTLS):
		return sighting{gone, err.Error()}
	case errors.Is(err, errSlowHandshake):
		return sighting{unseen, err.Error()}
	}
	return sighting{absent, redact.Line(err.Error())}
}

const handshakeTimeout = 3 * time.Second

var (
	errNoTLS         = errors.New("it declines a request for TLS")
	errSlowHandshake = fmt.Errorf("a TLS handshake did not end within %s", handshakeTimeout)
)

// handshake goes as far as a client does before it names a role, which the server does not log.
func handshake(ctx context.Context, h machine.Host, i cluster.Instance, listener netip.AddrPort) (tls.ConnectionState, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeTimeout, errSlowHandshake)
	defer cancel()
	state, err := startTLS(ctx, h, i, listener)
	if err != nil && ctx.Err() != nil {
		return state, context.Cause(ctx)
	}
	return state, err
}

func startTLS(ctx context.Context, h machine.Host, i cluster.Instance, listener netip.AddrPort) (tls.ConnectionState, error) {
	conn, err := h.Files(i).Dial(ctx, "tcp", reachable(listener).String())
	if err != nil {
		return tls.ConnectionState{}, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := requestTLS(conn); err != nil {
		return tls.ConnectionState{}, err
	}
	client := tls.Client(conn, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // nothing is sent through it
	defer func() { _ = client.Close() }()
	err = client.HandshakeContext(ctx)
	return client.ConnectionState(), err
}

func requestTLS(conn net.Conn) error {
	request, err := new(pgproto3.SSLRequest).Encode(nil)
	if err != nil {
		return err
	}
	if _, err := conn.Write(request); err != nil {
		return err
	}
	answer := make([]byte, 1)
	if _, err := io.ReadFull(conn, answer); err != nil {
		return err
	}
	if answer[0] != 'S' {
		return errNoTLS
	}
	return nil
}

// reachable puts the loopback address in place of a wildcard.
func reachable(listener netip.AddrPort) netip.AddrPort {
	switch listener.Addr() {
	case netip.IPv4Unspecified():
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), listener.Port())
	case netip.IPv6Unspecified():
		return netip.AddrPortFrom(netip.IPv6Loopback(), listener.Port())
	}
	return listener
}

// wildcardOf is the listener that takes the connections to an address, and to all others of its family.
func wildcardOf(address netip.AddrPort) netip.AddrPort {
	if address.Addr().Is4() {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), address.Port())
	}
	return netip.AddrPortFrom(netip.IPv6Unspecified(), address.Port())
}
