package actions

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/plan"
)

const kindSchedule = "schedule"

// Schedule leaves restarts for a maintenance window, or takes that back. What is left is in the run's state.
// The step itself only has systemd's timer follow. The units are pghuge's alone, so it knows no drift.
type Schedule struct {
	Summary string `json:"summary"`
	// DataDirs has the servers whose restarts this run has scheduled.
	DataDirs []string `json:"data_dirs,omitempty"`
	// Timer and Service are the units' files. Both are nil where there is to be no timer.
	Timer   Content `json:"timer"`
	Service Content `json:"service"`
}

// Describe implements Step.
func (s *Schedule) Describe() plan.Description {
	return plan.Description{Kind: kindSchedule, Target: systemd.WindowTimer, Summary: s.Summary}
}

// Run implements Step.
func (s *Schedule) Run(ctx context.Context, env *Env) error {
	if env.Systemd == nil || s.Timer == nil && !env.Root.Exists(systemd.WindowTimerFile) {
		return nil
	}
	if s.Timer == nil {
		// A timer that is running fails when its file goes. One that does not stop finds nothing to do.
		_ = env.Systemd.Queue(ctx, systemd.Stop, systemd.WindowTimer)
		err := env.Root.Remove(systemd.WindowTimerLink)
		_ = env.Root.Remove(filepath.Dir(systemd.WindowTimerLink)) // if it is empty, as `systemctl disable` does
		return errors.Join(err, env.Root.Remove(systemd.WindowServiceFile),
			env.Root.Remove(systemd.WindowTimerFile), env.Systemd.Reload(ctx))
	}
	err := errors.Join(env.Root.Link(systemd.WindowTimerLink, systemd.WindowTimerFile),
		env.Root.Put(systemd.WindowTimerFile, s.Timer, 0o644), env.Root.Put(systemd.WindowServiceFile, s.Service, 0o644))
	if err == nil {
		err = env.Systemd.Reload(ctx)
	}
	if err != nil {
		return err
	}
	return env.Systemd.Queue(ctx, systemd.Start, systemd.WindowTimer)
}
