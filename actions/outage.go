package actions

import (
	"context"
	"time"

	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/prewarm"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/plan"
)

// Restarts is what the restart path asks of the command that runs it. Each field may be nil.
type Restarts struct {
	// Gate says what a stop has to wait for, or fails if the server would not come back.
	// Unless closely is set, it only looks for work in progress.
	Gate            func(ctx context.Context, step *Service, closely bool) (busy string, err error)
	ProceedWhenBusy bool
	// Activates says what the gate last saw waiting for the server's restart.
	Activates func(i postgres.Instance) *plan.Activated
	// Closed says why the maintenance window lets no stop begin at this moment, or is "".
	Closed func() string
	// Watch starts a watchdog for a server that is about to be stopped, and returns the function that ends it.
	Watch func(i postgres.Instance) (dismiss func())
	// Interrupted ends with Ctrl-C, which the context of a rollback's steps, or an undo's, does not.
	Interrupted context.Context
}

// outage lasts from just before a server's stop until it is ready again, through any undo in between.
type outage struct {
	Debt
	// streamed says that the server was a standby that was connected to its primary.
	streamed bool
	dismiss  func()
	hold     *pgbouncer.Hold
	cache    *prewarm.List
	// began is when clients first had to wait, and resumed when they no longer had to. cost is nil until the stop.
	began, resumed time.Time
	cost           *plan.Restart
	old            *postgres.Server
	// pageTables is read before any client waits, since that takes a look at every backend.
	pageTables *size.Bytes
	// activated goes into the cost once the server is back.
	activated *plan.Activated
	// stillPaused has an error for each pause that could not be lifted.
	stillPaused []error
}

// returned is a server that is back from an outage.
type returned struct {
	server *postgres.Server
	cost   *plan.Restart
}

func (h *Host) askGate(ctx context.Context, s *Service, closely bool) (busy string, err error) {
	if h.Gate == nil {
		return "", nil
	}
	return h.Gate(ctx, s, closely)
}

// inWindow postpones the stop of a running server while the window is closed.
func (h *Host) inWindow(s *Service) error {
	if h.Closed == nil {
		return nil
	}
	if why := h.Closed(); why != "" && h.Server(s.Instance) != nil {
		return plan.Postponed(why)
	}
	return nil
}

func (h *Host) beginOutage(s *Service, streamed bool, cache *prewarm.List) *outage {
	if h.outages[s.Instance.DataDir] == nil {
		o := h.open(Debt{Instance: s.Instance, Timeout: s.Timeout})
		o.old = h.Server(s.Instance)
		o.pageTables = h.PageTables(o.old)
		if o.streamed, o.cache = streamed, cache; h.Watch != nil {
			o.dismiss = h.Watch(s.Instance)
		}
	}
	return h.outages[s.Instance.DataDir]
}

func (h *Host) open(d Debt) *outage {
	if h.outages == nil {
		h.outages = map[string]*outage{}
	}
	o := &outage{Debt: d, dismiss: func() {}, hold: pgbouncer.Adopt(h.Root, d.Pauses)}
	h.outages[d.Instance.DataDir] = o
	return o
}

// stopping marks the moment at which the server is told to stop.
func (h *Host) stopping(i postgres.Instance) {
	o := h.outages[i.DataDir]
	if o == nil || o.cost != nil {
		return
	}
	if o.cost = (&plan.Restart{Cluster: i.Name, PageTablesBefore: o.pageTables}); o.began.IsZero() {
		o.began = time.Now()
	}
	if h.Activates != nil {
		o.activated = h.Activates(i)
	}
	if unfinished := h.cancelRewarm(i); unfinished != nil {
		o.cache = unfinished
	}
	if o.cache != nil {
		o.cost.BlocksNoted = new(o.cache.Blocks())
	}
	h.costs = append(h.costs, o.cost)
}

// endOutage gives the clients back their server, which is nil if it is not ready.
func (h *Host) endOutage(ctx context.Context, i postgres.Instance, server *postgres.Server) (streamed bool) {
	o := h.outages[i.DataDir]
	if o == nil {
		return false
	}
	h.release(ctx, o, server)
	h.restoreFailover(ctx, o)
	o.dismiss()
	delete(h.outages, i.DataDir)
	if server == nil || o.cost == nil {
		return o.streamed
	}
	if h.returned = append(h.returned, returned{server, o.cost}); o.old == nil || o.old.PID != server.PID {
		o.cost.Activated = o.activated // a stop that failed has activated nothing
	}
	if o.cache != nil {
		h.rewarms = append(h.rewarms, &rewarm{Debt: o.Debt, server: server, cache: o.cache, cost: o.cost})
	}
	return o.streamed
}

// readyServer is nil for one that is down, or on its way up or down.
func (h *Host) readyServer(i postgres.Instance) *postgres.Server {
	if server := h.Server(i); server != nil && server.Ready() {
		return server
	}
	return nil
}

// EndOutages closes what a run that has done what it can still has open.
// The watchdog of a server that is still shutting down stays, and starts it once it is down.
func (h *Host) EndOutages(ctx context.Context) {
	for _, o := range h.outages {
		if server := h.Server(o.Instance); server != nil && server.Phase == postgres.Stopping {
			h.watchdogs, o.dismiss = append(h.watchdogs, o.dismiss), func() {}
		}
		h.endOutage(ctx, o.Instance, h.readyServer(o.Instance))
	}
}
