package pgbouncer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

const (
	// minPauseTimeout is the least time that a PgBouncer gets to take every PAUSE, however short the drain is.
	minPauseTimeout = 10 * time.Second
	// loginPatience is for how long a pause is put off while a login is under way.
	loginPatience = time.Second
	// probeName is a database that only a fallback entry has.
	probeName = "pghuge_probe"
)

// Prepare adds to Pauses what else must change so that clients can be held for a time. It changes nothing.
func (h *Hold) Prepare(ctx context.Context, longest time.Duration) {
	h.each(func(p *pooler) (int, error) {
		p.Settings = p.settingsFor(longest)
		p.Whole = !p.shared && p.mayLogInWhilePaused(ctx) && p.mayPauseWhole(ctx)
		return 0, nil
	})
}

// mayLogInWhilePaused reports whether pausing the databases is not enough to stop their logins.
// Those come from min_pool_size, and from the first client of a pool.
func (p *pooler) mayLogInWhilePaused(ctx context.Context) bool {
	refills := len(p.refilled) > 0 || amount(p.config[minPoolSize]) > 0
	if refills || p.config["auth_user"] != "" {
		return true
	}
	users, usersErr := p.console.show(ctx, "USERS")
	pools, poolsErr := p.console.show(ctx, "POOLS")
	if usersErr != nil || poolsErr != nil {
		return true
	}
	exists := map[pool]bool{}
	for _, r := range pools {
		exists[r.pool] = true
	}
	return slices.ContainsFunc(p.Databases, func(database string) bool {
		return slices.ContainsFunc(users, func(user row) bool {
			return user.name != adminUser && !exists[pool{database, cmp.Or(p.forcedUsers[database], user.name)}]
		})
	})
}

// mayPauseWhole reports whether a PAUSE without a name would hold nobody else's clients, and be pghuge's to lift.
func (p *pooler) mayPauseWhole(ctx context.Context) bool {
	// The console's own database cannot be paused. The refusal is another if the whole is paused already,
	// which 1.18 has no SHOW for.
	replies, err := p.console.runEach(ctx, "PAUSE", []string{adminDatabase})
	if err != nil || !strings.HasPrefix(replies[0].refusal, "cannot pause admin") {
		return false
	}
	if p.askedFallback {
		return true
	}
	_, elsewhere, err := listFallback(ctx, p.console, []string{probeName}, p.routes)
	return err == nil && !elsewhere
}

// AwaitStatements gives the statements that run now until the timeout to end, while no client is held.
// It calls waits whenever it finds one that is more than a moment old.
func (h *Hold) AwaitStatements(ctx context.Context, timeout time.Duration, waits func()) {
	const moment = 100 * time.Millisecond
	began := time.Now()
	h.each(func(p *pooler) (int, error) {
		return 0, poll(began.Add(timeout), func() (bool, error) {
			age := time.Since(began)
			clients, err := p.clients(ctx)
			running := slices.ContainsFunc(clients, func(c client) bool { return c.runsFor(age) })
			if running && age > moment {
				waits()
			}
			return !running, err
		})
	})
}

// Pause makes new transactions wait, and gives the open ones until the timeout to end, or less to fit the Limit.
// It waits neither for session pools nor for a statement that has run for the timeout already.
// It returns the number of transactions that are still open, and an error for each PgBouncer that it could not pause.
func (h *Hold) Pause(ctx context.Context, timeout time.Duration) (open int, errs []error) {
	return h.each(func(p *pooler) (int, error) {
		open, err := p.pause(ctx, timeout, h.Limit().Fit(timeout))
		if ctx.Err() != nil {
			return open, nil // the caller has given up the restart
		}
		return open, err
	})
}

// CutShort reports whether the Limit has ended a Pause that still waited for transactions.
func (h *Hold) CutShort() bool {
	return slices.ContainsFunc(h.poolers, func(p *pooler) bool { return p.cutShort })
}

// Linked lists the clients that still had a server connection after Pause, and that a stop therefore cuts off.
func (h *Hold) Linked() (inSession, inTransaction []Group) {
	var all []client
	for _, p := range h.poolers {
		all = append(all, p.linked...)
	}
	return groups(all, func(c client) bool { return c.keepsServer }), groups(all, client.inTransaction)
}

func (p *pooler) pause(ctx context.Context, timeout, fitted time.Duration) (open int, err error) {
	ctx, cancel := context.WithTimeout(ctx, loginPatience+max(timeout+answerTimeout, minPauseTimeout))
	defer cancel()
	unchanged := p.changeSettings(ctx) // a pause without them is better than none
	began, replies, err := p.sendPauses(ctx)
	if err != nil {
		return 0, err
	}

	awaited := 0
	err = poll(began.Add(fitted), func() (bool, error) {
		clients, err := p.clients(ctx)
		p.linked = slices.DeleteFunc(clients, func(c client) bool { return !c.linked })
		open = count(p.linked, client.inTransaction)
		awaited = open - count(p.linked, func(c client) bool { return c.runsFor(timeout) })
		return awaited == 0, err
	})
	p.cutShort = awaited > 0 && fitted < timeout
	if i := slices.IndexFunc(replies, reply.pauseRefused); i >= 0 {
		return open, errors.New("it refuses PAUSE: " + replies[i].refusal)
	}
	return open, cmp.Or(err, unchanged)
}

// sendPauses also returns when the first client may have begun to wait.
func (p *pooler) sendPauses(ctx context.Context) (began time.Time, replies []reply, err error) {
	// PAUSE has a session of its own, which ends before the wait. PgBouncer sends the late reply to a PAUSE even in
	// the middle of another answer, and can exit with "bad state" if a session still waits for one after a RESUME.
	pauser := newConsole(p.console.root, p.Process)
	defer pauser.close()
	if err := pauser.retry(ctx, func() error { return pauser.connect(ctx) }); err != nil {
		return began, nil, err
	}

	// A pause ends a login that is under way, which PgBouncer takes for a failure: it then turns clients away.
	// So the databases that have pools are paused first, at a moment without logins.
	ours := setOf(p.Databases)
	var pools []row
	err = poll(time.Now().Add(loginPatience), func() (done bool, err error) {
		pools, err = p.console.show(ctx, "POOLS")
		return !slices.ContainsFunc(pools, func(r row) bool { return ours[r.database] && r.logins > 0 }), err
	})
	if err != nil {
		return began, nil, err
	}
	pooled := nameSet{}
	for _, pool := range pools {
		pooled[pool.database] = true
	}
	began = time.Now()
	replies, err = pauser.pauseEach(ctx, pooled.first(p.Databases))
	if slices.ContainsFunc(replies, reply.pausedWhole) {
		p.Whole = false // that pause is someone else's
	}
	if err == nil && p.Whole {
		err = pauser.pauseWhole(ctx)
	}
	return began, replies, err
}

func count(clients []client, is func(client) bool) (n int) {
	for _, c := range clients {
		if is(c) {
			n++
		}
	}
	return n
}

// poll repeats a look until it is done or fails, or the deadline has passed.
func poll(deadline time.Time, look func() (done bool, err error)) error {
	began := time.Now()
	for {
		asked := time.Now()
		done, err := look()
		if err != nil || done || time.Now().After(deadline) {
			return err
		}
		// PgBouncer has one thread. While it writes a long answer it serves no client, so it gets as long again.
		delay := max(200*time.Microsecond+time.Since(began)/20, time.Since(asked))
		time.Sleep(min(delay, 50*time.Millisecond))
	}
}
