package postgres

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// api finds the member's REST API afresh, since its credentials are stored nowhere.
func (c Control) api() (*patroni.API, error) {
	m, _ := c.member(c.Instance, c.daemons(true))
	if m == nil {
		return nil, errNoMember
	}
	return m.api, m.Err
}

// Reload has Patroni take up its edited configuration, and waits until it has written
// value for name into postgresql.conf, or no line if value is "". Only then will a start use it.
func (c Control) Reload(ctx context.Context, name, value string) error {
	stale := func() string {
		config, err := pgconf.Load(c.files(c.Instance), c.Instance.ConfigFile, "")
		if err != nil || !SameValue(written(config)[name], value) {
			return "waiting for Patroni to take up its configuration"
		}
		return ""
	}
	if stale() == "" {
		return nil
	}
	api, err := c.api()
	if err == nil {
		err = api.Reload(ctx)
	}
	if err == nil {
		err = c.wait(ctx, stale)
	}
	if errors.Is(err, ErrStillBusy) {
		return fmt.Errorf("within %s Patroni has not written %s into %s: see its log", c.Timeout, name, c.Instance.ConfigFile)
	}
	return err
}

// SameValue compares two spellings of huge_pages or huge_page_size. YAML turns a bare on into True.
func SameValue(a, b string) bool {
	modeA, errA := pgconf.ParseMode(a)
	modeB, errB := pgconf.ParseMode(b)
	return strings.EqualFold(a, b) || errA == nil && errB == nil && modeA == modeB
}

// Bounce is how a member's server gets restarted.
type Bounce string

// The ways. Each is for one role, and is refused if the member has the other by then.
const (
	AsReplica  Bounce = "replica"
	AsLeader   Bounce = "restart"
	Switchover Bounce = "switchover"
)

// Bounce restarts a member's server through Patroni, and returns it once it leads or streams again.
func (c Control) Bounce(ctx context.Context, how Bounce) (*Server, error) {
	api, err := c.api()
	if err != nil {
		return nil, err
	}
	status, err := api.Status(ctx)
	switch {
	case err != nil:
		return nil, err
	case status.Paused:
		return nil, errors.New("its Patroni cluster has been paused since the plan was made")
	case status.Leads == (how == AsReplica):
		return nil, errors.New("its role in the Patroni cluster has changed since the plan was made")
	case status.Leader == "":
		return nil, errors.New("its Patroni cluster has no healthy leader")
	}

	old, newLog := c.Server(c.Instance), c.watchLog()
	request, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if how == Switchover {
		c.Waiting("switching over")
		err = api.Switchover(request)
	} else {
		c.Waiting("restarting through Patroni")
		err = api.Restart(request, how == AsReplica)
	}
	// Patroni answers 503 also when it only stopped waiting for a switchover, and a broken connection says nothing either way.
	var refused *patroni.RefusedError
	if errors.As(err, &refused) && (how != Switchover || refused.Status != http.StatusServiceUnavailable || !strings.Contains(refused.Reason, "unknown")) {
		if text := complaint(newLog(ctx)); text != "" {
			err = fmt.Errorf("%w: %s", err, text)
		}
		return nil, err
	}
	return c.awaitMember(ctx, api, old)
}

// awaitMember waits for a server other than old that leads or streams. Patroni starts it, and keeps trying.
func (c Control) awaitMember(ctx context.Context, api *patroni.API, old *Server) (server *Server, err error) {
	err = c.wait(ctx, func() string {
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
		// That is a start that keeps failing, which an undo may well mend.
		return nil, fmt.Errorf("within %s Patroni has not got the server to start: see its log", c.Timeout)
	}
	return server, err
}
