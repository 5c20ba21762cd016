package gate

import (
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
)

func TestATransactionWithoutAnAgeIsWaitedForUnlessItIsKnownToBeYoung(t *testing.T) {
	var watch Watch
	began := time.Now()
	for _, look := range []struct {
		second      time.Duration
		transaction string
		want        Answer
	}{
		{0, "there before the first look", Unknown},
		{1, "there before the first look", Unknown},
		{2, "begun since", Go},
		{10, "begun since", Go},
		{11, "begun since", Unknown},
		{12, "another", Go},
		{60, "begun during a long checkpoint", Unknown},
	} {
		c := &cluster.Cluster{}
		c.Activity.Sight = cluster.SomeSessions
		c.Activity.Busy = []cluster.Work{{ID: finding.WorkUnknown, What: look.transaction}}
		if got := watch.Look(c, began.Add(look.second*time.Second)); got.Answer != look.want || watch.SawWork {
			t.Errorf("%+v: got %+v", look, got)
		}
	}
}
