package restart

import (
	"time"

	"github.com/pghuge/pghuge/policies/gate"
)

const (
	longestBackoff = time.Minute
	// servedPerHeld is how much longer clients are served than they were held, before they are held again.
	servedPerHeld = 24
)

// backoff spaces out the tries of a stop.
type backoff struct {
	failures, holds int
	// verdict is that of the last try, and until when the next may begin.
	verdict gate.Verdict
	until   time.Time
}

func (b *backoff) waits() bool { return time.Now().Before(b.until) }

// fail notes a try that ended without a stop, and for how long it had held the clients.
func (b *backoff) fail(v gate.Verdict, held time.Duration) {
	const mostDoublings = 10
	pause := min(time.Second<<min(b.failures, mostDoublings), longestBackoff)
	if held > 0 {
		pause = max(pause, servedPerHeld*held<<min(b.holds, mostDoublings))
		b.holds++
	}
	b.failures++
	b.verdict = v
	b.until = time.Now().Add(pause)
}
