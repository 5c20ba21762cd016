package gate

import (
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
)

const (
	// Quiet is for how long a server that was seen at work has to be free of it before a stop.
	Quiet = 5 * time.Second
	// longAgeless is the age from which a transaction that does not show its age is waited for, as any other is.
	longAgeless = 10 * time.Second
)

// Watch follows a server's work from one look to the next. The zero value has not looked yet.
type Watch struct {
	// SawWork says that the server has to be Quiet before it stops.
	SawWork bool
	// last is when the last look was.
	last time.Time
	// absentAt has, for each transaction that does not show its age, the last look that did not find it.
	absentAt map[cluster.Work]time.Time
	doubts   bool
}

// HasJob reports whether a server is at work that may be one step of several, as the dump of one database is.
func HasJob(c *cluster.Cluster) bool {
	return len(workOf(c, finding.BackupRunning, finding.WorkRunning)) > 0
}

// Look takes in a look at the server. Its verdict is on the transactions that do not show their age: each is waited for
// unless it is known to be young. So those of the first look have to end, and short ones after them are no hindrance.
func (w *Watch) Look(c *cluster.Cluster, now time.Time) Verdict {
	w.SawWork = w.SawWork || HasJob(c)
	w.doubts = false
	if c.Activity.Sight == cluster.ProcessesOnly {
		return Pass() // this look could not have found any
	}
	v := Pass()
	absentAt := map[cluster.Work]time.Time{}
	for _, work := range workOf(c, finding.WorkUnknown) {
		absent, seenBefore := w.absentAt[work]
		if !seenBefore {
			absent = w.last
		}
		absentAt[work] = absent
		if now.Sub(absent) >= longAgeless {
			v = v.And(Say(Unknown, "%s", work.What))
			w.doubts = true
		}
	}
	w.absentAt = absentAt
	w.last = now
	return v
}

// Doubts reports whether the last look found a transaction that may be long, and does not show its age.
func (w *Watch) Doubts() bool { return w.doubts }
