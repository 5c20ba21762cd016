package pgbouncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	// resumePatience is for how long a resume that gets no further is tried again.
	resumePatience = 5 * time.Second
	// resumeTimeout ends a resume in a program that answers without end.
	resumeTimeout = 2 * time.Minute
	// resumeRounds is how often RESUME is sent for a database that stays paused.
	resumeRounds = 3
)

// Hold is the pauses of one outage. A pause outlives its session, so the caller records Pauses before it calls Pause.
type Hold struct {
	poolers []*pooler
}

// pooler is one PgBouncer of a hold.
type pooler struct {
	Pause
	console *console

	// The rest is what the search has found, and a later run does not know.
	config config
	routes routes
	// shared says that it leads to another server too. That of a fallback entry is known only after askedFallback.
	shared, askedFallback bool
	// forcedUsers has, by database, the user whose pool all its clients share.
	forcedUsers map[string]string
	// refilled are the databases with a min_pool_size of their own.
	refilled []string
	limit    Limit

	// linked are the clients that still had a server connection after the pause. cutShort says that the limit ended it.
	linked   []client
	cutShort bool
}

func newPooler(root safefile.Root, pause Pause) *pooler {
	pause.Settings = slices.Clone(pause.Settings)
	return &pooler{Pause: pause, console: newConsole(root, pause.Process)}
}

// Adopt takes over the pauses that an earlier run recorded.
func Adopt(root safefile.Root, pauses []Pause) *Hold {
	h := &Hold{}
	for _, pause := range pauses {
		h.poolers = append(h.poolers, newPooler(root, pause))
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

// Resume lifts the pauses and puts the settings back, also if ctx has ended, and returns the number of clients that were waiting.
// What may still be paused or changed stays in Pauses, with an error for each PgBouncer.
func (h *Hold) Resume(ctx context.Context) (waiting int, errs []error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resumeTimeout)
	defer cancel()
	waiting, errs = h.each(func(p *pooler) (int, error) { return p.resume(ctx) })
	h.Close()
	h.poolers = slices.DeleteFunc(h.poolers, func(p *pooler) bool { return p.lifted() })
	return waiting, errs
}

// Close ends the sessions, and lifts nothing.
func (h *Hold) Close() {
	for _, p := range h.poolers {
		p.close()
	}
}

func (p *pooler) close() { p.console.close() }

// each asks all PgBouncers at once, so that one which hangs holds up no other's clients. It adds up their counts.
func (h *Hold) each(ask func(*pooler) (int, error)) (total int, errs []error) {
	counts := make([]int, len(h.poolers))
	errs = make([]error, len(h.poolers))
	var group sync.WaitGroup
	for i, p := range h.poolers {
		group.Go(func() {
			count, err := ask(p)
			counts[i] = count
			if err != nil {
				errs[i] = fmt.Errorf("%s: %w", p.Pause, err)
			}
		})
	}
	group.Wait()
	for _, count := range counts {
		total += count
	}
	return total, slices.DeleteFunc(errs, isNil)
}

func isNil(err error) bool { return err == nil }

// resume leaves in p.Pause what may still be paused or changed. It returns an error only if there is any.
func (p *pooler) resume(ctx context.Context) (waiting int, err error) {
	if p.Runs(p.console.root) {
		p.console.patience = resumePatience
		waiting, err = p.release(ctx)
	}
	if p.lifted() || !p.Runs(p.console.root) {
		p.Pause = Pause{Process: p.Process}
		return waiting, nil
	}
	return waiting, err
}

func (p *pooler) release(ctx context.Context) (waiting int, err error) {
	// None of what comes before RESUME is worth a pause that stays, so it is tried once.
	b, _ := p.readBacklog(ctx)
	p.hastenLogins(ctx)
	if len(b.refilled) > 0 {
		// After a failed login a pool turns clients away until one succeeds. After RECONNECT it has new ones wait.
		names, _ := splitByCanBeNamed(slices.Collect(maps.Keys(b.refilled)))
		_, _ = p.console.runEach(ctx, "RECONNECT", names)
	}

	waiting, err = p.resumeDatabases(ctx, b.pools)
	if err != nil {
		p.console.patience = 0
	}
	if p.Whole {
		stillWhole := p.console.resumeWhole(ctx)
		p.Whole = stillWhole != nil
		err = cmp.Or(err, stillWhole)
	}
	if err == nil && len(p.Settings) > 0 {
		p.awaitBacklog(ctx, b)
	}
	unrestored := p.restoreSettings(ctx)
	return waiting, cmp.Or(err, unrestored)
}

func (p *pooler) resumeDatabases(ctx context.Context, pools []row) (waiting int, err error) {
	ours := setOf(p.Databases)
	awaited := nameSet{}
	for _, pool := range pools {
		if pool.waiting > 0 {
			waiting += pool.waiting
			awaited[pool.database] = true
		}
	}
	p.Databases = awaited.first(p.Databases)
	// An earlier release recorded names that it could not pause.
	p.Databases, _ = splitByCanBeNamed(p.Databases)

	for range resumeRounds {
		if err := p.resumeRound(ctx, ours); err != nil {
			return waiting, err
		}
		if len(p.Databases) == 0 {
			return waiting, nil
		}
	}
	return waiting, errors.New("still paused after RESUME")
}

// resumeRound sends RESUME for p.Databases, and leaves there those of ours that are not known to be resumed.
// That takes both the replies and SHOW DATABASES, which leaves out a fallback entry's idle databases, even paused ones.
func (p *pooler) resumeRound(ctx context.Context, ours nameSet) error {
	replies, err := p.console.runEach(ctx, "RESUME", p.Databases)
	resumed := nameSet{}
	for i, r := range replies {
		resumed[p.Databases[i]] = r.notPaused()
	}
	_, p.Databases = resumed.split(p.Databases)
	if err != nil {
		return err
	}

	databases, err := p.console.show(ctx, "DATABASES")
	left := setOf(p.Databases)
	for _, r := range databases {
		stillPaused := r.paused && ours[r.name] && canBeNamed(r.name)
		if stillPaused && !left[r.name] {
			p.Databases = append(p.Databases, r.name)
		}
	}
	return err
}
