package pgbouncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Hold is the pauses of one outage. A pause outlives its session, so the caller records Pauses before it calls Pause.
type Hold struct {
	root    safefile.Root
	poolers []*pooler
}

type pooler struct {
	Pause
	// console is nil for a pause that an earlier run made.
	console *console
}

// Adopt takes over the pauses that an earlier run recorded.
func Adopt(root safefile.Root, pauses []Pause) *Hold {
	h := &Hold{root: root}
	for _, pause := range pauses {
		h.poolers = append(h.poolers, &pooler{Pause: pause})
	}
	return h
}

// Pauses lists what is to be paused, or has not been resumed.
func (h *Hold) Pauses() (pauses []Pause) {
	for _, p := range h.poolers {
		pauses = append(pauses, p.Pause)
	}
	return pauses
}

// each asks all at once, so that one which hangs holds up no other's clients. It adds up their counts.
func (h *Hold) each(ask func(*pooler) (int, error)) (total int, errs []error) {
	counts, errs := make([]int, len(h.poolers)), make([]error, len(h.poolers))
	var group sync.WaitGroup
	for i, p := range h.poolers {
		group.Go(func() {
			if counts[i], errs[i] = ask(p); errs[i] != nil {
				errs[i] = fmt.Errorf("%s: %w", p.Pause, errs[i])
			}
		})
	}
	group.Wait()
	for _, n := range counts {
		total += n
	}
	return total, errs
}

// Pause makes new transactions wait, and gives the open ones until the timeout to end.
// It returns the number of server connections that are still in use.
func (h *Hold) Pause(ctx context.Context, timeout time.Duration) (inUse int, errs []error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	inUse, errs = h.each(func(p *pooler) (int, error) {
		// A pause ends a login that is under way, which PgBouncer takes for a failure: it then turns clients away.
		quiet, cancel := context.WithTimeout(ctx, timeout/5)
		defer cancel()
		if _, err := p.await(quiet, "POOLS", "database", "sv_login"); err != nil {
			return 0, err
		}
		if _, err := p.console.show("VERSION", "PAUSE", p.Databases...); err != nil {
			return 0, err
		}
		return p.await(ctx, "DATABASES", "name", "current_connections")
	})
	return inUse, slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// await polls until a column adds up to 0 over our databases, or ctx ends, and returns the last sum.
func (p *pooler) await(ctx context.Context, what, key, column string) (int, error) {
	for began := time.Now(); ; time.Sleep(min(200*time.Microsecond+time.Since(began)/20, 50*time.Millisecond)) {
		rows, err := p.console.show(what, "")
		if sum := p.sum(rows, key, column); err != nil || sum == 0 || ctx.Err() != nil {
			return sum, err
		}
	}
}

func (p *pooler) sum(rows []row, key, column string) (sum int) {
	for _, r := range rows {
		if n := r.count(column); n > 0 && slices.Contains(p.Databases, r[key]) {
			sum += n
		}
	}
	return sum
}

// Resume lifts the pauses, and returns the number of clients that were waiting.
// A pause that it could not lift stays in Pauses, and has an error.
func (h *Hold) Resume(ctx context.Context) (waiting int, errs []error) {
	waiting, all := h.each(func(p *pooler) (waiting int, err error) {
		// The session that paused goes first: PgBouncer takes its commands in order, however late.
		if p.console != nil {
			if waiting, err = p.resume(); err == nil {
				return waiting, nil
			}
			p.close()
		}
		if !p.Runs(h.root) {
			return 0, nil
		}
		if p.console, err = connect(ctx, h.root, p.Process); err != nil {
			return 0, err
		}
		return p.resume()
	})
	h.Close()
	var left []*pooler
	for i, err := range all {
		if err != nil {
			left, errs = append(left, h.poolers[i]), append(errs, err)
		}
	}
	h.poolers = left
	return waiting, errs
}

func (p *pooler) resume() (waiting int, err error) {
	pools, _ := p.console.show("POOLS", "") // the count is not worth a pause that stays
	databases, err := p.console.show("DATABASES", "RESUME", p.Databases...)
	if err == nil && p.sum(databases, "name", "paused") > 0 {
		err = errors.New("it has refused RESUME")
	}
	return p.sum(pools, "database", "cl_waiting"), err
}

// Close ends the sessions, and lifts nothing.
func (h *Hold) Close() {
	for _, p := range h.poolers {
		p.close()
	}
}

func (p *pooler) close() {
	if p.console != nil {
		p.console.close()
		p.console = nil
	}
}
