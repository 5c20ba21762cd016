package sessions

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/postgres/activity"
)

const (
	betweenLists = 50 * time.Millisecond
	// longestWait keeps the wait well within the minute for which the archiver is paused.
	longestWait = 30 * time.Second
	// recently is within how long a session must have done something to count as one that a hold would keep waiting.
	recently = time.Second
)

// outwait waits for the transactions that are open now, each until it is as old as the drain time. Nobody is held
// meanwhile. It returns how long the transactions of the median client take, which is 0 if they are too short to see.
func outwait(ctx context.Context, t hold.Target, list func() []activity.Client) (usual time.Duration) {
	longest := min(t.Options.DrainSessions, t.Timeout, longestWait)
	w := newWatch(list(), longest)
	for end := time.Now().Add(longest); len(w.open) > 0 && time.Now().Before(end); {
		select {
		case <-ctx.Done():
			return 0
		case <-time.After(betweenLists):
		}
		w.see(list())
		if len(w.open) > 0 {
			t.Waiting("waiting for open transactions to end, while clients are served")
		}
	}
	return w.usual()
}

// watch follows some transactions from one list of the clients to the next.
type watch struct {
	longest time.Duration
	// open has the transaction of each session that is still waited for.
	open map[int]string
	// lengths has, for each session in use, the greatest age at which its transaction was seen.
	lengths map[int]time.Duration
	// lingering are the sessions whose transaction has outlasted the drain time.
	lingering map[int]bool
}

func newWatch(clients []activity.Client, longest time.Duration) *watch {
	w := &watch{longest: longest, open: map[int]string{}, lengths: map[int]time.Duration{}, lingering: map[int]bool{}}
	for _, c := range activity.Direct(clients) {
		if c.Transaction != "" {
			w.open[c.PID] = c.Transaction
		}
	}
	w.see(clients)
	return w
}

func (w *watch) see(clients []activity.Client) {
	stillOpen := map[int]string{}
	for _, c := range clients {
		isAwaited := c.Transaction != "" && w.open[c.PID] == c.Transaction
		_, counted := w.lengths[c.PID]
		switch {
		case isAwaited && c.InTransaction >= w.longest:
			w.lingering[c.PID] = true
		case isAwaited:
			stillOpen[c.PID] = c.Transaction
			w.lengths[c.PID] = c.InTransaction
		case !counted && c.Unchanged < recently:
			w.lengths[c.PID] = 0
		}
	}
	w.open = stillOpen
}

// usual goes by the transactions that have ended. Of two sessions it takes the quicker, which would wait for the other.
func (w *watch) usual() time.Duration {
	ended := maps.Clone(w.lengths)
	maps.DeleteFunc(ended, func(pid int, _ time.Duration) bool { return w.lingering[pid] || w.open[pid] != "" })
	if len(ended) == 0 {
		return 0
	}
	return slices.Sorted(maps.Values(ended))[(len(ended)-1)/2]
}
