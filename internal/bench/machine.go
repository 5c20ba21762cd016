package bench

import (
	"runtime"
	"slices"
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
	CPU string `json:"cpu"`
	// CPUs counts those that the benchmark may run on.
	CPUs int        `json:"cpus"`
	RAM  size.Bytes `json:"memory_bytes"`
	// Preemption and SharedTHP, the transparent huge page mode of shared memory, are nil where nothing shows them.
	Preemption *kernel.PreemptMode `json:"preemption"`
	SharedTHP  *string             `json:"thp_shmem_enabled"`
}

func describe(root safefile.Root, facts kernel.Facts) Machine {
	m := Machine{Kernel: facts.Release, Arch: runtime.GOARCH, CPUs: runtime.NumCPU(), RAM: facts.Memory.Total}
	for line := range strings.Lines(root.Text("/proc/cpuinfo")) {
		name, value, _ := strings.Cut(line, ":")
		if slices.Contains([]string{"model name", "CPU part", "cpu"}, strings.TrimSpace(name)) {
			m.CPU = strings.TrimSpace(value)
			break
		}
	}
	platform := kernel.ReadPlatform(root)
	if platform.Preemption.Mode != "" {
		m.Preemption = &platform.Preemption.Mode
	}
	if platform.THP.Shmem != "" {
		m.SharedTHP = &platform.THP.Shmem
	}
	return m
}

// System names the kernel for a reader.
func (m Machine) System() string {
	if m.Preemption == nil {
		return "Linux " + m.Kernel
	}
	return "Linux " + m.Kernel + " (preemption " + string(*m.Preemption) + ")"
}

// BlursSides reports whether the kernel may put the small side on transparent huge pages.
func (m Machine) BlursSides() bool {
	return m.SharedTHP != nil && slices.Contains([]string{"always", "within_size", "force"}, *m.SharedTHP)
}
