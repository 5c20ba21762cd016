package connections

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/postgres/offer"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

// listenersOf lists where the server listens, and where the next one will.
func listenersOf(ctx context.Context, t hold.Target) ([]netip.AddrPort, error) {
	process := proc.Of(t.Root, t.Server.PID)
	sockets := process.NetworkSockets()
	own, err := sockets.ListenersOf(process)
	if err != nil {
		return nil, fmt.Errorf("its listeners cannot be seen: %w", err)
	}
	var next []netip.AddrPort
	if c := postmaster.Snapshot(t.Host, t.Instance); c.Server != nil && c.ConfigErr == nil {
		next = offer.NextAddresses(ctx, t.Host, c)
	}
	return withNext(own.Addresses(), next, sockets.Listening()), nil
}

// withNext adds the next listeners to the present ones. It leaves out those that another program has, which a server
// skips with a warning. all has every listener of the host.
func withNext(present, next, all []netip.AddrPort) []netip.AddrPort {
	listeners := slices.Clone(present)
	for _, wanted := range next {
		taken := slices.ContainsFunc(all, func(other netip.AddrPort) bool {
			return !slices.Contains(present, other) && overlap(other, wanted)
		})
		if !taken && !slices.Contains(listeners, wanted) {
			listeners = append(listeners, wanted)
		}
	}
	return listeners
}

// overlap reports whether another program's listener may take connections that are meant for ours.
// Its IPv6 wildcard may take IPv4 too, which PostgreSQL's never does.
func overlap(other, ours netip.AddrPort) bool {
	switch {
	case other.Port() != ours.Port():
		return false
	case other.Addr() == netip.IPv6Unspecified() || other.Addr() == ours.Addr():
		return true
	}
	eitherIsWildcard := other.Addr().IsUnspecified() || ours.Addr().IsUnspecified()
	return eitherIsWildcard && other.Addr().Is4() == ours.Addr().Is4()
}
