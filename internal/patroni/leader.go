package patroni

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// peerTimeout is short, since clients are held while another member is asked.
const peerTimeout = time.Second

// Leader is the member that holds the leader lock. The zero value is none.
type Leader struct {
	// Own says that it is this member.
	Own bool
	// TakesWrites says that it has been promoted, and has any synchronous standby that its commits must wait for.
	TakesWrites bool
}

// Leader finds the cluster's leader. A member takes the lock before its promotion, and tells the DCS of that only at a
// later cycle, so it is asked itself. If it cannot be, its timeline in the DCS has to be later than oldTimeline.
func (a *API) Leader(ctx context.Context, oldTimeline uint32) (Leader, error) {
	var cluster struct{ Members []member }
	if err := a.get(ctx, "/cluster", &cluster); err != nil {
		return Leader{}, err
	}
	at := slices.IndexFunc(cluster.Members, member.leads)
	if at < 0 {
		return Leader{}, nil
	}
	m := cluster.Members[at]
	leader := Leader{Own: m.Name == a.name}
	if m.Role == "standby_leader" { // no member of a standby cluster takes writes
		leader.TakesWrites = true
		return leader, nil
	}

	var said description
	if err := a.askPeer(ctx, m.URL, &said); err != nil {
		leader.TakesWrites = m.State == "running" && m.Timeline > oldTimeline
		return leader, nil
	}
	leader.TakesWrites = said.promoted() && (said.hasSynchronousStandby() || !a.isStrict(ctx))
	return leader, nil
}

// description is a member's answer to GET /patroni.
type description struct {
	State, Role string
	Replication []struct {
		SyncState string `json:"sync_state"`
	}
}

func (d description) promoted() bool {
	return d.State == "running" && (d.Role == "primary" || d.Role == "master")
}

func (d description) hasSynchronousStandby() bool {
	for _, standby := range d.Replication {
		if standby.SyncState == "sync" || standby.SyncState == "quorum" {
			return true
		}
	}
	return false
}

// isStrict reports whether a leader without a synchronous standby makes its commits wait for one.
func (a *API) isStrict(ctx context.Context) bool {
	var config map[string]any
	if err := a.get(ctx, "/config", &config); err != nil {
		return false
	}
	return isOn(fmt.Sprint(config["synchronous_mode"])) && isOn(fmt.Sprint(config["synchronous_mode_strict"]))
}

// askPeer reads what another member says of itself, at the address that it has in the DCS. It sends no password.
func (a *API) askPeer(ctx context.Context, address string, into *description) error {
	target, err := url.Parse(address)
	if err != nil {
		return err
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if target.Scheme == "https" && a.tlsFor != nil {
		if transport.TLSClientConfig, err = a.tlsFor(target.Hostname()); err != nil {
			return err
		}
	}
	peer := API{base: target.Scheme + "://" + target.Host, client: newClient(transport)}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	return peer.get(ctx, "/patroni", into)
}
