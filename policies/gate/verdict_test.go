package gate

import (
	"errors"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
)

func TestAVerdictThatWasNeverGivenDoesNotPass(t *testing.T) {
	var none Verdict
	if none.Passes() || Pass().And(none).Passes() || !none.Waits() {
		t.Error("the zero verdict lets a stop happen")
	}
}

func TestWhatCannotBeSeenIsNotFine(t *testing.T) {
	failed := errors.New("too many clients")
	for name, test := range map[string]struct {
		impact cluster.ActivityReport
		before cluster.Sight
		want   Answer
	}{
		"all is seen":                {cluster.ActivityReport{Sight: cluster.AllSessions}, cluster.AllSessions, Go},
		"less is seen than before":   {cluster.ActivityReport{Sight: cluster.SomeSessions}, cluster.AllSessions, Unknown},
		"a login fails":              {cluster.ActivityReport{NoLogin: failed}, cluster.ProcessesOnly, Unknown},
		"a login is no longer let":   {cluster.ActivityReport{NoLogin: failed, Denied: true}, cluster.AllSessions, Unknown},
		"no login, and no client":    {cluster.ActivityReport{NoLogin: failed, Denied: true}, cluster.ProcessesOnly, Go},
		"no login, and some clients": {cluster.ActivityReport{NoLogin: failed, Denied: true, Sessions: 1}, cluster.ProcessesOnly, Decline},
	} {
		c := &cluster.Cluster{Server: &cluster.Server{Phase: "ready"}, Activity: test.impact}
		if got := Work(c, test.before); got.Answer != test.want {
			t.Errorf("%s: got %+v, want answer %d", name, got, test.want)
		}
	}
}
