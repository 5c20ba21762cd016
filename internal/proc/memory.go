package proc

import (
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/size"
)

// Maps reports whether it has mapped a file of that name, such as a library, and whether its mappings can be read.
func (p Process) Maps(name string) (mapped, known bool) {
	maps := p.text("maps")
	return strings.Contains(maps, "/"+name), maps != ""
}

// Mapping is anonymous shared memory. The zero value is none.
type Mapping struct {
	Length   size.Bytes
	PageSize size.PageSize
	Huge     bool
	// Addresses names it among the process's mappings.
	Addresses string
}

// LargestShared is its largest anonymous shared mapping.
func (p Process) LargestShared() Mapping { return parseSmaps(p.text("smaps")) }

// The kernel's names for anonymous shared memory on huge pages, on small ones, and from System V.
const (
	hugeName   = "/anon_hugepage"
	smallName  = "/dev/zero"
	sysVPrefix = "/SYSV"
)

func parseSmaps(smaps string) (largest Mapping) {
	inLargest := false
	for line := range strings.Lines(smaps) {
		if value, found := strings.CutPrefix(line, "KernelPageSize:"); found && inLargest {
			pageSize, _ := size.Parse(value)
			largest.PageSize = size.PageSize(pageSize)
			inLargest = false
		}
		if m := parseMapping(line); m.Length > largest.Length {
			largest = m
			inLargest = true
		}
	}
	return largest
}

// parseMapping reads the first line of an entry in smaps. It gives none for any other line or kind of mapping.
func parseMapping(line string) Mapping {
	if !strings.Contains(line, " rw-s ") {
		return Mapping{}
	}
	var from, to uint64
	fields := strings.Fields(line)
	if _, err := fmt.Sscanf(fields[0], "%x-%x", &from, &to); err != nil || len(fields) < 6 || to < from {
		return Mapping{}
	}
	name := fields[5]
	if name != hugeName && name != smallName && !strings.HasPrefix(name, sysVPrefix) {
		return Mapping{}
	}
	return Mapping{Length: size.Bytes(to - from), Huge: name == hugeName, Addresses: fmt.Sprintf("%x-%x", from, to)}
}

func (p Process) fileBehind(m Mapping) string { return p.path("map_files/" + m.Addresses) }

// Resident is how much of a mapping is in memory, whichever process has touched it. Only root can see that.
func (p Process) Resident(m Mapping) size.Bytes {
	info, err := p.root.Stat(p.fileBehind(m))
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	return min(size.Bytes(info.Sys().(*syscall.Stat_t).Blocks*512), m.Length)
}

// Pin keeps a mapping's memory allocated until release, even once the process has gone. It does nothing if it cannot.
func (p Process) Pin(m Mapping) (release func()) {
	// O_PATH holds the file behind the mapping, and gives no access to it.
	fd, err := unix.Open(p.root.Path(p.fileBehind(m)), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	return func() { _ = unix.Close(fd) }
}
