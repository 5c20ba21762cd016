package host

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pghuge/pghuge/test/rig"
)

// namedSessions is an element of "clients.direct", or of "connections_cut".
type namedSessions struct {
	Name          string `json:"application_name"`
	Address       string
	Count         int
	Held          bool
	InTransaction int `json:"in_transaction"`
}

func sessionsIn(t *testing.T, report rig.Report) (planned, cut []namedSessions) {
	t.Helper()
	var parsed struct {
		Clusters []struct {
			Clients struct{ Direct []namedSessions }
		}
		Restarts []struct {
			Cut []namedSessions `json:"connections_cut"`
		}
	}
	rig.Must(t, json.Unmarshal([]byte(report.Stdout), &parsed))
	for _, c := range parsed.Clusters {
		planned = append(planned, c.Clients.Direct...)
	}
	for _, r := range parsed.Restarts {
		cut = append(cut, r.Cut...)
	}
	return planned, cut
}

func directDSN(c *rig.Cluster, host string) string {
	return fmt.Sprintf("host=%s port=%d user=postgres dbname=postgres sslmode=disable", host, c.Port)
}

func dialAs(ctx context.Context, c *rig.Cluster, host, name string) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig(directDSN(c, host))
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["application_name"] = name
	return pgconn.ConnectConfig(ctx, config)
}

// directSession has run some statements, and ends with the test.
func directSession(t *testing.T, c *rig.Cluster, host, name, statements string) *pgconn.PgConn {
	t.Helper()
	conn, err := dialAs(t.Context(), c, host, name)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	rig.Must(t, conn.Exec(t.Context(), statements).Close())
	return conn
}

// shop is clients with lasting connections, which spend most of their time in short transactions of several statements.
type shop struct {
	t    *testing.T
	stop func()

	mutex   sync.Mutex
	clients []shopClient
}

// shopClient is what one has met with. It has lost a session each time that a statement failed, and lost it inside
// a transaction if its BEGIN had been answered.
type shopClient struct{ commits, lost, inside int }

func openShop(t *testing.T, c *rig.Cluster, host string, clients int) *shop {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	s := &shop{t: t, clients: make([]shopClient, clients)}
	s.stop = func() {
		cancel()
		group.Wait()
	}
	t.Cleanup(s.stop)
	for i := range clients {
		group.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				s.serve(ctx, c, host, &s.clients[i])
			}
		})
	}
	s.awaitCommits()
	return s
}

func (s *shop) count(counter *int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	*counter++
}

func (s *shop) serve(ctx context.Context, c *rig.Cluster, host string, client *shopClient) {
	conn, err := dialAs(s.t.Context(), c, host, "shop")
	if err != nil {
		return
	}
	defer func() { _ = conn.Close(context.Background()) }()
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		for i, statement := range []string{"begin", "insert into orders values (1)", "select pg_sleep(0.01)", "commit"} {
			if conn.Exec(s.t.Context(), statement).Close() == nil {
				continue
			}
			s.count(&client.lost)
			if i > 0 {
				s.count(&client.inside)
			}
			return
		}
		s.count(&client.commits)
	}
}

func (s *shop) seen() []shopClient {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return append([]shopClient{}, s.clients...)
}

func (s *shop) awaitCommits() {
	s.t.Helper()
	for i, then := range s.seen() {
		rig.Await(s.t, "each client commits", func() bool { return s.seen()[i].commits > then.commits+1 })
	}
}

// close ends the clients once they are served, asserts how often each has lost its session, and adds them up.
func (s *shop) close(lost int) (sum shopClient) {
	s.t.Helper()
	s.awaitCommits()
	s.stop()
	for _, client := range s.seen() {
		rig.Equal(s.t, "the sessions that a client has lost", client.lost, lost)
		sum.commits += client.commits
		sum.inside += client.inside
	}
	return sum
}

const loopback = "127.0.0.1"

func listening(t *testing.T, major int, settings ...string) *rig.Cluster {
	c := rig.NewClusterOf(t, major, append(settings, "listen_addresses = '127.0.0.1'", "synchronous_commit = off")...).Start()
	c.SQL("create table orders (n int)")
	return c
}

