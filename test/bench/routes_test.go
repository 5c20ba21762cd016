package bench

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/test/rig"
)

const (
	routeClients, routeTurns = 8, 3
	// mostNewcomers is how many users may log in for the first time, over all turns.
	mostNewcomers = 1000
)

// route is one way in which clients reach a server.
type route struct {
	cluster *rig.Cluster
	load    rig.Workload
	// newcomer, if set, is a user's first transaction. One begins every 100 ms of a restart.
	newcomer func() error
	// cut counts the errors inside a transaction.
	cut atomic.Int64
}

// outcome is what the clients of a route saw of some restarts.
type outcome struct {
	mostErrors, errors, cut int
	// waits has each turn's longest, and misreported by how much pghuge's figure differed from it, in seconds.
	waits       []float64
	misreported float64
}

func newRoute(b *testing.B) *route {
	r := &route{cluster: rig.NewCluster(b, "listen_addresses = '*'", "max_connections = 300").Admit().Start()}
	r.cluster.SQL("create table orders (n int); grant all on orders to public")
	r.load = rig.Workload{
		Clients: routeClients, Think: 5 * time.Millisecond, Send: r.send,
		Next: func(*rand.Rand) string {
			return "begin; insert into orders values (1); insert into orders values (2); commit"
		},
	}
	return r
}

// send takes a round trip for each statement, as an application does.
func (r *route) send(ctx context.Context, conn *pgconn.PgConn, transaction string) error {
	for i, statement := range strings.Split(transaction, ";") {
		if err := conn.Exec(ctx, statement).Close(); err != nil {
			if i > 0 {
				r.cut.Add(1)
			}
			return err
		}
	}
	return nil
}

func (r *route) throughLocalPgBouncer(b *testing.B) {
	p := rig.StartPgBouncer(b, "postgres", []string{r.cluster.Entry("shop")},
		"min_pool_size = 5", "server_idle_timeout = 1", "max_client_conn = 1000")
	var users, roles strings.Builder
	for n := range mostNewcomers {
		fmt.Fprintf(&users, "\"user%d\" \"\"\n", n)
		fmt.Fprintf(&roles, "create role user%d login;", n)
	}
	r.cluster.SQL(roles.String())
	rig.Write(b, p.Dir+"/users", rig.Read(b, p.Dir+"/users")+users.String())
	p.Admin("RELOAD")
	r.load.Connect = func(ctx context.Context, _ int) (*pgconn.PgConn, error) {
		return rig.Connect(ctx, p.Dir, p.Port, "shop")
	}
	var last atomic.Int64
	r.newcomer = func() error {
		conn, err := pgconn.Connect(b.Context(), fmt.Sprintf("host=%s port=%d dbname=shop user=user%d", p.Dir, p.Port, last.Add(1)))
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close(b.Context()) }()
		return conn.Exec(b.Context(), "insert into orders values (0)").Close()
	}
}

func (r *route) addSynchronousStandby(b *testing.B) {
	standby := rig.NewCluster(b)
	rig.Must(b, os.RemoveAll(standby.DataDir))
	rig.Must(b, r.cluster.Run("pg_basebackup", "--write-recovery-conf", "--create-slot", "--slot=standby",
		"--checkpoint=fast", "--no-sync", "-D", standby.DataDir))
	standby.Set(fmt.Sprint("port = ", standby.Port), "huge_pages = off")
	standby.Start()
	r.cluster.Set("synchronous_standby_names = '*'")
	r.cluster.Restart()
}

func (r *route) fromAnotherHost(n *rig.Network, host string, port int, database string) {
	r.load.Connect = func(ctx context.Context, _ int) (*pgconn.PgConn, error) { return n.Connect(ctx, host, port, database) }
}

// take runs the clients through one restart, and returns their longest wait.
func (r *route) take(b *testing.B, into *outcome, restart func()) (wait float64) {
	r.cut.Store(0)
	load := r.load.Start(b)
	time.Sleep(time.Second)
	endNewcomers := r.startNewcomers()
	restart()
	errors, longest := endNewcomers()
	load.AwaitCommits()
	time.Sleep(2 * time.Second) // for a client that still waits to send its SYN again
	seen := load.Stop()

	errors += seen.Errors
	wait = max(longest, seen.LongestWait).Seconds()
	into.errors += errors
	into.mostErrors = max(into.mostErrors, errors)
	into.cut += int(r.cut.Load())
	into.waits = append(into.waits, wait)
	return wait
}

