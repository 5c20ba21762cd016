package offer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// listenEntry is one of listen_addresses, as the next start would find it.
type listenEntry struct {
	name string
	// addresses is what it stands for, and bindable those of them that this host has.
	addresses, bindable []netip.Addr
	// unknown says that the lookup has failed, with no clear answer.
	unknown bool
}

func (e listenEntry) isHostName() bool {
	_, err := netip.ParseAddr(e.name)
	return err != nil && e.name != "*"
}

func listenNames(c *cluster.Cluster) []string {
	return pgconf.SplitList(c.Config.Value("listen_addresses", "localhost"))
}

func nextListeners(ctx context.Context, h machine.Host, c *cluster.Cluster) (entries []listenEntry) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, name := range listenNames(c) {
		e := listenEntry{name: name}
		e.addresses, e.unknown = resolve(ctx, h, c, name)
		e.bindable = slices.DeleteFunc(slices.Clone(e.addresses), func(a netip.Addr) bool { return !canBind(a) })
		entries = append(entries, e)
	}
	return entries
}

// resolve asks the C library for a host name, as the server will. That has more sources than a static binary.
func resolve(ctx context.Context, h machine.Host, c *cluster.Cluster, name string) (addresses []netip.Addr, unknown bool) {
	if address, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{address.Unmap()}, false
	}
	switch name {
	case "*":
		return []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}, false
	case "localhost":
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, false
	}
	// Without -A, getent leaves out a family in which the host has only a loopback address. The server does not.
	const notFound = 2
	result, err := h.Run.Run(ctx, command.Spec{Args: []string{"getent", "-A", "ahosts", "--", name}, User: &c.Owner})
	if exit, ended := errors.AsType[*exec.ExitError](err); ended && exit.ExitCode() != notFound {
		result, err = h.Run.Run(ctx, command.Spec{Args: []string{"getent", "ahosts", "--", name}, User: &c.Owner})
	}
	for word := range strings.FieldsSeq(result.Stdout) {
		if address, err := netip.ParseAddr(word); err == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	exit, ended := errors.AsType[*exec.ExitError](err)
	return addresses, err != nil && (!ended || exit.ExitCode() != notFound)
}

// canBind binds a socket that takes no connections, so that ip_nonlocal_bind counts as it will for the server.
func canBind(address netip.Addr) bool {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, 0)))
	if err == nil {
		_ = conn.Close()
	}
	return !errors.Is(err, unix.EADDRNOTAVAIL) && !errors.Is(err, unix.EAFNOSUPPORT) && !errors.Is(err, unix.ENODEV)
}

func hasAddress(addresses []netip.Addr, wanted netip.Addr) bool {
	return slices.ContainsFunc(addresses, func(a netip.Addr) bool {
		return a.WithZone("") == wanted || a.IsUnspecified() && a.Is4() == wanted.Is4()
	})
}

// checkAddresses finds an address that the next start would skip. A start that has one other only logs a warning.
// What an edit of listen_addresses takes away is a pending change, and is judged as one.
func (f *forecast) checkAddresses(ctx context.Context) {
	alwaysThere := func(name string) bool {
		return slices.Contains([]string{"*", "localhost", "127.0.0.1", "0.0.0.0"}, name)
	}
	if !slices.ContainsFunc(listenNames(f.Cluster), func(name string) bool { return !alwaysThere(name) }) {
		return
	}
	entries := nextListeners(ctx, f.host, f.Cluster)
	listeners, err := listenersOf(f.host, f.Server)
	if err != nil || slices.ContainsFunc(entries, func(e listenEntry) bool { return e.unknown }) {
		f.cannotCheck("each of its listen_addresses")
		return
	}
	if !slices.ContainsFunc(entries, func(e listenEntry) bool { return len(e.bindable) > 0 }) {
		return // the start would fail
	}
	rows, _ := f.said.rows(listenQuery)
	running := listenNames(f.Cluster)
	if len(rows) == 1 {
		running = pgconf.SplitList(rows[0][0])
	}
	unedited := len(rows) == 1 && slices.Equal(running, listenNames(f.Cluster))
	for _, listener := range listeners.Addresses() {
		if why := whySkipped(entries, listener.Addr(), unedited); why != "" {
			f.atRisk(cluster.AddressService, listener.String(), "%s", why)
		}
	}
	for _, e := range entries {
		if len(e.bindable) == 0 && !slices.Contains(running, e.name) {
			f.atRisk(cluster.AddressService, e.name, "it is new in listen_addresses, and is no address of this host")
		}
	}
}

// whySkipped is "" for an address that the next start would listen on, or that an edit has taken away.
func whySkipped(entries []listenEntry, address netip.Addr, unedited bool) string {
	if slices.ContainsFunc(entries, func(e listenEntry) bool { return hasAddress(e.bindable, address) }) {
		return ""
	}
	if slices.ContainsFunc(entries, func(e listenEntry) bool { return hasAddress(e.addresses, address) }) {
		return "this host no longer has that address"
	}
	if at := slices.IndexFunc(entries, func(e listenEntry) bool { return len(e.addresses) == 0 }); at >= 0 {
		return fmt.Sprintf("%q, in listen_addresses, no longer resolves", entries[at].name)
	}
	movedName := func(e listenEntry) bool { return e.isHostName() && e.name != "localhost" }
	if at := slices.IndexFunc(entries, movedName); at >= 0 && unedited {
		return fmt.Sprintf("no name in listen_addresses, such as %q, resolves to it any more", entries[at].name)
	}
	return ""
}
