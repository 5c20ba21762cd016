package proc

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/safefile"
)

// PIDs lists every process.
func PIDs(root safefile.Root) ([]int, error) {
	dir, err := os.Open(root.Path("/proc"))
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	return slices.Sorted(slices.Values(parse.Ints(names))), nil
}

// Table has the pids of the host's processes by their Name, each list in order.
type Table map[string][]int

// List reads it. The time goes on system calls, so a crowded host's processes are shared among the CPUs.
func List(root safefile.Root) (Table, error) {
	pids, err := PIDs(root)
	if err != nil {
		return nil, err
	}
	const leastShare = 256
	share := max(len(pids)/runtime.GOMAXPROCS(0)+1, leastShare)
	names := make([]string, len(pids))
	var group sync.WaitGroup
	for from := 0; from < len(pids); from += share {
		group.Go(func() {
			for i := from; i < min(from+share, len(pids)); i++ {
				names[i] = Of(root, pids[i]).Name()
			}
		})
	}
	group.Wait()
	table := Table{}
	for i, name := range names {
		table[name] = append(table[name], pids[i])
	}
	return table, nil
}

// Matching lists, in order, the processes whose name is wanted.
func (t Table) Matching(wanted func(name string) bool) (pids []int) {
	for name, named := range t {
		if wanted(name) {
			pids = append(pids, named...)
		}
	}
	slices.Sort(pids)
	return pids
}

// Children lists the pids of its children.
func (p Process) Children() (children []int) {
	list, err := p.root.ReadFile(p.path(fmt.Sprintf("task/%d/children", p.PID())))
	if err == nil {
		return parse.Ints(strings.Fields(string(list)))
	}
	if _, exists := p.Owner(); !exists {
		return nil
	}
	// Not every kernel has that list.
	all, _ := PIDs(p.root)
	for _, pid := range all {
		if stat, err := Of(p.root, pid).Stat(); err == nil && stat.PPID == p.PID() {
			children = append(children, pid)
		}
	}
	return children
}

// HidesOthers reports whether /proc shows only the caller's own processes, as it does with hidepid.
func HidesOthers(root safefile.Root) bool { return !root.Exists(Of(root, 1).path("comm")) }

// SysVSegment is a System V shared memory segment.
type SysVSegment struct {
	Key, Bytes, Creator, Attached int
	Mode                          fs.FileMode
}

// SysVSegments lists those of the host.
func SysVSegments(root safefile.Root) (segments []SysVSegment) {
	for line := range strings.Lines(root.Text("/proc/sysvipc/shm")) {
		var s SysVSegment
		var id, lastUser int
		_, err := fmt.Sscanf(line, "%d %d %o %d %d %d %d", &s.Key, &id, &s.Mode, &s.Bytes, &s.Creator, &lastUser, &s.Attached)
		if err == nil {
			segments = append(segments, s)
		}
	}
	return segments
}

// Mount is a mounted file system.
type Mount struct{ Point, Type string }

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// Mounts lists those of the calling process, or none if they cannot be read.
func Mounts(root safefile.Root) (mounts []Mount) {
	tree, err := procfs.NewFS(root.Path("/proc"))
	if err != nil {
		return nil
	}
	all, _ := tree.GetMounts()
	for _, m := range all {
		mounts = append(mounts, Mount{Point: mountEscapes.Replace(m.MountPoint), Type: m.FSType})
	}
	return mounts
}
