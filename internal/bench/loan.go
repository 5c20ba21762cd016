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

// loan is the pages that a benchmark adds to a pool. It never uses those that
// were there: idle ones may be waiting for a cluster that is stopped.
type loan struct {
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

func newLoan(pool kernel.Pool, pages size.Pages) *loan {
	// A growing pool first absorbs its surplus pages, which are in use, so the count starts from the total.
	return &loan{Size: pool.Size, Before: pool.Pages(), After: pool.Total + pages, Held: pool.Held(), Surplus: pool.Surplus, Nodes: pool.Layout()}
}

// stands reports whether the pool's count is still the loan's doing.
func (l loan) stands(pool kernel.Pool) bool {
	return pool.Pages() == l.After || !l.Granted && pool.Pages() >= l.Before && pool.Pages() < l.After
}

// floor is the count to go back to. Pages that another program has taken since must stay.
func (l loan) floor(pool kernel.Pool) size.Pages {
	return min(max(l.Before, pool.Held()-l.Surplus), pool.Pages())
}

// restoresLayout reports whether each NUMA node can go back to its own count. The kernel would shrink them evenly.
func (l loan) restoresLayout(pool kernel.Pool) bool {
	for node, counts := range pool.Nodes {
		if counts.Total-counts.Free > l.Nodes[node] {
			return false
		}
	}
	return len(l.Nodes) > 1 && l.floor(pool) == l.Before
}

// borrow notes the loan in t, on disk too, and then grows the pool.
func (h Host) borrow(ctx context.Context, t *traces, pageSize size.PageSize, pages size.Pages) error {
	return h.PoolLock(ctx, func() error {
		pool, err := kernel.ReadPool(h.Root, pageSize)
		if err != nil {
			return err
		}
		t.Loan = newLoan(pool, pages)
		if err := h.record(t); err != nil {
			return err
		}
		if err := kernel.Resize(ctx, h.Root, pageSize, t.Loan.After); err != nil {
			return err
		}
		t.Loan.Granted = true
		return h.record(t)
	})
}

// settled reads the pool once ready holds, or after three seconds: the last
// processes of a server that has just ended take a moment to let go.
func (h Host) settled(l loan, ready func(kernel.Pool) bool) (kernel.Pool, error) {
	pool, err := kernel.ReadPool(h.Root, l.Size)
	for tries := 0; err == nil && l.stands(pool) && !ready(pool) && tries < 60; tries++ {
		time.Sleep(50 * time.Millisecond)
		pool, err = kernel.ReadPool(h.Root, l.Size)
	}
	return pool, err
}

// checkLoan fails if the free pages may no longer be ours, as after a cluster has started.
func (h Host) checkLoan(l loan) error {
	pool, err := h.settled(l, func(pool kernel.Pool) bool { return pool.Held() <= l.Held })
	if err == nil && (!l.stands(pool) || pool.Held() > l.Held) {
		return fmt.Errorf("%w: the %s pool had %d pages with %d in use, and has %d with %d in use. Run the benchmark again once no cluster is starting",
			ErrDisturbed, l.Size, l.After, l.Held, pool.Pages(), pool.Held())
	}
	return err
}

// repay takes the loan's pages out of the pool.
func (h Host) repay(ctx context.Context, l loan) error {
	return h.PoolLock(ctx, func() error {
		pool, err := h.settled(l, func(pool kernel.Pool) bool { return l.floor(pool) <= l.Before })
		switch {
		case err != nil || pool.Pages() == l.Before:
			return err
		case !l.stands(pool):
			h.Log.Warn("the pool was resized after the benchmark had grown it, and is left as it is",
				"size", l.Size.String(), "before", l.Before, "grown", l.After, "now", pool.Pages())
			return nil
		case l.restoresLayout(pool):
			return kernel.Place(ctx, h.Root, pool, l.Nodes)
		case l.floor(pool) > l.Before:
			h.Log.Warn("another program has taken some of the benchmark's pages, and those stay",
				"size", l.Size.String(), "before", l.Before, "now", l.floor(pool))
		}
		return kernel.Resize(ctx, h.Root, l.Size, l.floor(pool))
	})
}
