package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// samples is how often in a round the page tables are read.
const samples = 10

// round starts the server on one kind of page and measures it. There is no warm-up:
// the first touch of each buffer is the cost in question. tick is called now and then with the share that is done.
func (c *scratch) round(
	ctx context.Context, side Side, defaultSize size.PageSize, tick func(done float64),
) (Round, error) {
	r := Round{Side: side, PageSize: size.PageSize(os.Getpagesize())}
	settings := []string{"huge_pages=off"}
	if side == Huge {
		r.PageSize = c.settings.PageSize
		settings = []string{"huge_pages=on"}
		if r.PageSize != defaultSize {
			settings = append(settings, "huge_page_size="+r.PageSize.String())
		}
	}
	err := c.serve(ctx, settings, func(server *cluster.Server) error {
		if actual := server.Segment.PageSize; actual != r.PageSize {
			return fmt.Errorf("%s has its shared memory on %s pages and not on %s pages", c.Name, actual, r.PageSize)
		}
		idle := readProcessTree(c.Root, server.PID)

		var sampler sync.WaitGroup
		driving, stop := context.WithCancel(ctx)
		sampler.Go(func() {
			length := time.Duration(c.settings.Seconds) * time.Second
			for began := time.Now(); pause(driving, length/samples); {
				r.PageTables = max(r.PageTables, readProcessTree(c.Root, server.PID).pageTables)
				tick(min(float64(time.Since(began))/float64(length), 1))
			}
		})
		var err error
		r.TPS, r.Latency, err = c.drive(ctx)
		stop()
		sampler.Wait()
		if err != nil {
			return err
		}

		// A backend's faults are added to the postmaster's account when it is reaped.
		after := readProcessTree(c.Root, server.PID)
		for ; after.size > idle.size; after = readProcessTree(c.Root, server.PID) {
			if !pause(ctx, 20*time.Millisecond) {
				return context.Cause(ctx)
			}
		}
		r.MinorFaults = after.reapedFaults - idle.reapedFaults
		if !r.plausible() {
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
func readProcessTree(root safefile.Root, postmaster int) (f processTree) {
	all, _ := proc.PIDs(root)
	for _, pid := range all {
		p := proc.Of(root, pid)
		if stat, err := p.Stat(); err != nil || pid != postmaster && stat.PPID != postmaster {
			continue
		}
		f.size++
		f.pageTables += p.Status().PageTables()
	}
	// This comes last, so that a child that was not counted above is in it.
	stat, _ := proc.Of(root, postmaster).Stat()
	f.reapedFaults = int64(stat.CMinFlt)
	return f
}
