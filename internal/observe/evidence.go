package observe

import (
	"context"
	"fmt"
	"github.com/pghuge/pghuge/policies/config"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/usage"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
)

// Evidence is what the servers are doing, by data directory, and what could not be seen, as sentences.
type Evidence struct {
	Activity map[string]*Activity
	Unseen   []string
	// PageTables is those of all processes.
	PageTables size.Bytes
}

// Activity is a running server's connections and page tables. Its JSON is that of `status`.
type Activity struct {
	Connections int         `json:"connections"`
	PageTables  *size.Bytes `json:"page_tables_bytes"`
	Sample      *Sample     `json:"sample"`
}

// Sample is what a server did over a period.
type Sample struct {
	Seconds     float64  `json:"seconds"`
	MinorFaults int64    `json:"minor_faults"`
	SpinShare   *float64 `json:"s_lock_cpu_share"`
}

func (e *Evidence) cannotSee(format string, args ...any) {
	e.Unseen = append(e.Unseen, fmt.Sprintf(format, args...))
}

// Evidence looks at the chosen clusters' processes, and watches them for a period unless that is 0.
func (h Observer) Evidence(
	ctx context.Context, f policies.Facts, flags config.Flags, period time.Duration,
) (*Evidence, error) {
	e := &Evidence{Activity: map[string]*Activity{}, Unseen: []string{}, PageTables: f.Kernel.Memory.PageTables}
	if f.Platform.Preemption.Mode == "" {
		e.cannotSee("the preemption mode: it is in none of debugfs, the kernel's log, " +
			"its command line and its configuration, as far as they can be read")
	}
	activities, err := usage.Read(h.Host, f.Clusters)
	var running []*cluster.Cluster
	for _, c := range f.Clusters {
		switch selected, _ := flags.Selects(f.Found, c); {
		case !selected:
			continue
		case c.Closed && c.ConfigErr != nil:
			e.cannotSee("the settings and the size of %s: %v", c.Name, c.ConfigErr)
		case c.Closed:
			e.cannotSee("the exact size of %s, its postgresql.auto.conf and its server's page size: that takes root or %s",
				c.Name, c.Owner.Name)
		}
		if c.MayRun {
			e.cannotSee("whether %s runs: without root, not every server can be seen and matched to its cluster", c.Name)
		}
		if c.Server == nil {
			continue
		}
		if a, ok := activities[c.Server.PID]; ok {
			running = append(running, c)
			e.Activity[c.DataDir] = &Activity{Connections: len(a.Backends)}
			if a.PageTables > 0 {
				e.Activity[c.DataDir].PageTables = &a.PageTables
			}
		}
	}
	if err != nil || period == 0 || len(running) == 0 {
		return e, err
	}
	return e, h.sample(ctx, e, running, activities, period)
}

// sample watches all the servers over the same period.
func (h Observer) sample(
	ctx context.Context, e *Evidence, clusters []*cluster.Cluster, before map[int]usage.Usage,
	period time.Duration,
) error {
	began := time.Now()
	shares := make([]float64, len(clusters))
	failures := make([]error, len(clusters))
	var profilers sync.WaitGroup
	for i, c := range clusters {
		profilers.Go(func() {
			shares[i], failures[i] = usage.Spinning(ctx, h.Host, c.Instance, before[c.Server.PID].Backends, period)
		})
	}
	select {
	case <-time.After(period):
	case <-ctx.Done():
	}
	after, err := usage.Read(h.Host, clusters)
	took := time.Since(began).Round(time.Millisecond)
	profilers.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}

	for i, c := range clusters {
		first := before[c.Server.PID]
		last, alive := after[c.Server.PID]
		if !alive {
			e.cannotSee("a sample of %s: it stopped meanwhile", c.Name)
			continue
		}
		// A backend that ends while we read can be missed, or counted both by itself and in its parent.
		result := &Sample{Seconds: took.Seconds(), MinorFaults: max(last.MinorFaults-first.MinorFaults, 0)}
		e.Activity[c.DataDir].Sample = result
		if failures[i] != nil {
			e.cannotSee("the CPU in s_lock of %s: %v", c.Name, failures[i])
			continue
		}
		// perf saw user space only, and the share is of all CPU time.
		user := last.UserTime - first.UserTime
		system := last.SystemTime - first.SystemTime
		if user > 0 && system > 0 {
			shares[i] *= float64(user) / float64(user+system)
		}
		result.SpinShare = &shares[i]
	}
	return nil
}
