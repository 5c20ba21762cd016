package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
)

// ErrDisturbed marks a benchmark that gave way to another user of the pool.
var ErrDisturbed = errors.New("another program has changed the pool")

// growth is the pages that a benchmark adds to a pool. It never uses those that
// were there: idle ones may be waiting for a cluster that is stopped.
type growth struct {
	Size   size.PageSize `json:"page_size_bytes"`
	Before size.Pages    `json:"before"`
	After  size.Pages    `json:"after"`
	// Held, Surplus and Nodes are as they were before.
	Held    size.Pages                 `json:"held"`
	Surplus size.Pages                 `json:"surplus"`
	Nodes   map[kernel.Node]size.Pages `json:"nodes"`
	// Granted is false while the kernel may have got only part of the way.
	Granted bool `json:"granted"`
}

func newGrowth(pool kernel.Pool, pages size.Pages) *growth {
	// A growing pool first absorbs its surplus pages, which are in use, so the count starts from the total.
	return &growth{Size: pool.Size, Before: pool.Pages(), After: pool.Total + pages, Held: pool.Held(),
		Surplus: pool.Surplus, Nodes: pool.Layout()}
}

// explains reports whether the pool's count is still the one that the benchmark set.
func (g growth) explains(pool kernel.Pool) bool {
	if g.Granted {
		return pool.Pages() == g.After
	}
	return g.Before <= pool.Pages() && pool.Pages() <= g.After
}

// shrinkTarget is the count to go back to. Pages that another program has taken since must stay.
func (g growth) shrinkTarget(pool kernel.Pool) size.Pages {
	return min(max(g.Before, pool.Held()-g.Surplus), pool.Pages())
}

// restoresLayout reports whether each NUMA node can go back to its own count. The kernel would shrink them evenly.
func (g growth) restoresLayout(pool kernel.Pool) bool {
	for node, counts := range pool.Nodes {
		if counts.Total-counts.Free > g.Nodes[node] {
			return false
		}
	}
	return len(g.Nodes) > 1 && g.shrinkTarget(pool) == g.Before
}

// growPool notes the growth in t, on disk too, and then grows the pool.
func (h Host) growPool(ctx context.Context, t *cleanup, pageSize size.PageSize, pages size.Pages) error {
	return h.PoolLock(ctx, func() error {
		pool, err := kernel.ReadPool(h.Root, pageSize)
		if err != nil {
			return err
		}
		t.Growth = newGrowth(pool, pages)
		if err := h.record(t); err != nil {
			return err
		}
		if err := kernel.Resize(ctx, h.Root, pageSize, t.Growth.After); err != nil {
			return err
		}
		t.Growth.Granted = true
		return h.record(t)
	})
}

// awaitPool reads the pool once ready holds, or after three seconds: the last
// processes of a server that has just ended take a moment to let go.
func (h Host) awaitPool(g growth, ready func(kernel.Pool) bool) (kernel.Pool, error) {
	for tries := 0; ; tries++ {
		pool, err := kernel.ReadPool(h.Root, g.Size)
		if err != nil {
			return pool, err
		}
		if ready(pool) || !g.explains(pool) || tries == 60 {
			return pool, nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// checkGrowth fails if the free pages may no longer be ours, as after a cluster has started.
func (h Host) checkGrowth(g growth) error {
	pool, err := h.awaitPool(g, func(pool kernel.Pool) bool { return pool.Held() <= g.Held })
	if err == nil && (!g.explains(pool) || pool.Held() > g.Held) {
		return fmt.Errorf("%w: the %s pool had %d pages with %d in use, and has %d with %d in use. "+
			"Run the benchmark again once no cluster is starting",
			ErrDisturbed, g.Size, g.After, g.Held, pool.Pages(), pool.Held())
	}
	return err
}

// shrinkPool takes the growth's pages out of the pool.
func (h Host) shrinkPool(ctx context.Context, g growth) error {
	return h.PoolLock(ctx, func() error {
		pool, err := h.awaitPool(g, func(pool kernel.Pool) bool { return g.shrinkTarget(pool) <= g.Before })
		switch {
		case err != nil || pool.Pages() == g.Before:
			return err
		case !g.explains(pool):
			h.Log.Warn("the pool was resized after the benchmark had grown it, and is left as it is",
				"size", g.Size.String(), "before", g.Before, "grown", g.After, "now", pool.Pages())
			return nil
		case g.restoresLayout(pool):
			return kernel.Place(ctx, h.Root, pool, g.Nodes)
		case g.shrinkTarget(pool) > g.Before:
			h.Log.Warn("another program has taken some of the benchmark's pages, and those stay",
				"size", g.Size.String(), "before", g.Before, "now", g.shrinkTarget(pool))
		}
		return kernel.Resize(ctx, h.Root, g.Size, g.shrinkTarget(pool))
	})
}
