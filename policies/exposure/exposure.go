// Package exposure judges how a cluster stands to the slowdown that a preempting kernel brings on small pages.
package exposure

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// Verdict says how a cluster stands to the slowdown that a preempting kernel brings on small pages.
type Verdict string

// The verdicts.
const (
	Protected           Verdict = "protected"
	Exposed             Verdict = "exposed"
	ExposedAfterUpgrade Verdict = "exposed_after_upgrade"
	LowRisk             Verdict = "low_risk"
	Undecided           Verdict = "unknown"
)

// Rules of thumb, set well below the one published case. docs/regression.md gives the reasons.
const (
	largeSegment      = 8 * size.GB
	manyCPUs          = 16
	connectionsPerCPU = 2
	// lastWithFreelist is the last PostgreSQL that takes a spinlock to hand out an unused buffer.
	lastWithFreelist = 18
	// firstPreempting is the first Linux whose mainline has only the lazy and full modes.
	firstPreempting = 7
)

// Exposure is a verdict with its reason, and the cluster's figures behind it. A figure that could not be read is 0.
type Exposure struct {
	Verdict        Verdict
	Reason         string
	SharedMemory   size.Bytes
	MaxConnections int64
}

// Judge gives a cluster its verdict. It goes by the connections that the cluster
// admits and not by those of the moment, so that it is the same by day and by night.
func Judge(p kernel.Platform, c *cluster.Cluster) Exposure {
	var e Exposure
	if c.ConfigErr == nil {
		e.SharedMemory = c.Need.Bytes
		e.MaxConnections = c.Config.Int("max_connections", 100)
	}
	if c.Server != nil {
		e.SharedMemory = max(e.SharedMemory, c.Server.Segment.Length)
	}
	e.Verdict, e.Reason = e.judge(p, c)
	return e
}

func (e Exposure) judge(p kernel.Platform, c *cluster.Cluster) (Verdict, string) {
	switch {
	case c.Server != nil && c.Server.Huge:
		return Protected, "its shared memory is on huge pages, where the regression does not appear"
	case c.Server == nil && c.ConfigErr == nil && c.Mode == pgconf.On:
		return Protected, "with huge_pages = on it starts on huge pages or not at all"
	}

	var mild, unseen []string
	weigh := func(what string, value, threshold int64, below string) {
		if value <= 0 {
			unseen = append(unseen, what)
		} else if value < threshold {
			mild = append(mild, below)
		}
	}
	weigh("the size of its shared memory", int64(e.SharedMemory), int64(largeSegment),
		fmt.Sprintf("%s of shared memory is under %s", e.SharedMemory, largeSegment.Exact()))
	weigh("the number of CPUs", int64(p.CPUs), manyCPUs, fmt.Sprintf("the host has fewer than %d CPUs", manyCPUs))
	weigh("its max_connections", e.MaxConnections, int64(connectionsPerCPU*p.CPUs),
		fmt.Sprintf("max_connections = %d is under %d for each CPU", e.MaxConnections, connectionsPerCPU))
	if c.Version > lastWithFreelist {
		mild = append(mild, fmt.Sprintf("PostgreSQL after %d has no buffer freelist to spin on", lastWithFreelist))
	}
	mode := p.Preemption.Mode
	if mode == "" {
		unseen = append(unseen, "the preemption mode")
	}

	load := fmt.Sprintf("%s on small pages for up to %d connections on %d CPUs", e.SharedMemory, e.MaxConnections, p.CPUs)
	switch {
	case len(mild) > 0:
		return LowRisk, strings.Join(mild, ", and ")
	case len(unseen) > 0:
		return Undecided, "cannot see " + strings.Join(unseen, " or ")
	case mode == kernel.PreemptLazy || mode == kernel.PreemptFull:
		return Exposed, fmt.Sprintf("%s, under %s preemption", load, mode)
	case p.Preemption.Source == kernel.FromCmdline && p.Major() >= firstPreempting:
		return Undecided, fmt.Sprintf("%s; only preempt=%s speaks for the mode, and mainline %d.0 and later reject that", load, mode, firstPreempting)
	}
	return ExposedAfterUpgrade, fmt.Sprintf("%s; preemption is %s now, a mode that mainline %d.0 and later lack", load,
		mode, firstPreempting)
}
