package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/plan"
)

// Clients is what a stop does for the server's clients. The zero value is nothing.
type Clients struct {
	// Drain is how long a pause in PgBouncer may wait for open transactions. If it is 0, nothing is paused.
	Drain   time.Duration `json:"drain_ns,omitempty"`
	Prewarm bool          `json:"prewarm,omitempty"`
	Before  []string      `json:"before,omitempty"`
	After   []string      `json:"after,omitempty"`
}

// Debt is what an outage has opened that outlives pghuge. It is in the journal before it is opened.
type Debt struct {
	Instance postgres.Instance `json:"instance"`
	Pauses   []pgbouncer.Pause `json:"pauses,omitempty"`
	Repmgr   *repmgrState      `json:"repmgr,omitempty"`
	// After is restart.after, and Env the facts that restart.before was given.
	After   []string      `json:"after,omitempty"`
	Env     []string      `json:"env,omitempty"`
	Timeout time.Duration `json:"timeout_ns"`
}

func (d Debt) holdsClients() bool { return len(d.Pauses)+len(d.After) > 0 }

// TakeOver adopts the debts of earlier runs. It pays at once for servers that are
// ready, and for the others when this run has started them or at EndOutages.
func (h *Host) TakeOver(ctx context.Context, debts []Debt) {
	for _, d := range debts {
		h.open(d)
	}
	for _, d := range debts {
		if server := h.readyServer(d.Instance); server != nil {
			h.endOutage(ctx, d.Instance, server)
		}
	}
}

func (h *Host) saveDebts() error {
	byServer := map[string]Debt{}
	for dataDir, o := range h.outages {
		byServer[dataDir] = o.Debt
	}
	for _, left := range h.unpaid {
		if d, open := byServer[left.Instance.DataDir]; open {
			d.Pauses, d.Repmgr = slices.Concat(d.Pauses, left.Pauses), cmp.Or(d.Repmgr, left.Repmgr)
			left = d
		}
		byServer[left.Instance.DataDir] = left
	}
	var debts []Debt
	for _, d := range byServer {
		if d.holdsClients() || d.Repmgr != nil {
			debts = append(debts, d)
		}
	}
	if h.SaveDebts == nil {
		return nil
	}
	return h.SaveDebts(debts)
}

// holdClients runs restart.before, and pauses the server's databases in PgBouncer.
func (h *Host) holdClients(ctx context.Context, s *Service, o *outage) error {
	server := h.readyServer(s.Instance)
	if server == nil || o.holdsClients() {
		return nil // there are none, or they have been held since an earlier stop
	}
	if len(s.Clients.Before)+len(s.Clients.After) > 0 {
		o.After, o.Env = s.Clients.After, h.Environment(s.Instance, server)
		if err := h.saveDebts(); err != nil {
			o.After = nil
			return plan.Postponed(fmt.Sprint("restart.after could not be promised: ", err))
		}
		if err := h.runCommand(ctx, "before", s.Clients.Before, o.Debt); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return plan.Postponed(err.Error())
		}
	}
	if s.Clients.Drain > 0 {
		h.pause(ctx, s, o, server)
	}
	return context.Cause(ctx)
}

func (h *Host) pause(ctx context.Context, s *Service, o *outage, server *postgres.Server) {
	search := pgbouncer.Search{Root: h.Root, PIDs: h.PgBouncers(), Postmaster: server.PID}
	if search.PIDs == nil {
		return
	}
	search.Databases = s.Control(h).Databases(ctx)
	hold, failures := search.Open(ctx)
	if o.Pauses = hold.Pauses(); o.Pauses != nil {
		if err := h.saveDebts(); err != nil {
			hold.Close()
			o.Pauses, failures = nil, append(failures, fmt.Errorf("a pause could not be recorded: %w", err))
		}
	}
	if o.Pauses != nil {
		h.Waiting("waiting for the transactions in PgBouncer to end")
		o.hold, o.began = hold, time.Now()
		inUse, errs := hold.Pause(ctx, s.Clients.Drain)
		if failures = append(failures, errs...); inUse > 0 && ctx.Err() == nil {
			h.Findings.Warn(finding.DrainTimeout, s.Instance.Name,
				"Raise pgbouncer.drain_timeout for longer transactions. In session mode a client keeps its connection.",
				"after %s PgBouncer still had %d of its connections in use: the stop gives their clients an error, "+
					"and the others have waited that much longer", s.Clients.Drain, inUse)
		}
	}
	for _, err := range failures {
		h.Findings = append(h.Findings, NotHeld(s.Instance.Name, err))
	}
}

