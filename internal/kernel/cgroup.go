package kernel

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

const cgroupMount = "/sys/fs/cgroup"

// Cgroups says where a process sits: a path for each version 1 controller, and under "" the unified one.
type Cgroups map[string]string

// ReadCgroups reads the cgroups of a process.
func ReadCgroups(p proc.Process) Cgroups { return p.Cgroups() }

// JoinCgroupOf moves a process into the unified cgroup of another, unless it is there.
func JoinCgroupOf(root safefile.Root, other, pid int) error {
	group := ReadCgroups(proc.Of(root, other))[""]
	if group == ReadCgroups(proc.Self(root))[""] {
		return nil
	}
	return root.Poke(path.Join(cgroupMount, path.Clean("/"+group), "cgroup.procs"), fmt.Sprint(pid))
}

// Service is the system service that the cgroup belongs to, or "".
func (c Cgroups) Service() string {
	for _, group := range []string{c[""], c["name=systemd"]} {
		for element := range strings.SplitSeq(group, "/") {
			if strings.HasSuffix(element, ".service") {
				return element
			}
		}
	}
	return ""
}

// Limit is a cap that a cgroup puts on memory.
type Limit struct {
	// File is the cgroup's file that sets the limit.
	File string `json:"File"`
	// PageSize is that of a hugetlb limit, and 0 for a limit on all memory.
	PageSize size.PageSize `json:"PageSize"`
	Max      size.Bytes    `json:"Max"`
	// Used is what a hugetlb limit has been charged so far.
	Used size.Bytes `json:"Used"`
	// Binding is false for a memory limit that leaves huge pages out of its count.
	Binding bool `json:"Binding"`
	// Nodes is set instead of Max by a cpuset.
	Nodes []Node `json:"Nodes"`
}

// OnReservations reports whether a hugetlb limit fails a mapping that is too large. The other kind lets it succeed, and
// kills the process that touches one page too many.
func (l Limit) OnReservations() bool { return strings.Contains(path.Base(l.File), ".rsvd.") }

// MemoryCountsHugePages reports whether memory.max includes huge pages, which a mount option decides.
func MemoryCountsHugePages(root safefile.Root) bool {
	return strings.Contains(root.Text("/proc/mounts"), "memory_hugetlb_accounting")
}

// Limits lists the caps on the cgroups and on all their ancestors. A hugetlb cap
// on an ancestor lets a server start and kills it with SIGBUS later.
func (c Cgroups) Limits(root safefile.Root, pools []Pool) []Limit {
	var limits []Limit
	add := func(file, usage string, limit Limit) {
		// "max" is no limit, and version 1 spells that as a number near 2^63.
		if n, err := number(root, file); err == nil && n < 1<<62 {
			used, _ := number(root, usage)
			limit.File = file
			limit.Max = size.Bytes(n)
			limit.Used = size.Bytes(used)
			limits = append(limits, limit)
		}
	}
	hugetlb := func(dir, limit, usage string) {
		for _, pool := range pools {
			for _, kind := range []string{"", "rsvd."} {
				prefix := fmt.Sprintf("%s/hugetlb.%s.%s", dir, strings.ToUpper(pool.Size.String()), kind)
				add(prefix+limit, prefix+usage, Limit{PageSize: pool.Size, Binding: true})
			}
		}
	}
	counted := MemoryCountsHugePages(root)
	for _, dir := range cgroupDirs(cgroupMount, c[""]) {
		hugetlb(dir, "max", "current")
		add(dir+"/memory.max", "", Limit{Binding: counted})
		if nodes := ParseNodes(root.Text(dir + "/cpuset.mems")); nodes != nil {
			limits = append(limits, Limit{File: dir + "/cpuset.mems", Nodes: nodes})
		}
	}
	for _, dir := range cgroupDirs(cgroupMount+"/hugetlb", c["hugetlb"]) {
		hugetlb(dir, "limit_in_bytes", "usage_in_bytes")
	}
	return limits
}

// cgroupDirs lists a cgroup's directory and those above it, outermost first.
func cgroupDirs(mount, group string) []string {
	if !path.IsAbs(group) {
		return nil
	}
	group = path.Clean(group) // a cgroup outside our namespace starts with "/.."
	dirs := []string{path.Join(mount, group)}
	for group != "/" {
		group = path.Dir(group)
		dirs = append(dirs, path.Join(mount, group))
	}
	slices.Reverse(dirs)
	return dirs
}
