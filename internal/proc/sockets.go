package proc

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"net"
	"net/netip"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Sockets is the host's sockets at one moment.
type Sockets struct {
	tcp map[Socket]tcpSocket
	// byEnds finds a TCP socket by its own address and that of its peer.
	byEnds map[[2]netip.AddrPort]Socket
	// unixListeners has the path of each Unix socket that takes connections.
	unixListeners map[Socket]string
	// Err says that some sockets may be missing.
	Err error
}

type tcpSocket struct {
	local, remote netip.AddrPort
	listens       bool
	unsent        int64
}

// ReadSockets leaves out a family that the kernel does not have.
func ReadSockets(root safefile.Root) Sockets { return readSockets(root.Path("/proc")) }

// NetworkSockets is ReadSockets for the process's own network namespace.
func (p Process) NetworkSockets() Sockets { return readSockets(p.root.Path(p.dir)) }

func readSockets(dir string) Sockets {
	const (
		acceptsConnections = 1 << 16 // __SO_ACCEPTCON, in /proc/net/unix
		listening          = 10      // TCP_LISTEN, in /proc/net/tcp
	)
	all := Sockets{tcp: map[Socket]tcpSocket{}, byEnds: map[[2]netip.AddrPort]Socket{}, unixListeners: map[Socket]string{}}
	tree, err := procfs.NewFS(dir)
	if err != nil {
		all.Err = err
		return all
	}
	table, errUnix := tree.NetUNIX()
	if errUnix == nil {
		for _, row := range table.Rows {
			if row.Flags&acceptsConnections != 0 {
				all.unixListeners[Socket(row.Inode)] = row.Path
			}
		}
	}
	v4, errV4 := tree.NetTCP()  //nolint:staticcheck // its successor, netlink, cannot be read from a file tree
	v6, errV6 := tree.NetTCP6() //nolint:staticcheck // the same
	for _, err := range []error{errUnix, errV4, errV6} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			// The library's message quotes a line, which any user can choose.
			all.Err = errors.New("cannot read the table of sockets in /proc/net")
		}
	}
	for _, row := range append(v4, v6...) {
		s := tcpSocket{
			local: addrPort(row.LocalAddr, row.LocalPort), remote: addrPort(row.RemAddr, row.RemPort),
			listens: row.St == listening, unsent: int64(row.TxQueue),
		}
		all.tcp[Socket(row.Inode)] = s
		all.byEnds[[2]netip.AddrPort{s.local, s.remote}] = Socket(row.Inode)
	}
	return all
}

func addrPort(ip net.IP, port uint64) netip.AddrPort {
	address, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}

// Peer is the other end of a connection, or 0 if that is on another host.
func (all Sockets) Peer(socket Socket) Socket {
	if s, isTCP := all.tcp[socket]; isTCP {
		return all.byEnds[[2]netip.AddrPort{s.remote, s.local}]
	}
	return UnixPeer(socket)
}

// UnixPeer is the other end of a Unix socket, or 0.
func UnixPeer(socket Socket) Socket {
	const showPeer, peerAttribute = 4, 2
	return Socket(unixDiag(socket, showPeer, peerAttribute, 0))
}

// Unsent is how many bytes a socket was given that its peer has not taken.
func (all Sockets) Unsent(socket Socket) int64 {
	if s, isTCP := all.tcp[socket]; isTCP {
		return s.unsent
	}
	const showQueues, queuesAttribute = 16, 4
	return unixDiag(socket, showQueues, queuesAttribute, 1)
}

// unixDiag is one 32-bit word of an attribute of a Unix socket, or 0. /proc does not show these; see sock_diag(7).
func unixDiag(socket Socket, show uint32, attribute uint16, word int) int64 {
	const replyHead = unix.SizeofNlMsghdr + 16
	type diagRequest struct {
		Header              unix.NlMsghdr
		Family, Protocol    uint8
		Pad                 uint16
		States, Inode, Show uint32
		Cookie              uint64
	}
	request := diagRequest{Family: unix.AF_UNIX, Inode: uint32(socket), Show: show, Cookie: ^uint64(0)}
	request.Header = unix.NlMsghdr{
		Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST,
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Close(fd) }()
	order := binary.NativeEndian
	message, _ := binary.Append(nil, order, request)
	if _, err := unix.Write(fd, message); err != nil {
		return 0
	}
	// The kernel answers before the write returns. The one attribute asked for comes first: length, type, value.
	reply := make([]byte, 256)
	n, _ := unix.Read(fd, reply)
	at := replyHead + 4 + 4*word
	if n < at+4 || order.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY || order.Uint16(reply[replyHead+2:]) != attribute {
		return 0
	}
	return int64(order.Uint32(reply[at:]))
}
