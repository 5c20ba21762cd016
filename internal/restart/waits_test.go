package restart

import (
	"testing"
	"time"

	"github.com/pghuge/pghuge/plan"
)

func TestAHeldClientGetsThroughWithItsNextSYN(t *testing.T) {
	for _, c := range []struct {
		dropped time.Duration
		linear  int64
		want    time.Duration
	}{
		{100 * time.Millisecond, 0, time.Second},
		{1100 * time.Millisecond, 0, 3 * time.Second},
		{4 * time.Second, 0, 7 * time.Second},
		{1100 * time.Millisecond, 4, 2 * time.Second},
		{4500 * time.Millisecond, 4, 5 * time.Second},
		{5500 * time.Millisecond, 4, 7 * time.Second},
	} {
		if got := retransmission(c.dropped, c.linear); got != c.want {
			t.Errorf("dropped for %s with %d linear timeouts, it waits %s; want %s", c.dropped, c.linear, got, c.want)
		}
	}
}

func TestTheOutageCountsEachHoldAndNotTheTimeBetween(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0).UTC() }
	o := openOutage{
		abandoned: []span{{began: at(100), resumed: at(102)}},
		waits:     span{began: at(160), resumed: at(161), lingered: at(163)},
		cost:      &plan.Restart{},
	}
	o.fillInWait()
	if *o.cost.OutageSeconds != 5 || !o.firstWait().Equal(at(100)) || !o.cost.Ended.Equal(at(163)) {
		t.Errorf("the outage is %v s, from %s to %s", *o.cost.OutageSeconds, o.firstWait(), o.cost.Ended)
	}
}
