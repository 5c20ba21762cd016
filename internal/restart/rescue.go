package restart

import (
	"context"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

// supervisorsPatience is for how long a supervisor gets to try again. Most do so every few seconds.
const supervisorsPatience = 30 * time.Second

// rescue starts a server that is down. It has no clients to hold, unless an earlier run has left its outage open.
func (s *sequence) rescue(ctx context.Context) error {
	var err error
	if s.step.StartedBy != "" {
		err = s.awaitSupervisor(ctx)
	} else {
		_, err = s.start(ctx, &openOutage{})
	}
	if err == nil {
		s.end(ctx, s.instance, s.readyServer(s.instance))
	}
	return s.explain(err)
}

func (s *sequence) awaitSupervisor(ctx context.Context) error {
	patience := min(s.step.Timeout, supervisorsPatience)
	lastSeen := time.Now()
	var server *cluster.Server
	err := s.control.Wait(ctx, func() string {
		server = postmaster.Find(s.host, s.instance)
		switch {
		case server != nil && !server.Ready():
			lastSeen = time.Now()
			return "starting up or replaying WAL"
		case server == nil && time.Since(lastSeen) < patience:
			return "waiting for " + s.step.StartedBy + " to start it"
		}
		return ""
	})
	if err == nil && server == nil {
		return fmt.Errorf("it no longer needs huge pages, and %s has not started it within %s: have %[1]s try again",
			s.step.StartedBy, patience)
	}
	return err
}
