package agent

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
)

// reportHost is the host's part of the evidence for the verdicts.
type reportHost struct {
	Kernel           *string               `json:"kernel"`
	CPUs             *int                  `json:"cpus"`
	Preemption       *kernel.PreemptMode   `json:"preemption"`
	PreemptionSource *kernel.PreemptSource `json:"preemption_source"`
	PageTables       *size.Bytes           `json:"page_tables_bytes"`
	THPEnabled       *string               `json:"thp_enabled"`
	THPShmem         *string               `json:"thp_shmem_enabled"`
	THPDefrag        *string               `json:"thp_defrag"`
}

// reportActivity is a running server's part.
type reportActivity struct {
	Connections int           `json:"connections"`
	PageTables  *size.Bytes   `json:"page_tables_bytes"`
	Sample      *reportSample `json:"sample"`
}

type reportSample struct {
	Seconds     float64  `json:"seconds"`
	MinorFaults int64    `json:"minor_faults"`
	SpinShare   *float64 `json:"s_lock_cpu_share"`
}

func (r *report) cannotSee(format string, args ...any) {
	r.Unseen = append(r.Unseen, fmt.Sprintf(format, args...))
}

// cluster is the entry of a selected cluster, and nil for any other.
func (r *report) cluster(dataDir string) *reportCluster {
	if i := slices.IndexFunc(r.Clusters, func(c reportCluster) bool { return c.DataDir == dataDir }); i >= 0 {
		return &r.Clusters[i]
	}
	return nil
}

// gatherEvidence adds to the report what lies behind its verdicts, and what could not be seen.
func (s *session) gatherEvidence(ctx context.Context, f policies.Facts, d policies.Decision, sample time.Duration) error {
	r, p := s.report, s.report.platform()
	r.Host = &reportHost{
		Kernel: orNull(p.Release), CPUs: orNull(p.CPUs), PageTables: orNull(f.Kernel.Memory.PageTables),
		Preemption: orNull(p.Preemption.Mode), PreemptionSource: orNull(p.Preemption.Source),
		THPEnabled: orNull(p.THP.Enabled), THPShmem: orNull(p.THP.Shmem), THPDefrag: orNull(p.THP.Defrag),
	}
	if p.Preemption.Mode == "" {
		r.cannotSee("the preemption mode: it is in none of debugfs, the kernel's log, its command line and its configuration, as far as they can be read")
	}
	activities, err := s.host.Activities(f.Clusters)
	if err != nil {
		return err
	}
	var running []*postgres.Cluster
	for _, c := range d.Clusters {
		if !c.Selected {
			continue
		}
		switch {
		case closed(c) && c.ConfigErr != nil:
			r.cannotSee("the settings and the size of %s: %v", c.Name, c.ConfigErr)
		case closed(c):
			r.cannotSee("the exact size of %s, its postgresql.auto.conf and its server's page size: that takes root or %s", c.Name, c.Owner.Name)
		}
		if c.Server == nil {
			if closed(c) && slices.ContainsFunc(f.Strangers, func(s postgres.Stranger) bool { return s.Why == postgres.Unusable }) {
				r.cannotSee("whether %s is really stopped: without root, a server that was started without -D cannot be matched to it", c.Name)
			}
			continue
		}
		if a, ok := activities[c.Server.PID]; ok {
			r.cluster(c.DataDir).Activity = &reportActivity{Connections: len(a.Backends), PageTables: orNull(a.PageTables)}
			running = append(running, c.Cluster)
		}
	}
	if sample == 0 || len(running) == 0 {
		return nil
	}
	return s.sample(ctx, running, activities, sample)
}

// sample watches all the servers over the same period.
func (s *session) sample(ctx context.Context, clusters []*postgres.Cluster, before map[int]postgres.Activity, period time.Duration) error {
	s.progress.begin(fmt.Sprintf("watch %s for %s", plural(len(clusters), "server"), period))
	defer s.progress.end()
	began := time.Now()
	shares, failures := make([]float64, len(clusters)), make([]error, len(clusters))
	var profilers sync.WaitGroup
	for i, c := range clusters {
		profilers.Go(func() {
			shares[i], failures[i] = s.host.Spinning(ctx, c.Instance, before[c.Server.PID].Backends, period)
		})
	}
	select {
	case <-time.After(period):
	case <-ctx.Done():
	}
	after, err := s.host.Activities(clusters)
	took := time.Since(began)
	if profilers.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}

	for i, c := range clusters {
		first := before[c.Server.PID]
		last, alive := after[c.Server.PID]
		if !alive {
			s.report.cannotSee("a sample of %s: it stopped meanwhile", c.Name)
			continue
		}
		// A backend that ends while we read can be missed, or counted both by itself and in its parent.
		result := &reportSample{Seconds: took.Round(time.Millisecond).Seconds(), MinorFaults: max(last.MinorFaults-first.MinorFaults, 0)}
		s.report.cluster(c.DataDir).Activity.Sample = result
		if failures[i] != nil {
			s.report.cannotSee("the CPU in s_lock of %s: %v", c.Name, failures[i])
			continue
		}
		// perf saw user space only, and the share is of all CPU time.
		if user, system := last.UserTime-first.UserTime, last.SystemTime-first.SystemTime; user > 0 && system > 0 {
			shares[i] *= float64(user) / float64(user+system)
		}
		result.SpinShare = &shares[i]
	}
	return nil
}
