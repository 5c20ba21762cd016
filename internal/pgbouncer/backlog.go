package pgbouncer

import (
	"context"
	"slices"
	"time"
)

const (
	// loginTimeout is for how long after the resume the settings stay changed for a pool that has yet to log in,
	// and backlogTimeout for a held statement that they would end.
	loginTimeout   = 3 * time.Second
	backlogTimeout = 10 * time.Second
	// refillTimeout covers a round of PgBouncer's maintenance, which tops up the pools three times a second.
	refillTimeout = 400 * time.Millisecond
	// crowdTimeout is for how long more clients than max_client_conn are given to leave.
	crowdTimeout = time.Second
)

// backlog is what a pause has left in PgBouncer, and would suffer if the settings were put back at once.
type backlog struct {
	// pools is SHOW POOLS of the paused databases, just before the resume.
	pools []row
	// refilled are the databases that have tried to log in for a min_pool_size of their own, by name.
	refilled map[string]row
}

func (p *pooler) readBacklog(ctx context.Context) (b backlog, err error) {
	ours := setOf(p.Databases)
	pools, err := p.console.showOnce(ctx, "POOLS")
	b.pools = slices.DeleteFunc(pools, func(r row) bool { return !ours[r.database] })
	if err != nil || p.Whole {
		return b, err
	}
	databases, err := p.console.showOnce(ctx, "DATABASES")
	b.refilled = map[string]row{}
	for _, r := range databases {
		if emptied := ours[r.name] && r.connections == 0; emptied && r.minPoolSize > 0 {
			b.refilled[r.name] = r
		}
	}
	return b, err
}

// awaitBacklog returns once the settings can be put back. It gives up on a PgBouncer that does not answer.
func (p *pooler) awaitBacklog(ctx context.Context, b backlog) {
	resumed := time.Now()
	var pools []row
	unserved := map[pool]bool{}
	for _, r := range b.pools {
		unserved[r.pool] = true
	}
	err := poll(resumed.Add(loginTimeout), func() (done bool, err error) {
		pools, err = p.console.showOnce(ctx, "POOLS")
		still := map[pool]bool{}
		for _, r := range pools {
			if unserved[r.pool] && b.needsLogin(r, time.Since(resumed)) {
				still[r.pool] = true
			}
		}
		unserved = still
		crowded := p.crowded(pools) && time.Since(resumed) < crowdTimeout
		return len(unserved) == 0 && !crowded, err
	})
	near := p.nearLimits(b)
	if err != nil || len(near) == 0 {
		return
	}
	ours := nameSet{}
	for _, r := range b.pools {
		ours[r.database] = true
	}
	endsRunning := near["query_timeout"] || near["transaction_timeout"]
	_ = poll(resumed.Add(backlogTimeout), func() (bool, error) {
		age := time.Since(resumed)
		clients, err := p.console.showOnce(ctx, "CLIENTS")
		return !slices.ContainsFunc(clients, func(r row) bool {
			wasHeld := ours[r.database] && r.wait > age
			return wasHeld && (!r.linked || endsRunning)
		}), err
	})
}

// needsLogin reports whether a pool is about to log in, which server_login_retry could put off.
func (b backlog) needsLogin(pool row, sinceResume time.Duration) bool {
	if pool.servers > 0 {
		return false
	}
	database, refilled := b.refilled[pool.database]
	toppedUp := refilled && (pool.active > 0 || database.forcedUser != "")
	return pool.waiting > 0 || toppedUp && sinceResume < refillTimeout
}

// crowded reports whether PgBouncer's own max_client_conn would turn the next client away.
func (p *pooler) crowded(pools []row) bool {
	clients := 0
	for _, r := range pools {
		clients += r.active + r.waiting
	}
	return slices.ContainsFunc(p.Settings, func(s Setting) bool { return s.Name == maxClientConn && clients > number(s.Was) })
}

// nearLimits names those of PgBouncer's own timeouts that could soon end a statement that was held.
func (p *pooler) nearLimits(b backlog) nameSet {
	var longest time.Duration
	for _, r := range b.pools {
		longest = max(longest, r.wait)
	}
	near := nameSet{}
	for _, s := range p.Settings {
		isNear := longest > 0 && (longest+loginTimeout).Seconds() > amount(s.Was)
		if isNear && slices.Contains(waitLimits, s.Name) {
			near[s.Name] = true
		}
	}
	return near
}
