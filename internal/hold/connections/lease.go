package connections

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/internal/firewall"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

const (
	// Bound is the longest hold. A client sends its SYN again after 1, 3, 7 and 15 s, and from Linux 6.5 after 1, 2, 3,
	// 4, 5, 7 and 11 s. A hold that took the one at 7 s would keep it waiting for up to 8 s after the server is back.
	Bound = 6500 * time.Millisecond
	// term is how long the hold outlasts a run that is frozen. It is over before the watchdog resumes PgBouncer.
	term = 2 * time.Second
	// renewal is how often the term begins anew.
	renewal = term / 8
	// unitPatience is for how many renewals a unit's stop may leave the server running. It is over before the SYN of
	// an ExecStop is sent again.
	unitPatience = 3
)

// lease keeps a table dropping packets, for as long as this process runs and the bound allows, and then deletes it.
type lease struct {
	stop chan struct{}
	// ended says why it has ended before it was told to, or nil.
	ended chan error
	// dropped counts the SYNs, once it has ended.
	dropped int
}

func beginLease(table *firewall.Table, t hold.Target) (*lease, error) {
	var err error
	if isWatched(t) {
		err = table.Admit(t.Instance.Owner.UID)
	}
	began := time.Now()
	if err == nil {
		err = table.Lease(term)
	}
	if err != nil {
		return nil, errors.Join(err, table.Delete())
	}
	l := &lease{stop: make(chan struct{}), ended: make(chan error, 1)}
	go func() {
		early := l.renew(table, t, began)
		l.dropped, _ = table.Dropped() // a table that someone has removed has no count
		_ = table.Delete()             // if that fails, the term runs out
		l.ended <- early
	}()
	return l, nil
}

func (l *lease) renew(table *firewall.Table, t hold.Target, began time.Time) error {
	stalls := 0
	for renewed := began; ; {
		select {
		case <-l.stop:
			return nil
		case <-time.After(min(renewal, Bound-time.Since(began))):
		}
		now := time.Now()
		held := now.Sub(began)
		switch {
		case now.Sub(renewed) >= term: // the watchdog may have brought the server back by now
			return errors.New("pghuge was suspended, and the kernel lifted the hold")
		case held >= Bound:
			return fmt.Errorf("no hold lasts longer than %s", Bound)
		}
		if err := table.Lease(min(term, Bound-held)); err != nil {
			return fmt.Errorf("its nftables table was removed or changed: %w", err)
		}
		renewed = now

		if stalls >= unitPatience || !unitMayWait(t) {
			continue
		}
		stalls++
		if stalls == unitPatience {
			_ = table.Admit(t.Instance.Owner.UID) // otherwise it waits for the bound
		}
	}
}

// unitMayWait reports whether the server's unit has a job that has not reached the server. Its ExecStop may log in
// over TCP first, which Debian's does not.
func unitMayWait(t hold.Target) bool {
	if t.Instance.Unit == "" || t.Instance.Debian != "" || isWatched(t) {
		return false
	}
	server := postmaster.Find(t.Host, t.Instance)
	if server == nil || server.PID != t.Server.PID || !server.Ready() {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), renewal)
	defer cancel()
	job, err := t.Driver.Job(ctx, t.Control)
	return err == nil && job.What != ""
}

// end returns once the table is gone.
func (l *lease) end() (early error) {
	close(l.stop)
	return <-l.ended
}
