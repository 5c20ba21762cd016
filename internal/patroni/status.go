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
	Leads bool `json:"Leads"`
	// Serves is set if it runs as the leader or streams as a replica, and has told the DCS so.
	// That takes until its next cycle, and the next member's run goes by the DCS.
	Serves bool `json:"Serves"`
	// Starting is set until Patroni has seen its server come up, or fail to.
	Starting bool `json:"Starting"`
	Paused   bool `json:"Paused"`
	// Leader names the cluster's leader if it has a healthy one.
	Leader string `json:"Leader"`
	// Candidates counts the other members that could take the lead, and Synchronous the synchronous standbys among them.
	Candidates  int `json:"Candidates"`
	Synchronous int `json:"Synchronous"`
	// RestartPending is Patroni's pending_restart: a setting waits for a restart.
	RestartPending bool `json:"RestartPending"`
	// Settled names the other members that have no restart pending, and so run with the limits of the DCS.
	Settled []string `json:"Settled,omitempty"`
}

// member is an element of "members" in the answer to GET /cluster.
type member struct {
	Name, Role, State string
	Tags              map[string]any
	Pending           bool   `json:"pending_restart"`
	URL               string `json:"api_url"`
	Timeline          uint32
}

func (m member) leads() bool { return m.Role == "leader" || m.Role == "standby_leader" }

// healthy reports whether the member works in its role. silent says that this Patroni never reports streaming.
func (m member) healthy(silent bool) bool {
	switch m.State {
	case "streaming":
		return true
	case "running":
		return m.leads() || silent
	case "in archive recovery":
		return m.leads()
	}
	return false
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
		Members []member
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
		leads := m.leads()
		healthy := m.healthy(silent)
		if healthy && leads {
			s.Leader = m.Name
		}
		if m.Name != a.name && !m.Pending {
			s.Settled = append(s.Settled, m.Name)
		}
		switch {
		case m.Name == a.name && !leads && tagged(m.Tags, "nostream"): // it takes its WAL from the archive alone
			s.Serves = own.State == "running" && (m.State == "running" || m.State == "in archive recovery")
		case m.Name == a.name:
			hasWAL := leads || own.Replication == "streaming" || silent
			s.Leads = leads
			s.Serves = healthy && own.State == "running" && hasWAL
		case healthy && !leads && mayLead(m.Tags):
			s.Candidates++
			if m.Role == "sync_standby" || m.Role == "quorum_standby" {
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
	if mode := strings.ToLower(c.values["synchronous_mode"]); isOn(mode) {
		c.Parameters[SynchronousMode] = mode
	}
	return c.Parameters, err
}

// isOn reads the value of synchronous_mode or synchronous_mode_strict.
func isOn(value string) bool {
	return slices.Contains([]string{"true", "on", "quorum"}, strings.ToLower(value))
}