// NotHeld is the finding for a PgBouncer whose clients a restart cannot hold.
func NotHeld(cluster string, why error) finding.Finding {
	return finding.Finding{
		ID: finding.ClientsNotHeld, Severity: finding.Warning, Cluster: cluster,
		Message: fmt.Sprintf("%v; if it leads to this server, its clients get errors", why),
		Fix:     "Give each PgBouncer a unix_socket_dir of its own, or pause it with restart.before.",
	}
}

// resumingEarly runs a start, and lifts the pauses as soon as the server is ready.
// pg_ctlcluster goes on for two seconds after that, and Patroni until its next cycle.
func (h *Host) resumingEarly(
	ctx context.Context, c postgres.Control, start func() (*postgres.Server, error),
) (*postgres.Server, error) {
	o := h.outages[c.Instance.DataDir]
	if o == nil {
		return start()
	}
	end := c.OnReady(func() { o.resume(ctx) })
	defer end()
	server, err := start()
	if end() && err != nil {
		if ready := h.readyServer(c.Instance); ready != nil {
			h.endOutage(ctx, c.Instance, ready) // so that an undo's stop holds the clients anew
		} else {
			o.resumed = time.Time{}
		}
	}
	return server, err
}

func (o *outage) resume(ctx context.Context) {
	if !o.resumed.IsZero() {
		return
	}
	var waiting int
	waiting, o.stillPaused = o.hold.Resume(ctx)
	if o.resumed = time.Now(); o.cost != nil {
		o.cost.ClientsHeld += waiting
	}
}

// release pays an outage's debt. server is nil if it is not ready.
func (h *Host) release(ctx context.Context, o *outage, server *postgres.Server) {
	ctx, owed := context.WithoutCancel(ctx), o.holdsClients()
	if o.resume(ctx); o.cost != nil && server != nil {
		o.cost.OutageSeconds = new(o.resumed.Sub(o.began).Round(time.Millisecond).Seconds())
	}
	for _, err := range o.stillPaused {
		h.Findings.Warn(finding.ClientsPaused, o.Instance.Name,
			"Run `pghuge apply` once PgBouncer answers, or RESUME them on its console.", "cannot resume %v", err)
	}
	if left := o.hold.Pauses(); left != nil {
		h.unpaid = append(h.unpaid, Debt{Instance: o.Instance, Pauses: left})
	}
	if o.Pauses = nil; owed && o.After != nil {
		_ = h.saveDebts() // a later pause of the operator's must not be taken for ours
		o.Env = append(o.Env, fmt.Sprint("PGHUGE_READY=", server != nil))
		if err := h.runCommand(ctx, "after", o.After, o.Debt); err != nil {
			h.Findings.Warn(finding.CommandFailed, o.Instance.Name, "Do by hand what it was to do.", "%v", err)
		}
	}
	if o.After = nil; owed {
		_ = h.saveDebts() // without it, the next run pays again
	}
}

// runCommand runs restart.before or restart.after. Its arguments can hold a password, so no message has them.
func (h *Host) runCommand(ctx context.Context, key string, args []string, d Debt) error {
	if len(args) == 0 {
		return nil
	}
	h.Waiting("running restart." + key)
	program, err := command.Trusted(h.Root, args[0])
	if err != nil {
		return fmt.Errorf("cannot run restart.%s: %w", key, err)
	}
	spec := command.Spec{Args: append([]string{program}, args[1:]...), Env: d.Env, Timeout: d.Timeout}
	if account, err := user.Current(); err == nil {
		spec.Env = append(spec.Env, "HOME="+account.HomeDir)
	}
	result, err := h.Run.Run(ctx, spec)
	if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it may leave a process behind
		return nil
	}
	text := strings.TrimPrefix(result.Explain(err).Error(), filepath.Base(program)+": ")
	return fmt.Errorf("restart.%s (%s) has failed: %s", key, program, postgres.Redact(text))
}
