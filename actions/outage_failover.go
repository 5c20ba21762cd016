package actions

import (
	"context"
	"fmt"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/plan"
)

// repmgrState is how repmgrd was found. A pause of the operator's has to be put back too: a restart loses this node's.
type repmgrState struct {
	postgres.Repmgr
	Paused bool `json:"paused,omitempty"`
}

// pauseFailover keeps repmgrd from promoting a standby while the server is away.
func (h *Host) pauseFailover(ctx context.Context, s *Service, o *outage) error {
	if s.Repmgr == nil || o.Repmgr != nil || h.readyServer(s.Instance) == nil {
		return nil
	}
	h.Waiting("pausing repmgrd")
	paused, err := s.Repmgr.IsPaused(ctx, h.Host, s.Instance)
	if err == nil {
		o.Repmgr = &repmgrState{*s.Repmgr, paused}
		if err = h.saveDebts(); err == nil && !paused {
			err = s.Repmgr.SetPaused(ctx, h.Host, s.Instance, true)
		}
	}
	if err != nil && ctx.Err() == nil {
		return plan.Postponed(fmt.Sprint("repmgrd could not be paused: ", err))
	}
	return context.Cause(ctx)
}

func (h *Host) restoreFailover(ctx context.Context, o *outage) {
	if o.Repmgr == nil {
		return
	}
	if err := o.Repmgr.SetPaused(context.WithoutCancel(ctx), h.Host, o.Instance, o.Repmgr.Paused); err != nil {
		h.unpaid = append(h.unpaid, Debt{Instance: o.Instance, Repmgr: o.Repmgr})
		h.Findings.Warn(finding.FailoverPaused, o.Instance.Name,
			"Run `pghuge apply` once every node is up, or `repmgr service unpause` on one that is.",
			"repmgrd may still be paused, and would then not fail over: %v", err)
	}
	o.Repmgr = nil
	_ = h.saveDebts() // without it, the next run does it again
}
