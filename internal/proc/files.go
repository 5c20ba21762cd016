package proc

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// OpenFiles is what its descriptors lead to, by their numbers: a path, or a name such as "socket:[811]".
func (p Process) OpenFiles() (map[int]string, error) {
	entries, err := os.ReadDir(p.root.Path(p.path("fd")))
	if err != nil {
		return nil, err
	}
	files := map[int]string{}
	for _, entry := range entries {
		number, err := strconv.Atoi(entry.Name())
		if target := p.link("fd/" + entry.Name()); err == nil && target != "" {
			files[number] = target
		}
	}
	return files, nil
}

// Stderr is what its standard error leads to. For a file that has been removed, it is the path that the file had.
func (p Process) Stderr() string { return strings.TrimSuffix(p.link("fd/2"), deleted) }

// Socket is the inode of a socket.
type Socket uint64

// Sockets lists those that it has open, in the order of their descriptors.
// The standard streams are left out, since they may lead to the journal.
func (p Process) Sockets() (sockets []Socket, err error) {
	files, err := p.OpenFiles()
	for _, number := range slices.Sorted(maps.Keys(files)) {
		var socket Socket
		if _, err := fmt.Sscanf(files[number], "socket:[%d]", &socket); err == nil && number > unix.Stderr {
			sockets = append(sockets, socket)
		}
	}
	return sockets, err
}
