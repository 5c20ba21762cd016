package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Production is a primary with what a real one has around it: writers behind PgBouncer, a WAL archive and a
// base backup, a synchronous standby, and a logical subscriber. All are on this host, and end with the test.
type Production struct {
	Primary, Standby, Subscriber *Cluster
	PgBouncer                    *PgBouncer
	Archive                      *WALArchive
	// Writers each insert one numbered order after another.
	Writers *Load

	t          testing.TB
	site       Site
	backup     string
	statistics string

	mutex sync.Mutex
	// acknowledged has the orders that a writer saw commit.
	acknowledged []int
}

const (
	createOrders = "create table orders (id int primary key, note text)"
	insertOrder  = "insert into orders values (%d, repeat('x', 500))"
	// readStatistics is about a table that nothing touches once it is filled.
	readStatistics = `select n_tup_ins, n_tup_del, n_live_tup, n_dead_tup, analyze_count, last_analyze
		from pg_stat_user_tables where relname = 'history'`
)

// Site is what differs between one Production and another.
type Site struct {
	Major int
	// Hardened applies Cluster.Harden to every server, and has PgBouncer ask for scram-sha-256 too.
	Hardened bool
	// Settings are added to the primary's, which the standby copies.
	Settings []string
}

// StartProduction returns once the writers commit.
func StartProduction(t testing.TB, site Site) *Production {
	t.Helper()
	p := &Production{Archive: NewWALArchive(t), t: t, site: site}
	p.startPrimary()
	p.backup = p.Archive.BaseBackup(p.Primary)
	p.startSubscriber()
	p.startStandby()
	p.startPgBouncer()
	p.startWriters()
	return p
}

// quickReconnect saves the tests 5 s each time that a standby or a subscriber has lost its primary.
const quickReconnect = "wal_retrieve_retry_interval = 200ms"

func (p *Production) startCluster(settings ...string) *Cluster {
	c := NewClusterOf(p.t, p.site.Major, quickReconnect)
	c.Set(settings...)
	c.Start()
	if p.site.Hardened {
		c.Harden()
	}
	return c
}

func (p *Production) startPrimary() {
	p.Primary = p.startCluster(slices.Concat([]string{"wal_level = logical"}, p.Archive.Settings(), p.site.Settings)...)
	p.Primary.SQL(createOrders + "; create publication orders for table orders")

	p.Primary.SQL(`create table history (n int) with (autovacuum_enabled = off);
		insert into history select generate_series(1, 3000)`)
	p.Primary.SQL("delete from history where n <= 1000")
	p.Primary.awaitTrue("select n_dead_tup = 1000 from pg_stat_user_tables where relname = 'history'")
	p.Primary.SQL("analyze history")
	p.Primary.awaitTrue("select analyze_count = 1 from pg_stat_user_tables where relname = 'history'")
	p.statistics = p.Primary.SQL(readStatistics)
}

func (p *Production) startSubscriber() {
	p.Subscriber = p.startCluster()
	p.Subscriber.SQL(createOrders)
	p.Subscriber.SQL(fmt.Sprintf(
		"create subscription orders connection $$host=/run/postgresql port=%d dbname=%s user='%s'$$ publication orders",
		p.Primary.Port, p.Primary.SQL("select current_database()"), p.Primary.SQL("select current_user")))
	p.Subscriber.awaitTrue("select srsubstate = 'r' from pg_subscription_rel")
}

func (p *Production) startStandby() {
	p.Standby = NewClusterOf(p.t, p.site.Major)
	p.Standby.loginAs(p.Primary)
	Must(p.t, os.RemoveAll(p.Standby.DataDir))
	Must(p.t, p.Primary.Run("pg_basebackup", "--write-recovery-conf", "--create-slot", "--slot=standby",
		"--dbname=application_name=standby", "--checkpoint=fast", "--no-sync", "-D", p.Standby.DataDir))
	p.Standby.Set(fmt.Sprint("port = ", p.Standby.Port))
	p.Standby.Start()
	p.Primary.Set("synchronous_standby_names = 'standby'")
	p.Primary.SQL("select pg_reload_conf()")
	p.awaitSynchronous()
}

