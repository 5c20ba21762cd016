package pgbouncer

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/pghuge/pghuge/internal/safefile"
)

// listeners is where a process takes connections. Its settings may say otherwise by now.
type listeners struct {
	paths     []string
	addresses []netip.AddrPort
}

// sockets is the host's listening sockets, by what /proc shows for a descriptor of one.
type sockets struct {
	paths     map[string]string
	addresses map[string]netip.AddrPort
}

func readSockets(proc procfs.FS) sockets {
	const acceptsConnections, listening = 1 << 16, 10
	all := sockets{map[string]string{}, map[string]netip.AddrPort{}}
	descriptor := func(inode uint64) string { return fmt.Sprintf("socket:[%d]", inode) }
	if table, err := proc.NetUNIX(); err == nil {
		for _, row := range table.Rows {
			if row.Flags&acceptsConnections != 0 && strings.Contains(row.Path, socketPrefix) {
				all.paths[descriptor(row.Inode)] = row.Path
			}
		}
	}
	v4, _ := proc.NetTCP()  //nolint:staticcheck // its successor, netlink, cannot be read from a file tree
	v6, _ := proc.NetTCP6() //nolint:staticcheck // the same
	for _, row := range append(v4, v6...) {
		if ip, ok := netip.AddrFromSlice(row.LocalAddr); ok && row.St == listening {
			all.addresses[descriptor(row.Inode)] = netip.AddrPortFrom(ip.Unmap(), uint16(row.LocalPort))
		}
	}
	return all
}

func (s sockets) of(p procfs.Proc) (l listeners, err error) {
	descriptors, err := p.FileDescriptorTargets()
	for _, descriptor := range descriptors {
		if path, ok := s.paths[descriptor]; ok {
			l.paths = append(l.paths, path)
		} else if address, ok := s.addresses[descriptor]; ok {
			l.addresses = append(l.addresses, address)
		}
	}
	return l, err
}

const socketPrefix = ".s.PGSQL."

// reachedBy reports whether a host and a port, as a database's entry has them, lead to one of the listeners.
func (l listeners) reachedBy(ctx context.Context, files safefile.Root, host, port string) bool {
	if strings.HasPrefix(host, "/") || strings.HasPrefix(host, "@") {
		wanted := filepath.Join(host, socketPrefix+port)
		return slices.ContainsFunc(l.paths, func(path string) bool { return sameSocket(files, path, wanted) })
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
		if slices.ContainsFunc(onPort, func(a netip.AddrPort) bool {
			return a.Addr() == ip || a.Addr().IsUnspecified() && a.Addr().Is4() == ip.Is4() && isLocal(ip)
		}) {
			return true
		}
	}
	return false
}

// sameSocket sees through links, such as /var/run.
func sameSocket(files safefile.Root, a, b string) bool {
	first, errA := files.Stat(a)
	second, errB := files.Stat(b)
	return a == b || errA == nil && errB == nil && os.SameFile(first, second)
}

func isLocal(ip netip.Addr) bool {
	own, _ := net.InterfaceAddrs()
	return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == ip
	})
}
