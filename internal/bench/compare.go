package bench

import (
	"errors"
	"fmt"
	"strings"
)

// ErrNotComparable marks two runs that differ in more than the software beneath PostgreSQL.
var ErrNotComparable = errors.New("the runs are not comparable")

// Comparison is a run against an earlier one, each kind of page against itself.
type Comparison struct {
	// Baseline is the machine as it was then.
	Baseline  Machine `json:"baseline"`
	Small     Changes `json:"small"`
	Huge      Changes `json:"huge"`
	Tolerance float64 `json:"tolerance_percent"`
	// Regressed lists the sides whose throughput fell by more than both the noise and Tolerance.
	Regressed []Side `json:"regressed"`
}

// comparableTo needs no rounds yet, so that a refusal comes before the load.
func (r Result) comparableTo(baseline Result) error {
	var differences []string
	differ := func(what string, then, now any) {
		if then != now {
			differences = append(differences, fmt.Sprintf("%s was %v and is %v", what, then, now))
		}
	}
	then := baseline.Settings
	now := r.Settings
	differ("--workload", then.Workload, now.Workload)
	differ("--shared-buffers", then.SharedBuffers.Exact(), now.SharedBuffers.Exact())
	differ("--scale", then.Scale, now.Scale)
	differ("--clients", then.Clients, now.Clients)
	differ("--seconds", then.Seconds, now.Seconds)
	differ("--page-size", then.PageSize, now.PageSize)
	differ("PostgreSQL's major version", baseline.Postgres.Major, r.Postgres.Major)
	differ("the architecture", baseline.Machine.Arch, r.Machine.Arch)
	differ("the CPU model", baseline.Machine.CPU, r.Machine.CPU)
	differ("the number of CPUs", baseline.Machine.CPUs, r.Machine.CPUs)
	// Each kernel keeps a slightly different amount for itself.
	change := r.Machine.RAM - baseline.Machine.RAM
	if max(change, -change) > r.Machine.RAM/20 {
		differ("RAM", baseline.Machine.RAM, r.Machine.RAM)
	}
	if differences != nil {
		return fmt.Errorf("%w: %s. Run it as it was run then, or save a new baseline", ErrNotComparable,
			strings.Join(differences, ", "))
	}
	return nil
}

// Compare judges by throughput alone: with a fixed number of clients, mean latency is its inverse.
// tolerance is a percentage.
func (r Result) Compare(baseline Result, tolerance float64) Comparison {
	c := Comparison{Baseline: baseline.Machine, Tolerance: tolerance, Regressed: []Side{}}
	judge := func(side Side) Changes {
		all := changes(baseline.side(side), r.side(side))
		if !all.TPS.WithinNoise && all.TPS.Percent < -tolerance {
			c.Regressed = append(c.Regressed, side)
		}
		return all
	}
	c.Small = judge(Small)
	c.Huge = judge(Huge)
	return c
}

// On is the changes on one side.
func (c Comparison) On(side Side) Changes {
	if side == Huge {
		return c.Huge
	}
	return c.Small
}
