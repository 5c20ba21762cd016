package actions

import (
	"context"
	"fmt"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
)

const kindOnDemand = "on-demand"

// OnDemand sets how many pages the kernel may add to a pool when a mapping asks for more than it has.
type OnDemand struct {
	Size   size.PageSize `json:"page_size_bytes"`
	Before size.Pages    `json:"before"`
	After  size.Pages    `json:"after"`
}

// Describe implements Step.
func (o *OnDemand) Describe() plan.Description {
	return plan.Description{
		Kind: kindOnDemand, Target: o.Size.String(),
		Summary: fmt.Sprintf("set the %s pages that the kernel may add on demand  %d → %d", o.Size, o.Before, o.After),
		Effect:  plan.Effect{Method: plan.Resize, From: int64(o.Before), To: int64(o.After)},
	}
}

// Run implements Step.
func (o *OnDemand) Run(_ context.Context, env *Env) error {
	switch now := kernel.ReadOvercommit(env.Root, o.Size); now {
	case o.After:
		return nil
	case o.Before:
		return kernel.SetOvercommit(env.Root, o.Size, o.After)
	default:
		return fmt.Errorf("cannot set nr_overcommit_hugepages, which is %d and not %d: %w", now, o.Before, plan.ErrDrift)
	}
}
