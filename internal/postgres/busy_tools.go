package postgres

import (
	"encoding/binary"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// connectedTools finds the dump and backup programs of this host whose connection ends in one of the children.
// Their command lines would not tell which server they use, and may hold a password.
func (h Host) connectedTools(children []child) (seen []sighting) {
	tools, _ := h.processes(func(name string) bool { return backupTools[name] != Work{} })
	if len(tools) == 0 {
		return nil
	}
	peers := tcpPeers(h.Root.Text("/proc/net/tcp") + "\n" + h.Root.Text("/proc/net/tcp6"))
	backends := map[int64]int{}
	for _, p := range children {
		if peerInTitle.MatchString(p.title) {
			for _, inode := range h.sockets(p.pid) {
				backends[inode] = p.pid
			}
		}
	}
	for _, tool := range tools {
		work, stillRuns := backupTools[h.processName(tool.PID)]
		for _, inode := range h.sockets(tool.PID) {
			peer, isTCP := peers[inode]
			if !isTCP {
				peer = unixPeer(inode)
			}
			if backend, ours := backends[peer]; ours && stillRuns {
				seen = append(seen, sighting{Work: work, pid: backend, age: h.processAge(backend)})
			}
		}
	}
	return seen
}

// sockets lists the inodes of a process's sockets, but for its standard streams, which may lead to the journal.
func (h Host) sockets(pid int) (inodes []int64) {
	entries, _ := os.ReadDir(h.Root.Path(procPath(pid, "fd")))
	for _, entry := range entries {
		target, _ := h.Root.Readlink(procPath(pid, "fd/"+entry.Name()))
		if inode, ok := strings.CutPrefix(target, "socket:["); ok && atoi(entry.Name()) > 2 {
			inodes = append(inodes, atoi(strings.TrimSuffix(inode, "]")))
		}
	}
	return inodes
}

// tcpPeers reads /proc/net/tcp, and gives for a socket's inode that of the other end, or 0 if that is on another host.
func tcpPeers(table string) map[int64]int64 {
	const local, remote, inode = 1, 2, 9
	byEnds := map[[2]string]int64{}
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > inode {
			byEnds[[2]string{fields[local], fields[remote]}] = atoi(fields[inode])
		}
	}
	peers := map[int64]int64{}
	for ends, own := range byEnds {
		peers[own] = byEnds[[2]string{ends[1], ends[0]}]
	}
	return peers
}

// unixPeer is the inode of the other end of a Unix socket, or 0. /proc does not show it; see sock_diag(7).
func unixPeer(inode int64) int64 {
	const showPeer, peerAttribute, replyHead = 4, 2, unix.SizeofNlMsghdr + 16
	type diagRequest struct {
		Header              unix.NlMsghdr
		Family, Protocol    uint8
		Pad                 uint16
		States, Inode, Show uint32
		Cookie              uint64
	}
	request := diagRequest{Family: unix.AF_UNIX, Inode: uint32(inode), Show: showPeer, Cookie: ^uint64(0)}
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
	if n < replyHead+8 || order.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY ||
		order.Uint16(reply[replyHead+2:]) != peerAttribute {
		return 0
	}
	return int64(order.Uint32(reply[replyHead+4:]))
}
