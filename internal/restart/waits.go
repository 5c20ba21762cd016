package restart

import (
	"time"

	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/hold/connections"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/safefile"
)

// span is a time in which clients had to wait. It begins with the first hold on them, or else with the stop.
type span struct {
	began time.Time
	// resumed is when the server was ready and the holds around its outage were released.
	resumed time.Time
	// lingered is the latest of what came on top of that: restart.after, a retransmission, a synchronous standby.
	lingered time.Time
}

func (w *span) begin() {
	if w.began.IsZero() {
		w.began = time.Now()
	}
}

func (w *span) lastUntil(moment time.Time) {
	if moment.After(w.lingered) {
		w.lingered = moment
	}
}

func (w *span) ended() time.Time {
	if w.lingered.After(w.resumed) {
		return w.lingered
	}
	return w.resumed
}

func (w *span) length() time.Duration { return w.ended().Sub(w.began) }

// holdsClients reports whether clients wait for as long as a hold is engaged. The operator's commands are taken to
// make them where there are both: one alone has nothing to release, or nobody to release it.
func (o *openOutage) holdsClients(h hold.Hold) bool {
	if h == &o.Commands {
		return o.commandsHold
	}
	return h.Stage() == hold.AroundOutage && h.Open()
}

// noteReleased adds what a hold has cost, which can go beyond the moment at which the server is ready.
func (r *Restarter) noteReleased(o *openOutage, h hold.Hold, stats hold.Stats) {
	o.cut = append(o.cut, stats.Cut...)
	switch {
	case h == &o.Commands && o.commandsHold:
		o.waits.lastUntil(time.Now())
	case h == &o.Connections && stats.Clients > 0:
		dropped := min(time.Since(o.doorClosed), connections.Bound)
		o.waits.lastUntil(o.doorClosed.Add(retransmission(dropped, linearTimeouts(r.host.Root))))
	default:
		o.clientsHeld += stats.Clients
	}
}

// retransmission is how long after its first SYN a client gets through, if its SYNs are dropped for some time.
// It sends one again after a second. After a number of further tries at that pace, each pause is twice the last.
func retransmission(dropped time.Duration, linear int64) time.Duration {
	pause := time.Second
	sent := pause
	for tries := int64(1); sent < dropped; tries++ {
		if tries > linear {
			pause *= 2
		}
		sent += pause
	}
	return sent
}

// linearTimeouts takes the clients' kernels to be like this one. Before Linux 6.5 there is no such setting, which is as 0.
func linearTimeouts(root safefile.Root) int64 {
	return parse.Int(root.Text("/proc/sys/net/ipv4/tcp_syn_linear_timeouts"))
}

func clockTime(moment time.Time) *time.Time { return new(moment.UTC().Round(time.Millisecond)) }

// firstWait is when clients first had to wait for this stop, in whichever try.
func (o *openOutage) firstWait() time.Time {
	if len(o.abandoned) > 0 {
		return o.abandoned[0].began
	}
	return o.waits.began
}

// fillInWait gives the cost all that the clients have waited: for this stop, and for the tries that came to none.
func (o *openOutage) fillInWait() {
	total := o.waits.length()
	for _, try := range o.abandoned {
		total += try.length()
	}
	o.cost.Ended = clockTime(o.waits.ended())
	o.cost.OutageSeconds = new(total.Round(time.Millisecond).Seconds())
}
