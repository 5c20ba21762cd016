package proc

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

// socketPrefix and the port are the name of a Unix socket that speaks PostgreSQL's protocol.
const socketPrefix = ".s.PGSQL."

// Listeners is where a server or a pooler takes connections. Its settings may say otherwise by now.
type Listeners struct {
	Paths     []string
	addresses []netip.AddrPort
}

// ListenersOf picks the sockets that a process listens on.
func (all Sockets) ListenersOf(p Process) (l Listeners, err error) {
	own, err := p.Sockets()
	for _, socket := range own {
		if path := all.unixListeners[socket]; strings.Contains(path, socketPrefix) {
			l.Paths = append(l.Paths, path)
		} else if s := all.tcp[socket]; s.listens {
			l.addresses = append(l.addresses, s.local)
		}
	}
	return l, cmp.Or(err, all.Err)
}

// Listening lists the addresses of every process's TCP listeners.
func (all Sockets) Listening() (addresses []netip.AddrPort) {
	for _, s := range all.tcp {
		if s.listens {
			addresses = append(addresses, s.local)
		}
	}
	return addresses
}

// ReachedBy reports whether a host and a port, as a pooler's configuration has them, lead to one of the listeners.
// A socket's directory is looked up in files.
func (l Listeners) ReachedBy(ctx context.Context, files safefile.Root, host, port string) bool {
	if strings.HasPrefix(host, "/") || strings.HasPrefix(host, "@") {
		wanted := filepath.Join(host, socketPrefix+port)
		return slices.ContainsFunc(l.Paths, func(path string) bool { return sameSocket(files, path, wanted) })
	}
	onPort := slices.DeleteFunc(slices.Clone(l.addresses), func(a netip.AddrPort) bool {
		return strconv.Itoa(int(a.Port())) != port
	})
	if len(onPort) == 0 {
		return false
	}
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, ip := range ips {
		ip = ip.Unmap().WithZone("")
		if slices.ContainsFunc(onPort, func(a netip.AddrPort) bool { return accepts(a.Addr(), ip) }) {
			return true
		}
	}
	return false
}

// accepts reports whether a socket that is bound to an address takes the connections to ip.
func accepts(bound, ip netip.Addr) bool {
	if bound.IsUnspecified() {
		return bound.Is4() == ip.Is4() && isLocal(ip)
	}
	return bound == ip
}

// sameSocket sees through links, such as /var/run.
func sameSocket(files safefile.Root, a, b string) bool {
	if a == b {
		return true
	}
	first, errA := files.Stat(a)
	second, errB := files.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func isLocal(ip netip.Addr) bool {
	return ip.IsLoopback() || ip.IsUnspecified() ||
		slices.ContainsFunc(Networks(), func(network netip.Prefix) bool { return network.Addr() == ip })
}

// Addresses lists the TCP listeners.
func (l Listeners) Addresses() []netip.AddrPort { return l.addresses }
