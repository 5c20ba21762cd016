package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// samples is how often in a round the page tables are read.
const samples = 10

// round starts the server on one kind of page and measures it. There is no warm-up:
// the first touch of each buffer is the cost in question. tick is called now and then with the share that is done.
func (c *cluster) round(
	ctx context.Context, side Side, defaultSize size.PageSize, tick func(done float64),
) (Round, error) {
	r, settings := Round{Side: side, PageSize: size.PageSize(os.Getpagesize())}, []string{"huge_pages=off"}
	if side == Huge {
		if r.PageSize, settings = c.settings.PageSize, []string{"huge_pages=on"}; r.PageSize != defaultSize {
			settings = append(settings, "huge_page_size="+r.PageSize.String())
		}
	}
	proc, err := procfs.NewFS(c.Root.Path("/proc"))
	if err != nil {
		return r, err
	}
	err = c.serve(ctx, settings, func(server *postgres.Server) error {
		if actual := server.Segment.PageSize; actual != r.PageSize {
			return fmt.Errorf("%s has its shared memory on %s pages and not on %s pages", c.Name, actual, r.PageSize)
		}
		idle := readProcessTree(proc, server.PID)

		var sampler sync.WaitGroup
		driving, stop := context.WithCancel(ctx)
		sampler.Go(func() {
			length := time.Duration(c.settings.Seconds) * time.Second
			for began := time.Now(); pause(driving, length/samples); {
				r.PageTables = max(r.PageTables, readProcessTree(proc, server.PID).pageTables)
				tick(min(float64(time.Since(began))/float64(length), 1))
			}
		})
		var err error
		r.TPS, r.Latency, err = c.drive(ctx)
		stop()
		if sampler.Wait(); err != nil {
			return err
		}

		// A backend's faults are added to the postmaster's account when it is reaped.
		after := readProcessTree(proc, server.PID)
		for ; after.size > idle.size; after = readProcessTree(proc, server.PID) {
			if !pause(ctx, 20*time.Millisecond) {
				return context.Cause(ctx)
			}
		}
		if r.MinorFaults = after.reapedFaults - idle.reapedFaults; !r.plausible() {
			return errors.New("cannot read the page faults and page tables of the server from /proc: " +
				"raise --seconds if the host is very busy")
		}
		return nil
	})
	return r, err
}

// pause reports false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// processTree is a postmaster and its children at one moment.
type processTree struct {
	size       int
	pageTables size.Bytes
	// reapedFaults is the minor faults of the children that have ended.
	reapedFaults int64
}

// readProcessTree leaves out a process that ends while it is being read.
func readProcessTree(proc procfs.FS, postmaster int) (f processTree) {
	all, _ := proc.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err != nil || p.PID != postmaster && stat.PPID != postmaster {
			continue
		}
		f.size++
		if status, err := p.NewStatus(); err == nil {
			f.pageTables += size.Bytes(status.VmPTE)
		}
	}
	// This comes last, so that a child that was not counted above is in it.
	if p, err := proc.Proc(postmaster); err == nil {
		stat, _ := p.Stat()
		f.reapedFaults = int64(stat.CMinFlt)
	}
	return f
}
