package pgbouncer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/proc"
)

// Setting is one that pghuge changes for the length of a pause. It is put back only while it has the value Held,
// which is why that is one that nobody would choose.
type Setting struct {
	Name string `json:"name"`
	Was  string `json:"was"`
	Held string `json:"held"`
}

const (
	// loginRetry is for how long a pool tries no login after a failed one. A pause makes every login fail.
	loginRetry = "server_login_retry"
	// quickRetry is 1/64 s, which PgBouncer shows as it was given.
	quickRetry = "0.015625"
	// minPoolSize makes even a paused database log in. noMinPoolSize does what 0 does.
	minPoolSize   = "min_pool_size"
	noMinPoolSize = "-1"

	maxClientConn = "max_client_conn"
	// mostClients bounds the memory that waiting clients take in PgBouncer.
	mostClients = 20_011
	// mostSeconds is the most that SHOW CONFIG prints with all its digits.
	mostSeconds = 999_999
)

var (
	// waitLimits all count the time for which a client is held.
	waitLimits = []string{"query_wait_timeout", "client_login_timeout", "query_timeout", "transaction_timeout"}
	// clientLimits turn clients away, which pile up while none is served.
	clientLimits = []string{maxClientConn, "max_db_client_connections", "max_user_client_connections"}
)

// config is SHOW CONFIG. It lacks the settings that a version does not have.
type config map[string]string

func configOf(rows []row) config {
	c := config{}
	for _, r := range rows {
		c[r.key] = r.value
	}
	return c
}

var plainNumber = regexp.MustCompile(`^-?[0-9][0-9.e+-]{0,20}$`)

// amount is 0 for a value that is missing, or is no number.
func amount(value string) float64 {
	if !plainNumber.MatchString(value) {
		return 0
	}
	n, _ := strconv.ParseFloat(value, 64)
	return n
}

// settingsFor lists what must change so that clients can be held for a time.
func (p *pooler) settingsFor(longest time.Duration) (settings []Setting) {
	change := func(name, held string) {
		settings = append(settings, Setting{Name: name, Was: p.config[name], Held: held})
	}
	raise := func(names []string, to int) {
		for _, name := range names {
			if was := amount(p.config[name]); was > 0 && was < float64(to) { // 0 is no limit
				change(name, strconv.Itoa(to))
			}
		}
	}
	if amount(p.config[loginRetry]) > amount(quickRetry) {
		change(loginRetry, quickRetry)
	}
	if amount(p.config[minPoolSize]) > 0 {
		change(minPoolSize, noMinPoolSize)
	}
	raise(waitLimits, min(int(longest.Seconds())+61, mostSeconds))
	raise(clientLimits, p.roomForClients())
	return settings
}

// roomForClients is how many PgBouncer has file descriptors for, if each needs a server connection too.
func (p *pooler) roomForClients() int {
	const ownFiles = 21
	limits := proc.Of(p.console.root, p.PID).Limits()
	if len(limits) <= unix.RLIMIT_NOFILE {
		return 0
	}
	return int(min(limits[unix.RLIMIT_NOFILE].Cur/2, mostClients+ownFiles)) - ownFiles
}

// set changes a setting whose name and value are known to need no quoting.
func (c *console) set(ctx context.Context, name, value string) error {
	replies, err := c.exchange(ctx, []string{fmt.Sprintf("SET %s = '%s'", name, value)}, func([]reply) bool { return true })
	if err == nil && replies[0].refusal != "" {
		return fmt.Errorf("it refuses SET %s: %s", name, replies[0].refusal)
	}
	return err
}

// changeSettings makes the changes that a pause needs, but for the settings that someone has changed since the record.
func (p *pooler) changeSettings(ctx context.Context) error {
	rows, err := p.console.show(ctx, "CONFIG")
	if err != nil {
		return err
	}
	now := configOf(rows)
	for _, s := range p.Settings {
		if s.Name == loginRetry || now[s.Name] != s.Was {
			continue
		}
		if err := p.console.retry(ctx, func() error { return p.console.set(ctx, s.Name, s.Held) }); err != nil {
			return err
		}
	}
	return nil
}

// hastenLogins lowers server_login_retry. PgBouncer reads it when it is about to log in, so that can wait until the
// resume, and the pools of another server that is down try more often only for that moment.
func (p *pooler) hastenLogins(ctx context.Context) {
	at := slices.IndexFunc(p.Settings, func(s Setting) bool { return s.Name == loginRetry })
	if at < 0 {
		return
	}
	rows, _ := p.console.showOnce(ctx, "CONFIG")
	if now := configOf(rows)[loginRetry]; amount(now) > amount(quickRetry) {
		p.Settings[at].Was = now // someone may have changed it during the pause
		_ = p.console.set(ctx, loginRetry, quickRetry)
	}
}

// restoreSettings leaves in p.Settings those that may still have pghuge's value.
func (p *pooler) restoreSettings(ctx context.Context) error {
	if len(p.Settings) == 0 {
		return nil
	}
	rows, err := p.console.show(ctx, "CONFIG")
	if err != nil {
		return err
	}
	now := configOf(rows)
	var left []Setting
	var errs []error
	for _, s := range p.Settings {
		if now[s.Name] != s.Held {
			continue
		}
		if err := p.console.retry(ctx, func() error { return p.console.set(ctx, s.Name, s.Was) }); err != nil {
			left = append(left, s)
			errs = append(errs, err)
			p.console.patience = 0
		}
	}
	p.Settings = left
	return errors.Join(errs...)
}
