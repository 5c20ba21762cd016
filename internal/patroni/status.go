package patroni

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Status is a member's place in its cluster.
type Status struct {
	// Leads is set if the member holds the leader lock.
	Leads bool
	// Serves is set if it runs as the leader or streams as a replica, and has told the DCS so.
	// That takes until its next cycle, and the next member's run goes by the DCS.
	Serves bool
	// Starting is set until Patroni has seen its server come up, or fail to.
	Starting bool
	Paused   bool
	// Leader names the cluster's leader if it has a healthy one.
	Leader string
	// Candidates counts the other members that could take the lead, and Synchronous those of them that are so.
	Candidates, Synchronous int
	// RestartPending is Patroni's own flag for settings that wait for one.
	RestartPending bool
}

// Status asks the member about itself and its cluster.
func (a *API) Status(ctx context.Context) (Status, error) {
	var own struct {
		State, Role string
		Replication string `json:"replication_state"`
		Pending     bool   `json:"pending_restart"`
		Patroni     struct{ Version, Name string }
	}
	var cluster struct {
		Pause   bool
		Members []struct {
			Name, Role, State string
			Tags              map[string]any
		}
	}
	if err := a.get(ctx, "/patroni", &own); err != nil {
		return Status{}, err
	}
	if own.Patroni.Version == "" || own.Patroni.Name != "" && own.Patroni.Name != a.name {
		return Status{}, fmt.Errorf("what answers at %s is not the member %s", a.base, a.name)
	}
	if err := a.get(ctx, "/cluster", &cluster); err != nil {
		return Status{}, err
	}

	// Before 3.0.4 Patroni does not say whether a replica streams.
	silent := own.Patroni.Version < "3.0.4" && own.Patroni.Version[1:min(2, len(own.Patroni.Version))] == "."
	s := Status{Paused: cluster.Pause, RestartPending: own.Pending, Starting: strings.HasSuffix(own.State, "starting")}
	for _, m := range cluster.Members {
		leads := m.Role == "leader" || m.Role == "standby_leader"
		healthy := m.State == "streaming" || m.State == "running" && (leads || silent) ||
			m.State == "in archive recovery" && leads
		if healthy && leads {
			s.Leader = m.Name
		}
		switch {
		case m.Name == a.name && !leads && tagged(m.Tags, "nostream"): // it takes its WAL from the archive alone
			s.Serves = own.State == "running" && (m.State == "running" || m.State == "in archive recovery")
		case m.Name == a.name:
			s.Leads, s.Serves = leads, healthy && own.State == "running" &&
				(leads || own.Replication == "streaming" || silent)
		case healthy && !leads && mayLead(m.Tags):
			if s.Candidates++; m.Role == "sync_standby" || m.Role == "quorum_standby" {
				s.Synchronous++
			}
		}
	}
	return s, nil
}

func mayLead(tags map[string]any) bool {
	return !tagged(tags, "nofailover") && fmt.Sprint(tags["failover_priority"]) != "0"
}

func tagged(tags map[string]any, name string) bool {
	return strings.EqualFold(fmt.Sprint(tags[name]), "true")
}

// Dynamic is postgresql.parameters as the DCS has them now.
func (a *API) Dynamic(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	answer, err := a.do(ctx, "GET", "/config", nil)
	if err != nil {
		return nil, err
	}
	return ParseDynamic(answer)
}

// ParseDynamic reads the parameters out of the DCS's JSON, of which patroni.dynamic.json is a copy.
func ParseDynamic(content []byte) (map[string]string, error) {
	c, err := assemble("", []File{{"the dynamic configuration", content}}, nil)
	if mode := strings.ToLower(c.values["synchronous_mode"]); slices.Contains([]string{"true", "on", "quorum"}, mode) {
		c.Parameters[SynchronousMode] = mode
	}
	return c.Parameters, err
}
