package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/systemd"
)

// ByPatroni is Patroni's REST API.
const ByPatroni Launcher = "patroni"

// Bounce is a kind of restart. Each is for one role, and is refused if the server has the other by then.
type Bounce string

// The kinds that Patroni has.
const (
	AsReplica  Bounce = "replica"
	AsLeader   Bounce = "restart"
	Switchover Bounce = "switchover"
)

type patroniLauncher struct{ pgCtlLauncher }

func (patroniLauncher) claim(d *discovery, c *Cluster) { d.markMember(c) }

func (patroniLauncher) runs(c *Cluster) bool { return c.Launcher == ByPatroni }

func (patroniLauncher) inspect(d *discovery, c *Cluster) { d.askPatroni(c) }

func (patroniLauncher) limits(h Host, c *Cluster, pools []kernel.Pool) { h.serverLimits(c, pools) }

func (patroniLauncher) abilities(c *Cluster) Abilities {
	return Abilities{
		Name: "Patroni", WritesSettings: true,
		// Only a running Patroni starts its server, and one that is paused does not.
		Start: c.Patroni.Role() != "" && !c.Patroni.Status.Paused,
		NoHook: finding.Finding{
			ID: finding.PatroniMember, Severity: finding.Info, Cluster: c.Name,
			Message: "Patroni's restarts bypass the start hook, so the pool must grow before each that needs more",
			Fix:     "Enable pghuge-refit.timer, and monitor with `pghuge check`.",
		},
	}
}

func (patroniLauncher) offer(c *Cluster, permit Permit) (o Offer) {
	switch status, leader := c.Patroni.Status, permit.Leader; {
	case c.Patroni.Err != nil:
		o.Declined = "its Patroni does not answer"
	case status.Paused:
		o.Declined = "its Patroni cluster is paused"
		o.Findings.Warn(finding.PatroniPaused, c.Name, "Run `patronictl resume` first.",
			"%s, so nothing is restarted", o.Declined)
	case status.Leader == "":
		o.Findings.Block(finding.PatroniNoLeader, c.Name, "Wait for a leader, or use --no-restart.",
			"its Patroni cluster has no healthy leader, and this member may be needed as one")
	case !status.Leads:
		o.How = AsReplica
	case leader != AsLeader && leader != Switchover:
		o.Declined = "it is the Patroni leader"
		o.Fix = "Do the replicas first, then run this again with --patroni-leader switchover, or restart."
	case leader == Switchover && status.Candidates == 0:
		o.Findings.Block(finding.PatroniNoCandidate, c.Name, "Bring a replica back, or use --patroni-leader restart.",
			"no replica is streaming that could take the lead")
	case leader == Switchover && c.Patroni.Dynamic[patroni.SynchronousMode] != "" && status.Synchronous == 0:
		o.How, o.Wait = leader, "no replica is the synchronous standby yet, and only that may take the lead"
	default:
		o.How = leader
	}
	return o
}

func (l patroniLauncher) describe(i Instance, verb string, how Bounce) (target, action string) {
	switch how {
	case Switchover:
		return i.Name, "switch over from " + i.Name + ", which restarts it as a replica (pauses writes)"
	case AsLeader:
		return i.Name, "restart the leader " + i.Name + " through Patroni (pauses writes)"
	case AsReplica:
		return i.Name, "restart the replica " + i.Name + " through Patroni (drops its connections)"
	}
	return l.pgCtlLauncher.describe(i, verb, how)
}

func (patroniLauncher) stop(context.Context, Control, *Server) error {
	return errors.New("its Patroni would start it again at once")
}

// start only waits: Patroni starts a server that is down by itself.
func (l patroniLauncher) start(ctx context.Context, c Control) (*Server, error) {
	api, err := c.patroniAPI()
	if err != nil {
		return nil, err
	}
	return l.awaitMember(ctx, c, api, nil)
}

// restart returns the server once it leads or streams again.
func (l patroniLauncher) restart(ctx context.Context, c Control, old *Server) (*Server, error) {
	api, err := c.patroniAPI()
	if err != nil {
		return nil, err
	}
	status, err := api.Status(ctx)
	switch {
	case err != nil:
		return nil, err
	case status.Paused:
		return nil, errors.New("its Patroni cluster has been paused since the plan was made")
	case status.Leads == (c.How == AsReplica):
		return nil, errors.New("its role in the Patroni cluster has changed since the plan was made")
	case status.Leader == "":
		return nil, errors.New("its Patroni cluster has no healthy leader")
	}

	log := c.watchLog(c.files(c.Instance), c.Instance.LogFile, "patroni*")
	request, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if c.How == Switchover {
		c.Waiting("switching over")
		err = api.Switchover(request)
	} else {
		c.Waiting("restarting through Patroni")
		err = api.Restart(request, c.How == AsReplica)
	}
	// A broken connection says nothing either way, and Patroni calls a slow start a failed one.
	if refused, ok := errors.AsType[*patroni.RefusedError](err); ok && !refused.Undecided && !c.comesUp(ctx, old) {
		if text := log(ctx); text != "" {
			err = fmt.Errorf("%w: %s", err, text)
		}
		return nil, err
	}
	return l.awaitMember(ctx, c, api, old)
}

// comesUp reports whether a server other than old is starting, and lives through that or outlasts the wait.
func (c Control) comesUp(ctx context.Context, old *Server) bool {
	server, err := c.settle(ctx)
	return err != nil || server != nil && (old == nil || server.PID != old.PID)
}

// awaitMember waits for a server other than old that leads or streams. Patroni starts it, and keeps trying.
func (patroniLauncher) awaitMember(ctx context.Context, c Control, api *patroni.API, old *Server) (*Server, error) {
	var server *Server
	err := c.wait(ctx, func() string {
		switch server = c.Server(c.Instance); {
		case server == nil || old != nil && server.PID == old.PID:
			return "waiting for Patroni to start it"
		case !server.Ready():
			return "starting up or replaying WAL"
		}
		if status, err := api.Status(ctx); err != nil || !status.Serves {
			return "waiting to stream from the leader"
		}
		return ""
	})
	if err != nil && server == nil {
		// That is a start that keeps failing, which an undo may well cure.
		return nil, fmt.Errorf("within %s Patroni has not got the server to start: see its log", c.Timeout)
	}
	return server, err
}

// patroniAPI finds the member's REST API afresh, since its credentials are stored nowhere.
func (c Control) patroniAPI() (*patroni.API, error) {
	m, _ := c.findMember(c.Instance, c.daemons(systemd.ReadIndex(c.Root), true))
	if m == nil {
		return nil, errNoMember
	}
	return m.api, m.Err
}