func (p *Production) awaitSynchronous() {
	p.t.Helper()
	p.Primary.awaitTrue("select sync_state = 'sync' from pg_stat_replication where application_name = 'standby'")
}

func (p *Production) startPgBouncer() {
	if !p.site.Hardened {
		p.PgBouncer = StartPgBouncer(p.t, "nobody", []string{p.Primary.Entry("shop")})
		return
	}
	entry := fmt.Sprintf("shop = host=/run/postgresql port=%d dbname=%s user='%s' password=%s",
		p.Primary.Port, hardenedDatabase, hardenedRole, Secret)
	p.PgBouncer = StartPgBouncer(p.t, "nobody", []string{entry}, "auth_type = scram-sha-256")
}

func (p *Production) startWriters() {
	var lastID atomic.Int64
	p.Writers = Workload{
		Clients: 4,
		Think:   5 * time.Millisecond,
		Connect: func(ctx context.Context, _ int) (*pgconn.PgConn, error) {
			return Connect(ctx, p.PgBouncer.Dir, p.PgBouncer.Port, "shop")
		},
		Next:         func(*rand.Rand) string { return fmt.Sprintf(insertOrder, lastID.Add(1)) },
		Acknowledged: p.acknowledge,
	}.Start(p.t)
}

func (p *Production) acknowledge(transaction string) {
	var id int
	if _, err := fmt.Sscanf(transaction, insertOrder, &id); err != nil {
		p.t.Errorf("%s: %v", transaction, err)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.acknowledged = append(p.acknowledged, id)
}

// Clusters lists the servers.
func (p *Production) Clusters() []*Cluster { return []*Cluster{p.Primary, p.Standby, p.Subscriber} }

// WantCleanShutdowns asserts that no server was stopped in immediate mode, or had to recover from a crash.
func (p *Production) WantCleanShutdowns() {
	p.t.Helper()
	for _, c := range p.Clusters() {
		log := Read(p.t, c.Log)
		for _, sign := range []string{"immediate shutdown", "not properly shut down", "interrupted while in recovery"} {
			if strings.Contains(log, sign) {
				p.t.Fatalf("the log of %s has %q:\n%s", c.DataDir, sign, log)
			}
		}
	}
}

// WantStatisticsKept asserts that the primary has the statistics that it had at the beginning.
func (p *Production) WantStatisticsKept() {
	p.t.Helper()
	Equal(p.t, "the statistics", p.Primary.SQL(readStatistics), p.statistics)
}

// WantNothingLost ends the writers, and returns what they saw. It asserts that each commit that they saw is on the
// primary, on the standby, on the subscriber, and in the base backup once that is restored through the archive.
func (p *Production) WantNothingLost() Seen {
	p.t.Helper()
	p.awaitSynchronous()
	p.Writers.AwaitCommits()
	seen := p.Writers.Stop()

	// Changes are replicated in the order of their commits, so a server that has this one is up to date.
	p.Primary.SQL(fmt.Sprintf(insertOrder, 0))
	for _, c := range p.Clusters() {
		c.awaitTrue("select true from orders where id = 0")
		p.wantAcknowledged(c.DataDir, c)
	}
	p.Archive.WantComplete(p.Primary)
	p.wantAcknowledged("the restored backup", p.Archive.Restore(p.site.Major, p.Primary, p.backup))
	return seen
}

func (p *Production) wantAcknowledged(where string, c *Cluster) {
	p.t.Helper()
	present := map[string]bool{}
	for id := range strings.FieldsSeq(c.SQL("select id from orders")) {
		present[id] = true
	}
	var missing []int
	for _, id := range p.acknowledged {
		if !present[strconv.Itoa(id)] {
			missing = append(missing, id)
		}
	}
	if missing != nil {
		p.t.Fatalf("%s lacks %d of %d acknowledged commits, such as order %d",
			where, len(missing), len(p.acknowledged), missing[0])
	}
}

func (c *Cluster) awaitTrue(query string) {
	c.t.Helper()
	Await(c.t, "this is true: "+query, func() bool { return c.SQL(query) == "t" })
}
