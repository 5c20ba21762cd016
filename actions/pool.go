package actions

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
)

const kindPool = "pool"

// Pool resizes the live pool of one page size.
type Pool struct {
	Size   size.PageSize `json:"page_size_bytes"`
	Before size.Pages    `json:"before"`
	After  size.Pages    `json:"after"`
	// Nodes, if set, divides After among the NUMA nodes. Otherwise the kernel spreads it evenly.
	Nodes map[kernel.Node]size.Pages `json:"nodes,omitempty"`
}

// Describe implements Step.
func (p *Pool) Describe() plan.Description {
	verb := "grow"
	if p.After < p.Before {
		verb = "shrink"
	} else if p.After == p.Before {
		verb = "rearrange"
	}
	summary := fmt.Sprintf("%s the %s pool  %d → %d", verb, p.Size, p.Before, p.After)
	var nodes []string
	for _, node := range slices.Sorted(maps.Keys(p.Nodes)) {
		nodes = append(nodes, fmt.Sprintf("node %d: %d", node, p.Nodes[node]))
	}
	if nodes != nil {
		summary += " (" + strings.Join(nodes, ", ") + ")"
	}
	effect := plan.Effect{Method: plan.Resize, From: int64(p.Before), To: int64(p.After)}
	return plan.Description{Kind: kindPool, Target: p.Size.String(), Summary: summary, Effect: effect}
}

// Run implements Step.
func (p *Pool) Run(ctx context.Context, env *Env) error {
	return env.Locks.Short(ctx, func() error {
		pool, err := kernel.ReadPool(env.Root, p.Size)
		// The last processes of a server that has just stopped take a moment to let go.
		shrinksUnderHolder := func() bool { return p.After < pool.Pages() && p.After < pool.Held() }
		for tries := 0; err == nil && shrinksUnderHolder() && tries < 100; tries++ {
			env.Waiting("waiting for pages to be freed")
			time.Sleep(50 * time.Millisecond)
			pool, err = kernel.ReadPool(env.Root, p.Size)
		}
		switch {
		case err != nil:
			return err
		case pool.Pages() == p.After && (p.Nodes == nil || maps.Equal(pool.Layout(), p.Nodes)):
			return nil
		case pool.Pages() != p.Before:
			return fmt.Errorf("cannot resize the %s pool, which has %d pages and not %d: %w", p.Size, pool.Pages(),
				p.Before, plan.ErrDrift)
		case p.After < pool.Pages() && p.After < pool.Held():
			// The kernel would allow it, and the holder's next crash recovery would find no pages.
			return fmt.Errorf("cannot shrink the %s pool to %d pages: %d are in use", p.Size, p.After, pool.Held())
		}
		env.Waiting("asking the kernel for pages")
		if p.Nodes != nil {
			return kernel.Place(ctx, env.Root, pool, p.Nodes)
		}
		return kernel.Resize(ctx, env.Root, p.Size, p.After)
	})
}
