package kernel

import (
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Platform is what decides how much small pages cost on a host. pghuge reports it and changes none of it.
// A field that could not be read is zero.
type Platform struct {
	Release    string
	CPUs       int
	Preemption Preemption
	THP        THP
}

// THP is the settings of transparent huge pages. Only Shmem applies to PostgreSQL's shared memory.
type THP struct{ Enabled, Shmem, Defrag string }

// ReadPlatform reads what it is allowed to.
func ReadPlatform(root safefile.Root) Platform {
	release := root.Text("/proc/sys/kernel/osrelease")
	chosen := func(name string) string {
		_, rest, _ := strings.Cut(root.Text("/sys/kernel/mm/transparent_hugepage/"+name), "[")
		value, _, _ := strings.Cut(rest, "]")
		return value
	}
	return Platform{
		Release: release,
		// A CPU that is offline has no topology.
		CPUs:       len(root.Glob("/sys/devices/system/cpu/cpu[0-9]*/topology")),
		Preemption: readPreemption(root, release),
		THP:        THP{chosen("enabled"), chosen("shmem_enabled"), chosen("defrag")},
	}
}

// Major is the first number of the release, or 0.
func (p Platform) Major() int {
	first, _, _ := strings.Cut(p.Release, ".")
	major, _ := strconv.Atoi(first)
	return major
}

// ReadOvercommit is how many surplus pages the kernel may add to a pool when a mapping finds it short.
func ReadOvercommit(root safefile.Root, pageSize size.PageSize) size.Pages {
	n, _ := number(root, poolsDir+"/"+dirName(pageSize)+"/nr_overcommit_hugepages")
	return size.Pages(min(n, 1<<40)) // "no limit" is written as a huge number, which must not overflow a sum
}
