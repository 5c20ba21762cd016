package actions

import (
	"context"

	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/plan"
)

const kindBootArgs = "boot-arguments"

// BootArgs changes the kernel's arguments for the next boot.
type BootArgs struct {
	Change bootloader.Change `json:"change"`
}

// Describe implements Step.
func (b *BootArgs) Describe() plan.Description {
	return plan.Description{Kind: kindBootArgs, Target: b.Change.Target(), Summary: b.Change.Summary(),
		Diff: b.Change.Diff()}
}

// Run implements Step.
func (b *BootArgs) Run(ctx context.Context, env *Env) error {
	env.Waiting("generating boot entries")
	// A generator that is cut short can leave a host without a usable boot entry.
	return b.Change.Run(context.WithoutCancel(ctx), env.Root, env.Run)
}
