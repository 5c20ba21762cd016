package kernel

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Attributes is what a process inherits from whoever starts it. The zero value is unknown.
type Attributes struct {
	// Limits has the soft and the hard limit of each resource, in the kernel's order.
	Limits []unix.Rlimit `json:"limits,omitempty"`
	Nice   int           `json:"nice,omitempty"`
	// CPUs is a list such as "0-3,8".
	CPUs string `json:"cpus,omitempty"`
}

// ReadAttributes reads the attributes of a process.
func ReadAttributes(p proc.Process) Attributes {
	stat, _ := p.Stat() // a process that has ended has no limits either, which marks its attributes as unknown
	return Attributes{Limits: p.Limits(), Nice: stat.Nice, CPUs: p.Status().CPUs()}
}

// resources has prlimit(1)'s names, in the kernel's order.
var resources = []string{"cpu", "fsize", "data", "stack", "core", "rss", "nproc", "nofile", "memlock", "as", "locks",
	"sigpending", "msgqueue", "nice", "rtprio", "rttime"}

// Give sets the attributes on a process of another user. Without CAP_SYS_RESOURCE only that user
// may set its limits, and raise no hard one: asOwner then runs a command as that user.
func (a Attributes) Give(root safefile.Root, pid int, asOwner func(args ...string) error) error {
	if a.Limits == nil {
		return nil
	}
	var errs []error
	var options []string
	now := proc.Of(root, pid).Limits()
	for i, limit := range a.Limits[:min(len(a.Limits), len(now), len(resources))] {
		if limit == now[i] || unix.Prlimit(pid, i, &limit, nil) == nil {
			continue
		}
		hard := min(limit.Max, now[i].Max)
		options = append(options, fmt.Sprintf("--%s=%d:%d", resources[i], min(limit.Cur, hard), hard))
		if hard < limit.Max {
			errs = append(errs, fmt.Errorf("its hard limit on %s, which is above pghuge's", resources[i]))
		}
	}
	if options != nil {
		if err := asOwner(append([]string{"prlimit", fmt.Sprint("--pid=", pid)}, options...)...); err != nil {
			errs = append(errs, fmt.Errorf("its resource limits: %w", err))
		}
	}
	if err := unix.Setpriority(unix.PRIO_PROCESS, pid, a.Nice); err != nil {
		errs = append(errs, fmt.Errorf("its nice value: %w", err))
	}
	var cpus unix.CPUSet
	for _, cpu := range ParseNodes(a.CPUs) {
		cpus.Set(int(cpu))
	}
	if err := unix.SchedSetaffinity(pid, &cpus); err != nil {
		errs = append(errs, fmt.Errorf("its CPU affinity: %w", err))
	}
	return errors.Join(errs...)
}
