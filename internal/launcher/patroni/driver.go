package patroni

import (
	"context"
	"errors"
	"fmt"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/systemd"
)

// Drives implements launcher.Driver.
func (Launcher) Drives(name cluster.Launcher) bool { return name == cluster.ByPatroni }

// Describe implements launcher.Driver.
func (Launcher) Describe(i cluster.Instance, verb string, how cluster.RestartMethod) (target, action string) {
	switch how {
	case cluster.Switchover:
		return i.Name, "switch over from " + i.Name + ", which restarts it as a replica (pauses writes)"
	case cluster.AsLeader:
		return i.Name, "restart the leader " + i.Name + " through Patroni (pauses writes)"
	case cluster.AsReplica:
		return i.Name, "restart the replica " + i.Name + " through Patroni (drops its connections)"
	}
	return i.Name, verb + " " + i.Name + " with " + string(i.Launcher)
}

// Job implements launcher.Driver.
func (Launcher) Job(context.Context, control.Control) (control.Job, error) { return control.Job{}, nil }

// Stop implements launcher.Driver.
func (Launcher) Stop(context.Context, control.Control, *cluster.Server) error {
	return errors.New("its Patroni would start it again at once")
}

// Start implements launcher.Driver. It only waits: Patroni starts a server that is down by itself.
func (Launcher) Start(ctx context.Context, c control.Control) (*cluster.Server, error) {
	api, err := findAPI(c)
	if err != nil {
		return nil, err
	}
	return awaitMember(ctx, c, api, nil)
}

// Restart implements launcher.Driver. It returns the server once it leads or streams again.
func (Launcher) Restart(ctx context.Context, c control.Control, old *cluster.Server) (*cluster.Server, error) {
	api, err := findAPI(c)
	if err != nil {
		return nil, err
	}
	status, err := api.Status(ctx)
	switch {
	case err != nil:
		return nil, err
	case status.Paused:
		return nil, errors.New("its Patroni cluster has been paused since the plan was made")
	case status.Leads == (c.Method == cluster.AsReplica):
		return nil, errors.New("its role in the Patroni cluster has changed since the plan was made")
	case status.Leader == "":
		return nil, errors.New("its Patroni cluster has no healthy leader")
	}

	log := c.WatchLog(c.Files(c.Instance), c.Instance.LogFile, "patroni*")
	request, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if c.Method == cluster.Switchover {
		c.Waiting("switching over")
		err = api.Switchover(request)
	} else {
		c.Waiting("restarting through Patroni")
		err = api.Restart(request, c.Method == cluster.AsReplica)
	}
	// A broken connection says nothing either way, and Patroni calls a slow start a failed one.
	if refused, ok := errors.AsType[*patroni.RefusedError](err); ok && !refused.Undecided && !comesUp(ctx, c, old) {
		if text := log(ctx); text != "" {
			err = fmt.Errorf("%w: %s", err, text)
		}
		return nil, err
	}
	return awaitMember(ctx, c, api, old)
}

// WatchLeader implements control.Switcher. Where no other member takes the lead, this one takes it back.
func (Launcher) WatchLeader(c control.Control, old *cluster.Server) func(context.Context) bool {
	api, err := findAPI(c)
	if err != nil {
		return func(context.Context) bool { return false }
	}
	timeline := pgcontrol.Read(c.Host, c.Instance).Body.Timeline
	return func(ctx context.Context) bool {
		restarted := postmaster.Find(c.Host, c.Instance).Succeeds(old)
		leader, _ := api.Leader(ctx, timeline) // the zero value takes none
		return leader.TakesWrites && (!leader.Own || restarted)
	}
}

// comesUp reports whether a server other than old is starting, and lives through that or outlasts the wait.
func comesUp(ctx context.Context, c control.Control, old *cluster.Server) bool {
	server, err := c.Settle(ctx)
	return err != nil || server.Succeeds(old)
}

// awaitMember waits for a server other than old that leads or streams. Patroni starts it, and keeps trying.
func awaitMember(ctx context.Context, c control.Control, api *patroni.API, old *cluster.Server) (*cluster.Server, error) {
	var server *cluster.Server
	err := c.Wait(ctx, func() string {
		server = postmaster.Find(c.Host, c.Instance)
		switch {
		case !server.Succeeds(old):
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

// findAPI finds the member's REST API afresh, since its credentials are stored nowhere.
func findAPI(c control.Control) (*patroni.API, error) {
	processes, err := proc.List(c.Root)
	if err != nil {
		return nil, err
	}
	m, _ := findMember(c.Host, c.Instance, daemons(c.Host, systemd.ReadIndex(c.Root), processes))
	if m == nil {
		return nil, errNoMember
	}
	return m.Config.API(c.Files(c.Instance))
}

// Reload has Patroni take up its edited configuration, and waits until it has written
// value for name into postgresql.conf, or no line if value is "". Only then will a start use it.
func Reload(ctx context.Context, c control.Control, name, value string) error {
	stale := func() string {
		config, err := pgconf.Load(c.Files(c.Instance), c.Instance.ConfigFile, "")
		if err != nil || !cluster.SameValue(configfiles.Written(config)[name], value) {
			return "waiting for Patroni to take up its configuration"
		}
		return ""
	}
	if stale() == "" {
		return nil
	}
	api, err := findAPI(c)
	if err == nil {
		// What Patroni reads while its server is starting, it does not write.
		err = c.Wait(ctx, func() string {
			if status, _ := api.Status(ctx); status.Starting && postmaster.Find(c.Host, c.Instance) != nil {
				return "starting up or replaying WAL"
			}
			return ""
		})
	}
	if err == nil {
		err = api.Reload(ctx)
	}
	if err == nil {
		err = c.Wait(ctx, stale)
	}
	if errors.Is(err, control.ErrStillBusy) {
		return fmt.Errorf("within %s Patroni has not written %s into %s: see its log", c.Timeout, name,
			c.Instance.ConfigFile)
	}
	return err
}
