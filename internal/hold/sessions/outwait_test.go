package sessions

import (
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/postgres/activity"
)

func TestClientsAreHeldForLongOnlyIfMostOfThemHaveSlowTransactions(t *testing.T) {
	const drainTime = 4 * time.Second
	open := func(pid int, age time.Duration) activity.Client {
		return activity.Client{PID: pid, Transaction: "first", InTransaction: age, Unchanged: age}
	}
	quick := func(pid int) activity.Client { return activity.Client{PID: pid} }
	unused := func(pid int) activity.Client { return activity.Client{PID: pid, Unchanged: time.Hour} }
	pooled := activity.Client{PID: 9, Pooled: true, Transaction: "first", InTransaction: time.Second}
	for _, test := range []struct {
		name    string
		clients []activity.Client
		want    time.Duration
	}{
		{"all slow", []activity.Client{open(1, time.Second), open(2, time.Second)}, 2 * time.Second},
		{"one slow, the rest unused", []activity.Client{open(1, time.Second), unused(2), unused(3)}, 2 * time.Second},
		{"one slow beside a quick one", []activity.Client{open(1, time.Second), quick(2)}, leastPatience},
		{"one slow beside a PgBouncer", []activity.Client{open(1, time.Second), pooled}, leastPatience},
		{"one that lingers", []activity.Client{open(1, time.Minute)}, leastPatience},
		{"never beyond the drain time", []activity.Client{open(1, 3*time.Second)}, drainTime},
	} {
		w := newWatch(test.clients, drainTime)
		w.see(nil)
		if l := limitsFor(w.usual(), time.Millisecond, drainTime); l.patience != test.want || l.total() > drainTime {
			t.Errorf("%s: the limits are %+v, want a patience of %s", test.name, l, test.want)
		}
	}
}
