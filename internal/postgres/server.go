package postgres

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/size"
)

// Phase is the state that a postmaster writes into postmaster.pid.
type Phase string

// The phases in which a server takes no connections. It is "" where the file cannot be read.
const (
	Starting Phase = "starting"
	Stopping Phase = "stopping"
)

// Server is a running postmaster.
type Server struct {
	PID     int
	Phase   Phase
	Started time.Time
	Port    int
	// Socket is the first socket directory, or else the first address.
	Socket string
	// Huge is whether it runs on huge pages. Anyone may see that; Segment takes root or the owner.
	Huge    bool
	Segment Segment
}

// Segment is a server's main shared memory. The zero value means that it could not be seen.
type Segment struct {
	Length   size.Bytes
	PageSize size.PageSize
	// Resident is how much of it is in memory, which only root can see.
	Resident size.Bytes

	huge      bool
	addresses string
}

// Ready reports whether startup and crash recovery are over.
func (s *Server) Ready() bool { return s.Phase == "ready" || s.Phase == "standby" }

// Holds is the number of pages that the server holds in one pool. It is 0 for no server.
func (s *Server) Holds(pageSize size.PageSize) size.Pages {
	if s == nil || !s.Huge || s.Segment.PageSize != pageSize {
		return 0
	}
	return pageSize.Cover(s.Segment.Length)
}

// Server finds the cluster's postmaster as it is now, or returns nil.
func (h Host) Server(i Instance) *Server {
	lock := parsePidFile(h.files(i).Text(filepath.Join(i.DataDir, "postmaster.pid")))
	// After a crash the file is stale, and its number may be anyone's.
	p, ok := h.postmaster(lock.PID)
	if !ok || !i.runsAs(p) {
		return nil
	}
	return h.describe(i, p)
}

// runsAs reports whether a postmaster is this cluster's.
func (i Instance) runsAs(p process) bool { return p.user.UID == i.Owner.UID && p.cwd == i.DataDir }

// Pin is PinPages for a server on small pages.
func (h Host) Pin(i Instance) (release func()) { return PinPages(h, i, false) }

// PinPages keeps the server's shared memory allocated until release, even once the server has gone.
// It does nothing unless the server is on the kind of pages that huge says.
func PinPages(h Host, i Instance, huge bool) (release func()) {
	if s := h.Server(i); s != nil && s.Huge == huge {
		// O_PATH holds the file behind the mapping, and gives no access to it.
		if fd, err := unix.Open(h.Root.Path(s.segmentFile()), unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			return func() { _ = unix.Close(fd) }
		}
	}
	return func() {}
}

func (s *Server) segmentFile() string { return procPath(s.PID, "map_files/"+s.Segment.addresses) }

// ScratchServer describes the caller's own postmaster in a scratch directory, where Server sees none.
func (h Host) ScratchServer(i Instance, pid int) *Server { return h.describe(i, process{pid: pid}) }

func (h Host) describe(i Instance, p process) *Server {
	s := parsePidFile(h.files(i).Text(filepath.Join(i.DataDir, "postmaster.pid")))
	if s.PID != p.pid {
		s = Server{PID: p.pid}
	}
	s.Segment = parseSmaps(h.Root.Text(procPath(p.pid, "smaps")))
	s.Huge = s.Segment.huge || s.Segment.Length == 0 && p.hugetlb
	// The postmaster touches little of the segment, so its Rss says little. The file behind the mapping knows.
	if info, err := h.Root.Stat(s.segmentFile()); err == nil && info.Mode().IsRegular() {
		s.Segment.Resident = min(size.Bytes(info.Sys().(*syscall.Stat_t).Blocks*512), s.Segment.Length)
	}
	return &s
}

// parsePidFile reads postmaster.pid, which grows line by line while the server starts.
func parsePidFile(content string) Server {
	lines := append(strings.Split(content, "\n"), make([]string, 8)...)
	var s Server
	s.PID, _ = strconv.Atoi(lines[0])
	if seconds, err := strconv.ParseInt(lines[2], 10, 64); err == nil {
		s.Started = time.Unix(seconds, 0)
	}
	s.Port, _ = strconv.Atoi(lines[3])
	if s.Socket = lines[4]; s.Socket == "" {
		s.Socket = lines[5]
	}
	if s.Socket == "*" || s.Socket == "0.0.0.0" {
		s.Socket = "localhost"
	}
	if s.Phase = Phase(strings.TrimSpace(lines[7])); s.Phase == "" && s.PID != 0 {
		s.Phase = Starting
	}
	return s
}

// parseSmaps finds the largest anonymous shared mapping. On huge pages the kernel
// calls it /anon_hugepage, on small ones /dev/zero, and /SYSV… with shared_memory_type = sysv.
func parseSmaps(smaps string) Segment {
	var largest Segment
	inLargest := false
	for line := range strings.Lines(smaps) {
		if inLargest {
			if value, ok := strings.CutPrefix(line, "KernelPageSize:"); ok {
				pageSize, _ := size.Parse(value)
				largest.PageSize, inLargest = size.PageSize(pageSize), false
			}
		}
		if !strings.Contains(line, " rw-s ") {
			continue
		}
		var from, to uint64
		fields := strings.Fields(line)
		if _, err := fmt.Sscanf(fields[0], "%x-%x", &from, &to); err != nil || len(fields) < 6 || to < from {
			continue
		}
		name, length := fields[5], size.Bytes(to-from)
		if length > largest.Length && (name == "/anon_hugepage" || name == "/dev/zero" ||
			strings.HasPrefix(name, "/SYSV")) {
			largest, inLargest = Segment{Length: length, huge: name == "/anon_hugepage",
				addresses: fmt.Sprintf("%x-%x", from, to)}, true
		}
	}
	return largest
}