func TestThePlanNamesWhoIsHeldAndWhoIsCutOff(t *testing.T) {
	rig.Real(t)
	c := listening(t, rig.DebianMajor(t))
	overTCP := fmt.Sprintf("tcp = host=127.0.0.1 port=%d dbname=postgres", c.Port)
	p := rig.StartPgBouncer(t, "nobody", []string{c.Entry("shop"), overTCP})
	p.Session("shop", "begin")
	p.Session("tcp", "begin")
	const odd = `a "b", %s $(c)`
	for _, name := range []string{"shop", "shop", odd, "x", "y", "Patroni heartbeat"} {
		directSession(t, c, loopback, name, "select")
	}
	directSession(t, c, "/run/postgresql", "", "select")

	planned, _ := sessionsIn(t, plan(t).Want(0, "planned"))
	rig.Equal(t, "the direct sessions", fmt.Sprint(planned), fmt.Sprint([]namedSessions{
		{"shop", loopback, 2, true, 0}, {"", "[local]", 1, false, 0},
		{odd, loopback, 1, true, 0}, {"x", loopback, 1, true, 0}, {"y", loopback, 1, true, 0},
	}))
	_, text, _ := rig.Text(t, "plan")
	wantText(t, text, "cuts off, and refuses until it is back: 1 unnamed on the Unix socket\n",
		`as they reconnect: 2 of "shop" from 127.0.0.1, 1 of "a \"b\", %s $(c)" from 127.0.0.1, 1 of "x" from 127.0.0.1, and 1 more`)

	rig.Policy(t, "[restart]\nhold_connections = false")
	_, text, _ = rig.Text(t, "plan")
	wantText(t, text, `until it is back: 2 of "shop" from 127.0.0.1`)
	rig.Equal(t, "a promise to hold", strings.Contains(text, "as they reconnect"), false)
}

// pooledApplication has workers that share a pgxpool with its default settings, and retry nothing.
type pooledApplication struct {
	commits, errors, inside atomic.Int64
	stop                    func()
}

func startPooledApplication(t *testing.T, c *rig.Cluster, workers int) *pooledApplication {
	pool, err := pgxpool.New(t.Context(), fmt.Sprint(directDSN(c, loopback), " application_name=app pool_max_conns=", workers))
	rig.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	a := &pooledApplication{}
	a.stop = func() {
		cancel()
		group.Wait()
		pool.Close()
	}
	t.Cleanup(a.stop)
	order := func(tx pgx.Tx) error {
		_, err := tx.Exec(t.Context(), "insert into orders select 2 from pg_sleep(0.005)")
		return cmp.Or(err, tx.Commit(t.Context()))
	}
	transact := func() error {
		tx, err := pool.Begin(t.Context())
		if err != nil {
			return err
		}
		if err = order(tx); err != nil {
			a.inside.Add(1)
		}
		return err
	}
	for range workers {
		group.Go(func() {
			var longest time.Duration
			for last := time.Now(); ctx.Err() == nil; time.Sleep(time.Millisecond) {
				if transact() != nil {
					a.errors.Add(1)
					continue
				}
				a.commits.Add(1)
				longest = max(longest, time.Since(last))
				last = time.Now()
			}
			t.Logf("a worker's longest wait: %s", longest)
		})
	}
	a.awaitCommits(t)
	return a
}

func (a *pooledApplication) awaitCommits(t *testing.T) {
	then := a.commits.Load()
	rig.Await(t, "the application commits", func() bool { return a.commits.Load() > then+100 })
}

func TestAnApplicationWithAPoolHasAtMostOneErrorForEachConnectionAndIsInTheRecord(t *testing.T) {
	rig.Real(t)
	const workers = 8
	c := listening(t, 18)
	rig.Policy(t, "[pgbouncer]\ndrain_timeout = \"1s\"")
	directSession(t, c, "/run/postgresql", "forgotten", "begin; select count(*) from orders")
	app := startPooledApplication(t, c, workers)

	report := forceRestart(t, c).Want(0, "applied").WantHas("clients-cut", false)
	app.awaitCommits(t)
	app.stop()
	t.Logf("%d commits, %d errors, %d of them inside a transaction", app.commits.Load(), app.errors.Load(), app.inside.Load())
	rig.Equal(t, "at most one error for each connection", app.errors.Load() <= workers, true)

	_, cut := sessionsIn(t, report)
	rig.Equal(t, "the names in the record", len(cut), 2)
	rig.Equal(t, "the application", cut[0].Name+" "+cut[0].Address, "app "+loopback)
	rig.Equal(t, "the forgotten transaction", cut[1], namedSessions{"forgotten", "[local]", 1, false, 1})
	_, text, _ := rig.Text(t, "history")
	wantText(t, text, " connections cut, ", ` of "app" from 127.0.0.1, 1 of "forgotten" on the Unix socket`)
}
