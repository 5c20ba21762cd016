package kernel

import (
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Platform is what decides how much small pages cost on a host. pghuge reports it and changes none of it.
// A field that could not be read is zero.
type Platform struct {
	Release    string     `json:"Release"`
	CPUs       int        `json:"CPUs"`
	Preemption Preemption `json:"Preemption"`
	THP        THP        `json:"THP"`
}

// THP is the settings of transparent huge pages. Only Shmem applies to PostgreSQL's shared memory.
type THP struct {
	Enabled string `json:"Enabled"`
	Shmem   string `json:"Shmem"`
	Defrag  string `json:"Defrag"`
}

// ReadPlatform reads as much of the platform as this process is allowed to.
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