func (r *route) startNewcomers() (end func() (errors int, longest time.Duration)) {
	var group sync.WaitGroup
	var mutex sync.Mutex
	var errors int
	var longest time.Duration
	var ended atomic.Bool
	one := func() {
		began := time.Now()
		err := r.newcomer()
		mutex.Lock()
		defer mutex.Unlock()
		longest = max(longest, time.Since(began))
		if err != nil {
			errors++
		}
	}
	group.Go(func() {
		for ; r.newcomer != nil && !ended.Load(); time.Sleep(100 * time.Millisecond) {
			group.Go(one)
		}
	})
	return func() (int, time.Duration) {
		ended.Store(true)
		group.Wait()
		return errors, longest
	}
}

// measure has a plain restart and an apply take turns. It reports what holds for every route.
func (r *route) measure(b *testing.B, errorsAllowed int) (plain, ours outcome) {
	c := r.cluster
	only := "--pgdata=" + c.DataDir
	for range routeTurns {
		r.take(b, &plain, func() { rig.Must(b, c.Run("pg_ctl", "restart", "-m", "fast", "-l", c.Log)) })
		var reported float64
		wait := r.take(b, &ours, func() {
			reported = rig.Pghuge(b, "apply", "--yes", only).Want(0, "applied").Restarts[0].OutageSeconds
		})
		ours.misreported = max(ours.misreported, math.Abs(reported-wait))
		rig.Pghuge(b, "rollback", "--yes", only).Want(0, "applied")
	}
	b.Logf("plain restart: %d errors, %d inside a transaction; longest waits %.2f s", plain.errors, plain.cut, plain.waits)
	b.Logf("pghuge: %d errors, %d inside a transaction; longest waits %.2f s", ours.errors, ours.cut, ours.waits)
	b.ReportMetric(0, "ns/op")
	verdict(b, "errors/restart", float64(ours.mostErrors), fmt.Sprint(errorsAllowed), ours.mostErrors <= errorsAllowed)
	report(b, "misreported-s", ours.misreported, 0.5)
	return plain, ours
}

// BenchmarkRoutes measures what clients see, by the way in which they connect.
func BenchmarkRoutes(b *testing.B) {
	rig.Real(b)
	relative := func(b *testing.B, plain, ours outcome, target float64) {
		report(b, "wait/plain", median(ours.waits)/median(plain.waits), target)
	}
	b.Run("LocalPgBouncer", func(b *testing.B) {
		r := newRoute(b)
		r.throughLocalPgBouncer(b)
		plain, ours := r.measure(b, 0)
		relative(b, plain, ours, 0.05)
	})
	b.Run("SynchronousStandby", func(b *testing.B) {
		r := newRoute(b)
		r.addSynchronousStandby(b)
		r.throughLocalPgBouncer(b)
		plain, ours := r.measure(b, 0)
		relative(b, plain, ours, 0.1)
	})
	b.Run("ConnectionForEachRequest", func(b *testing.B) {
		n := rig.NewNetwork(b)
		r := newRoute(b)
		r.fromAnotherHost(n, n.Server4, r.cluster.Port, "postgres")
		r.load.Reconnect = true
		_, ours := r.measure(b, 0)
		report(b, "wait-s", median(ours.waits), 1.5)
	})
	b.Run("LastingConnections", func(b *testing.B) {
		n := rig.NewNetwork(b)
		r := newRoute(b)
		r.fromAnotherHost(n, n.Server4, r.cluster.Port, "postgres")
		_, ours := r.measure(b, routeClients)
		report(b, "wait-s", median(ours.waits), 1.5)
		report(b, "cut/connection", float64(ours.cut)/(routeClients*routeTurns), 0.1)
	})
	b.Run("RemotePgBouncer", func(b *testing.B) {
		n := rig.NewNetwork(b)
		r := newRoute(b)
		var p *rig.PgBouncer
		entry := fmt.Sprintf("shop = host=%s port=%d dbname=postgres", n.Server4, r.cluster.Port)
		n.Do(func() {
			p = rig.StartPgBouncer(b, "nobody", []string{entry}, "listen_addr = 127.0.0.1", fmt.Sprint("default_pool_size = ", routeClients))
		})
		// pghuge sees this PgBouncer's process and its socket, as it would not on another host.
		rig.Policy(b, "[pgbouncer]\nhold = false")
		r.fromAnotherHost(n, "127.0.0.1", p.Port, "shop")
		plain, ours := r.measure(b, routeClients)
		relative(b, plain, ours, 0.1)
	})
}
