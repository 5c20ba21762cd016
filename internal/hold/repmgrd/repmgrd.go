// Package repmgrd keeps repmgrd from promoting a standby while a server is away.
package repmgrd

import (
	"context"
	"fmt"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/failover/repmgr"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
)

// Repmgrd pauses it on every node.
type Repmgrd struct {
	Found *State `json:"repmgr,omitempty"`
}

// State is how repmgrd was found. A pause of the operator's has to be put back too: a restart loses this node's.
type State struct {
	cluster.Repmgr
	Paused bool `json:"paused,omitempty"`
}

// Stage implements hold.Hold.
func (*Repmgrd) Stage() hold.Stage { return hold.AroundRestart }

// Prepare implements hold.Hold.
func (r *Repmgrd) Prepare(ctx context.Context, t hold.Target) error {
	node := t.Options.Repmgr
	if node == nil {
		return nil
	}
	t.Waiting("asking repmgr about its nodes")
	paused, err := repmgr.IsPaused(ctx, t.Host, t.Instance, *node)
	if err != nil {
		return fmt.Errorf("repmgrd could not be paused: %w", err)
	}
	r.Found = &State{*node, paused}
	return nil
}

// Engage implements hold.Hold.
func (r *Repmgrd) Engage(ctx context.Context, t hold.Target) error {
	if r.Found == nil || r.Found.Paused {
		return nil
	}
	t.Waiting("pausing repmgrd")
	if err := repmgr.SetPaused(ctx, t.Host, t.Instance, r.Found.Repmgr, true); err != nil {
		return fmt.Errorf("repmgrd could not be paused: %w", err)
	}
	return nil
}

// Release implements hold.Hold.
func (r *Repmgrd) Release(ctx context.Context, t hold.Target) hold.Stats {
	if r.Found == nil {
		return hold.Stats{}
	}
	if err := repmgr.SetPaused(ctx, t.Host, t.Instance, r.Found.Repmgr, r.Found.Paused); err != nil {
		t.Add(finding.Blocker, finding.FailoverPaused,
			"Run `pghuge apply` once every node is up, or `repmgr service unpause` on one that is.",
			"repmgrd may still be paused, and would then not fail over: %v", err)
		return hold.Stats{}
	}
	r.Discard()
	return hold.Stats{}
}

// Discard implements hold.Hold.
func (r *Repmgrd) Discard() { r.Found = nil }

// Open implements hold.Hold.
func (r *Repmgrd) Open() bool { return r.Found != nil }

// Unreleased implements hold.Hold.
func (r *Repmgrd) Unreleased(cluster string) (findings finding.List) {
	if r.Found != nil && !r.Found.Paused {
		findings.Block(finding.FailoverPaused, cluster, hold.NextRunReleases, "a run has paused repmgrd, and not unpaused it")
	}
	return findings
}
