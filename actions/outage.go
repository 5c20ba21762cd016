package actions

import (
	"context"

	"github.com/pghuge/pghuge/internal/postgres"
)

// Restarts is what the restart path asks of the command that runs it. Each function may be nil.
type Restarts struct {
	// Gate says what a stop has to wait for, or fails if the server would not come back.
	// Unless closely is set, it only looks for work in progress.
	Gate            func(ctx context.Context, step *Service, closely bool) (busy string, err error)
	ProceedWhenBusy bool
	// Watch starts a watchdog for a server that is about to be stopped, and returns the function that ends it.
	Watch func(i postgres.Instance) (dismiss func())
}

// outage lasts from just before a server's stop until it is ready again.
type outage struct {
	instance postgres.Instance
	// streamed says that the server was a standby that was connected to its primary.
	streamed bool
	dismiss  func()
}

func (h *Host) askGate(ctx context.Context, s *Service, closely bool) (busy string, err error) {
	if h.Gate == nil {
		return "", nil
	}
	return h.Gate(ctx, s, closely)
}

func (h *Host) beginOutage(i postgres.Instance, streamed bool) {
	if h.outages == nil {
		h.outages = map[string]outage{}
	}
	if _, open := h.outages[i.DataDir]; open {
		return // this is the undo of a start that failed
	}
	o := outage{i, streamed, func() {}}
	if h.Watch != nil {
		o.dismiss = h.Watch(i)
	}
	h.outages[i.DataDir] = o
}

func (h *Host) endOutage(i postgres.Instance) (streamed bool) {
	o, open := h.outages[i.DataDir]
	if delete(h.outages, i.DataDir); open {
		o.dismiss()
	}
	return o.streamed
}

// EndOutages ends the watchdogs of a run that has done what it can.
// That of a server which is still shutting down stays, and starts it once it is down.
func (h *Host) EndOutages() {
	for _, o := range h.outages {
		if server := h.Server(o.instance); server == nil || server.Phase != postgres.Stopping {
			h.endOutage(o.instance)
		}
	}
}
