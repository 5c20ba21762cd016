package patroni

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"
)

func TestAMemberServesOnlyOnceTheDCSKnows(t *testing.T) {
	for name, c := range map[string]struct {
		version, replication, role, published string
		want                                  Status
	}{
		"a streaming replica": {"4.0.5", "streaming", "replica", "streaming",
			Status{Serves: true, Candidates: 1}},
		"one that has not said so":  {"4.0.5", "streaming", "replica", "starting", Status{Candidates: 1}},
		"one that has only said so": {"4.0.5", "", "replica", "streaming", Status{Candidates: 1}},
		"one that does not stream":  {"4.0.5", "", "replica", "running", Status{Candidates: 1}},
		"one too old to tell":       {"3.0.2", "", "replica", "running", Status{Serves: true, Candidates: 1}},
		"a leader": {"4.0.5", "", "leader", "running",
			Status{Leads: true, Serves: true, Leader: "a", Candidates: 1}},
		"a leader that just restarted": {"4.0.5", "", "leader", "restarting", Status{Leads: true, Candidates: 1}},
	} {
		// One document serves for both /patroni and /cluster.
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"state": "running", "patroni": {"version": %q}, "replication_state": %q, "members": [
				{"name": "a", "role": %q, "state": %q},
				{"name": "b", "role": "replica", "state": "streaming"},
				{"name": "c", "role": "replica", "state": "streaming", "tags": {"nofailover": true}}]}`, c.version, c.replication, c.role, c.published)
		}))
		got, err := (&API{name: "a", base: server.URL, client: server.Client()}).Status(t.Context())
		server.Close()
		c.want.Settled = []string{"b", "c"}
		if err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func answering(t *testing.T, status int, answer string) *API {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, answer)
	}))
	t.Cleanup(server.Close)
	return &API{name: "a", base: server.URL, client: server.Client()}
}

func TestAMemberTaggedNostreamServesWithoutStreaming(t *testing.T) {
	got, err := answering(t, 200, `{"state": "running", "patroni": {"version": "4.0.5"}, "pending_restart": true, "members": [
		{"name": "a", "role": "replica", "state": "in archive recovery", "tags": {"nostream": true}},
		{"name": "b", "role": "sync_standby", "state": "streaming"},
		{"name": "c", "role": "replica", "state": "streaming", "pending_restart": true}]}`).Status(t.Context())
	want := Status{Serves: true, Candidates: 2, Synchronous: 1, RestartPending: true, Settled: []string{"b"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAServerThatIsStillStartingHasNotFailedItsRestart(t *testing.T) {
	for answer, want := range map[string]bool{"postgres is still starting": true, "restart failed": false} {
		refused, _ := errors.AsType[*RefusedError](answering(t, 503, answer).Restart(t.Context(), true))
		if refused == nil || refused.Undecided != want {
			t.Errorf("%s: got %+v", answer, refused)
		}
	}
}
