package bench

import (
	"runtime"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Machine is what a benchmark ran on.
type Machine struct {
	Kernel string `json:"kernel"`
	Arch   string `json:"arch"`
	// CPU is the model, which arm64 gives only as a part number.
	CPU  string     `json:"cpu"`
	CPUs int        `json:"cpus"`
	RAM  size.Bytes `json:"memory_bytes"`
	// SharedTHP is the transparent huge page mode of shared memory, and "" in a kernel without them.
	SharedTHP string `json:"thp_shmem"`
}

func describe(root safefile.Root, facts kernel.Facts) Machine {
	m := Machine{Kernel: facts.Release, Arch: runtime.GOARCH, CPUs: runtime.NumCPU(), RAM: facts.Memory.Total}
	for line := range strings.Lines(root.Text("/proc/cpuinfo")) {
		name, value, _ := strings.Cut(line, ":")
		if name = strings.TrimSpace(name); name == "model name" || name == "CPU part" || name == "cpu" {
			m.CPU = strings.TrimSpace(value)
			break
		}
	}
	_, chosen, _ := strings.Cut(root.Text("/sys/kernel/mm/transparent_hugepage/shmem_enabled"), "[")
	m.SharedTHP, _, _ = strings.Cut(chosen, "]")
	return m
}

// BlursSides reports whether the kernel may put the small side on transparent huge pages.
func (m Machine) BlursSides() bool {
	return m.SharedTHP == "always" || m.SharedTHP == "within_size" || m.SharedTHP == "force"
}
