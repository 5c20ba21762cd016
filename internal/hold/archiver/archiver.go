// Package archiver gets a server's archiving out of the way of its shutdown, while clients are still served.
package archiver

import (
	"context"
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/postgres/archiving"
)

// Archiver lets the archiver finish its file and begin no other. Where the next server would not archive
// what this one leaves, it pauses nothing and waits for the backlog.
type Archiver struct {
	// PausedIn is the postmaster whose archiver is paused.
	PausedIn int `json:"archiver_of,omitempty"`

	drains bool
}

// Stage implements hold.Hold.
func (*Archiver) Stage() hold.Stage { return hold.BeforeGate }

// Prepare implements hold.Hold.
func (a *Archiver) Prepare(ctx context.Context, t hold.Target) error {
	switch {
	case archiving.Read(t.Host, t.Instance, t.Server).PID == 0:
	case archiving.ContinuesAfterRestart(ctx, t.Host, t.Instance, t.Method):
		a.PausedIn = t.Server.PID
	default:
		a.drains = true
	}
	return nil
}

// Engage implements hold.Hold. A pause lasts a minute, and engaging again renews it.
func (a *Archiver) Engage(ctx context.Context, t hold.Target) error {
	if a.drains {
		a.drains = false // what is written meanwhile is left to the shutdown
		return drain(ctx, t)
	}
	if !a.Open() {
		return nil
	}
	if err := archiving.Pause(ctx, t.Host, t.Instance, t.Server); err != nil {
		return fmt.Errorf("its archiver could not be paused: %w", err)
	}
	return t.AwaitArchiver(ctx, func(now archiving.State) bool { return !now.Working })
}

// drain first finishes a WAL file, so that even an idle archiver shows whether it works.
func drain(ctx context.Context, t hold.Target) error {
	_ = archiving.SwitchWAL(ctx, t.Host, t.Instance) // without the right to, the files that wait have to show that
	backlog, err := archiving.ReadyWAL(t.Host, t.Instance)
	if err != nil {
		return fmt.Errorf("the WAL files that wait for its archiver cannot be listed: %w", err)
	}
	inBacklog := func(file string) bool {
		_, found := slices.BinarySearch(backlog, file)
		return found
	}
	return t.AwaitArchiver(ctx, func(now archiving.State) bool {
		return now.ReadyErr == nil && !slices.ContainsFunc(now.Ready, inBacklog)
	})
}

// Release implements hold.Hold. A new server has a new archiver.
func (a *Archiver) Release(ctx context.Context, t hold.Target) hold.Stats {
	if t.Server != nil && t.Server.PID == a.PausedIn {
		if err := archiving.Resume(ctx, t.Host, t.Instance, t.Server); err != nil {
			t.Add(finding.Info, finding.CommandFailed, "", "its archiver resumes by itself within a minute: %v", err)
		}
	}
	a.Discard()
	return hold.Stats{}
}

// Discard implements hold.Hold.
func (a *Archiver) Discard() { *a = Archiver{} }

// Open implements hold.Hold.
func (a *Archiver) Open() bool { return a.PausedIn != 0 }

// Unreleased implements hold.Hold. The pause ends by itself.
func (*Archiver) Unreleased(string) finding.List { return nil }
