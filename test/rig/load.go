package rig

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Load is clients that send one transaction after another, and connect again after an error.
type Load struct {
	t     testing.TB
	stop  context.CancelFunc
	group sync.WaitGroup

	mutex sync.Mutex
	seen  Seen
}

// Seen is what the clients of a Load have met with.
type Seen struct {
	Began           time.Time
	Commits, Errors int
	FirstError      error
	// LongestWait is the longest that one client went from a commit to its next.
	LongestWait time.Duration
	// Timeline counts the commits in each Tick since Began.
	Timeline []int
}

// Tick is the resolution of a timeline.
const Tick = 100 * time.Millisecond

// Workload says what the clients do.
type Workload struct {
	Clients int
	Connect func(ctx context.Context, client int) (*pgconn.PgConn, error)
	// Next is a client's next transaction, and Think its pause before that.
	Next  func(random *rand.Rand) string
	Think time.Duration
	// Interval, if set, is how often each client has a transaction due. One that is a Tick late is left out.
	Interval time.Duration
	// Send, if set, runs a transaction in place of one Exec. Reconnect gives each transaction a connection of its own.
	Send      func(ctx context.Context, conn *pgconn.PgConn, transaction string) error
	Reconnect bool
	// Acknowledged, if set, is told of each transaction that its client saw commit.
	Acknowledged func(transaction string)
}

// Start returns once each client has committed.
func (w Workload) Start(t testing.TB) *Load {
	ctx, cancel := context.WithCancel(t.Context())
	l := &Load{t: t, stop: cancel, seen: Seen{Began: time.Now()}}
	var connected sync.WaitGroup
	for client := range w.Clients {
		connected.Add(1)
		l.group.Go(func() { l.run(ctx, w, client, sync.OnceFunc(connected.Done)) })
	}
	connected.Wait()
	Must(t, l.Seen().FirstError)
	return l
}

func (l *Load) run(ctx context.Context, w Workload, client int, begun func()) {
	const reconnect = 5 * time.Millisecond
	random := rand.New(rand.NewPCG(1, uint64(client)))
	var last time.Time
	due := time.Now()
	pause := func() {
		if due = due.Add(w.Interval); time.Since(due) > Tick {
			due = time.Now().Add(-Tick)
		}
		time.Sleep(max(w.Think, time.Until(due)))
	}
	for ; ctx.Err() == nil; time.Sleep(reconnect) {
		conn, err := w.Connect(l.t.Context(), client)
		// A transaction that has been sent is waited for, so that each is known to have committed or not.
		for ; err == nil && ctx.Err() == nil; pause() {
			transaction := w.Next(random)
			if err = w.send(l.t.Context(), conn, transaction); err != nil {
				break
			}
			if w.Acknowledged != nil {
				w.Acknowledged(transaction)
			}
			last = l.committed(last)
			begun()
			if w.Reconnect {
				break
			}
		}
		if conn != nil {
			_ = conn.Close(context.Background())
		}
		if err != nil {
			l.failed(err)
			begun()
		}
	}
}

func (w Workload) send(ctx context.Context, conn *pgconn.PgConn, transaction string) error {
	if w.Send != nil {
		return w.Send(ctx, conn, transaction)
	}
	return conn.Exec(ctx, transaction).Close()
}

func (l *Load) committed(last time.Time) time.Time {
	now := time.Now()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	tick := int(now.Sub(l.seen.Began) / Tick)
	for len(l.seen.Timeline) <= tick {
		l.seen.Timeline = append(l.seen.Timeline, 0)
	}
	l.seen.Timeline[tick]++
	l.seen.Commits++
	if !last.IsZero() {
		l.seen.LongestWait = max(l.seen.LongestWait, now.Sub(last))
	}
	return now
}

func (l *Load) failed(err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.seen.Errors++
	if l.seen.FirstError == nil {
		l.seen.FirstError = err
	}
}

// Seen is how things stand.
func (l *Load) Seen() Seen {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.seen
}

// AwaitCommits waits until the clients are being served.
func (l *Load) AwaitCommits() {
	l.t.Helper()
	then := l.Seen().Commits
	Await(l.t, "the clients commit", func() bool { return l.Seen().Commits > then+20 })
}

// Stop lets the clients finish.
func (l *Load) Stop() Seen {
	l.stop()
	l.group.Wait()
	return l.seen
}
