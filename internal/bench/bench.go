// Package bench measures small pages against huge pages, with pgbench on a
// throwaway cluster, and compares the result with an earlier one.
package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Host is the machine to measure.
type Host struct {
	machine.Host
	Log hclog.Logger
	// PoolLock runs a change of a pool while no start hook does.
	PoolLock func(context.Context, func() error) error
}

// Job is one benchmark.
type Job struct {
	// Settings may leave any field open.
	Settings Settings
	Budget   Budget
	// User runs the server and pgbench, from BinDir if that is set, in a new directory below Dir.
	User        safefile.User
	BinDir, Dir string
	// Baseline, if set, is a run that this one must be comparable to.
	Baseline *Result
	// Progress is told the stage, and the share of the rounds that is done.
	Progress func(stage string, done float64)
}

// Measure runs a job, and then leaves the host as it found it. The caller holds the exclusive lock.
func (h Host) Measure(ctx context.Context, job Job) (result Result, err error) {
	facts, err := kernel.Read(h.Root)
	if err != nil {
		return result, err
	}
	result, installed, err := h.prepare(ctx, job, facts)
	if err != nil {
		return result, err
	}
	s := result.Settings
	left := &cleanup{Dir: job.Dir}
	if err := h.record(left); err != nil {
		return result, err
	}
	defer func() {
		if clearErr := h.clear(ctx, left); err == nil {
			err = clearErr
		} else if clearErr != nil {
			err = fmt.Errorf("%w; and %w", err, clearErr)
		}
	}()

	job.Progress("create a throwaway cluster", 0)
	c, err := h.create(ctx, job.Dir, job.User, installed, s)
	if err != nil {
		return result, err
	}
	observed, err := c.measure(ctx, facts.Pools)
	if err != nil {
		return result, err
	}
	if err := job.Budget.check(facts, observed.Limits, s, observed.Need.Bytes); err != nil {
		return result, err
	}
	// The pages come before the data, whose page cache would fragment memory.
	pages := s.PageSize.Cover(observed.Need.Bytes)
	job.Progress("add "+s.PageSize.Count(pages)+" to the pool", 0)
	if err := h.growPool(ctx, left, s.PageSize, pages); errors.As(err, new(*kernel.ShortError)) {
		return result, fmt.Errorf("%w. Lower --shared-buffers, or run the benchmark soon after a boot", err)
	} else if err != nil {
		return result, err
	}
	job.Progress(fmt.Sprintf("load the data at scale %d", s.Scale), 0)
	if err := c.load(ctx); err != nil {
		return result, err
	}

	sides := order(s.Rounds)
	for i, side := range sides {
		if err := h.checkGrowth(*left.Growth); err != nil {
			return result, err
		}
		tick := func(done float64) {
			job.Progress(fmt.Sprintf("round %d of %d on %s pages", i/2+1, s.Rounds, side),
				(float64(i)+done)/float64(len(sides)))
		}
		tick(0)
		round, err := c.round(ctx, side, facts.DefaultSize, tick)
		if err != nil {
			return result, err
		}
		result.Rounds = append(result.Rounds, round)
	}
	return result, nil
}

// prepare settles what is to be measured, and refuses what it can without a cluster.
func (h Host) prepare(ctx context.Context, job Job, facts kernel.Facts) (Result, programs, error) {
	var baseline Result
	if job.Baseline != nil {
		baseline = *job.Baseline
	}
	r := Result{Format: format, Began: time.Now().UTC().Truncate(time.Second), Machine: describe(h.Root, facts)}
	r.Settings = job.Settings.Over(baseline.Settings).withDefaults(r.Machine, facts.DefaultSize)
	installed, err := h.findPrograms(ctx, job.User, job.BinDir, baseline.Postgres.Major)
	r.Postgres = installed.version
	if err == nil && job.Baseline != nil {
		err = r.comparableTo(baseline)
	}
	pageSize := r.Settings.PageSize
	switch _, offered := facts.Pool(pageSize); {
	case err != nil:
	case len(facts.Pools) == 0:
		err = fmt.Errorf("%w: this kernel has no huge pages", ErrUnsupported)
	case !offered:
		err = fmt.Errorf("%w: this kernel has no pages of %s. Leave out --page-size to use %s", ErrUnsupported,
			pageSize, facts.DefaultSize)
	case facts.ReadOnly:
		err = fmt.Errorf("%w: /proc/sys or /sys is read-only, as in a container, so no pool can grow. "+
			"Run pghuge on the host itself", ErrUnsupported)
	case pageSize != facts.DefaultSize && r.Postgres.Major < 14:
		err = fmt.Errorf("%w: pages of %s need PostgreSQL 14 or later, and this is %s. Name another with --bindir",
			ErrUnsupported, pageSize, r.Postgres.Full)
	default:
		// After a power cut, a directory is left and the record of it is not.
		h.removeDirs(ctx, job.Dir)
		err = checkDir(job.Dir, r.Settings)
	}
	return r, installed, err
}

// order swaps who goes first in each round, so that a steady drift of the host or the tables favours neither side.
func order(rounds int) (sides []Side) {
	for round := range rounds {
		if round%2 == 0 {
			sides = append(sides, Small, Huge)
		} else {
			sides = append(sides, Huge, Small)
		}
	}
	return sides
}
