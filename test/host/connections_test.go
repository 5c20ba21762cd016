package host

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/test/rig"
)

// request connects, runs one statement and hangs up, beside the test.
func request(t *testing.T, connect func(context.Context) (*pgconn.PgConn, error)) <-chan error {
	result := make(chan error, 1)
	go func() {
		conn, err := connect(t.Context())
		if err == nil {
			err = conn.Exec(t.Context(), "select").Close()
			_ = conn.Close(t.Context())
		}
		result <- err
	}()
	return result
}

// waitingIn counts the connections of a network that have had no answer from a port. "" is the sandbox's own network.
func waitingIn(t *testing.T, network string, port int) int {
	list := rig.Sh(t, `ss ${1:+--net "$1"} --no-header --numeric --tcp state syn-sent dport = "$2"`, network, fmt.Sprint(port))
	return strings.Count(list, fmt.Sprint(":", port))
}

func wasHeldThroughout(r rig.Report) bool { return !r.Has("connections-not-held") }

func TestNewConnectionsWaitForTheNewServer(t *testing.T) {
	rig.Real(t)
	far := rig.NewNetwork(t)
	c := rig.NewCluster(t, "listen_addresses = '*'").Admit().Start()
	rig.EnableUfw(t, fmt.Sprint(c.Port))
	rules := rig.Ruleset(t)
	var pooler *rig.PgBouncer
	far.Do(func() {
		// Without a Unix socket it cannot be paused, like one on another host.
		entry := fmt.Sprintf("shop = host=%s port=%d dbname=postgres", far.Server4, c.Port)
		pooler = rig.StartPgBouncer(t, "nobody", []string{entry}, "unix_socket_dir =", "listen_addr = 127.0.0.1", "server_login_retry = 1")
	})
	fromFar := func(host string, port int, database string) <-chan error {
		return request(t, func(ctx context.Context) (*pgconn.PgConn, error) { return far.Connect(ctx, host, port, database) })
	}

	// On a host so slow that the outage outlasts the hold, clients are rightly refused. Then there is another restart.
	for range 4 {
		rig.Await(t, "PgBouncer serves", func() bool { return <-fromFar("127.0.0.1", pooler.Port, "shop") == nil })
		run, resume := stopsSlowly(t, c, forced(c, "--yes")...)
		rig.Await(t, "PgBouncer has lost its connections", func() bool {
			return rig.Sh(t, `ss --net "$1" --no-header --tcp state established state close-wait dport = "$2"`, far.Name, fmt.Sprint(c.Port)) == ""
		})
		asOwner := c.Command("psql", "-X", "-h", "127.0.0.1", "-c", "select")
		rig.Must(t, asOwner.Start())
		results := map[string]<-chan error{
			"IPv4":      fromFar(far.Server4, c.Port, "postgres"),
			"IPv6":      fromFar(far.Server6, c.Port, "postgres"),
			"PgBouncer": fromFar("127.0.0.1", pooler.Port, "shop"),
			"loopback": request(t, func(ctx context.Context) (*pgconn.PgConn, error) {
				return rig.Connect(ctx, "::1", c.Port, "postgres")
			}),
		}
		rig.Await(t, "all wait, or the hold is over", func() bool {
			return waitingIn(t, far.Name, c.Port) == 3 && waitingIn(t, "", c.Port) == 2 || !isHolding(t)
		})
		resume()
		report := run.Report().Want(0, "applied")
		failures := map[string]error{"the server's own user": asOwner.Wait()}
		for client, result := range results {
			failures[client] = <-result
		}
		rig.Equal(t, "the rules", rig.Ruleset(t), rules)
		if wasHeldThroughout(report) {
			for client, err := range failures {
				rig.Equal(t, "the error of "+client, err, nil)
			}
			return
		}
		t.Log(report.Findings)
	}
	t.Error("no restart held its connections throughout")
}

// isHolding reports whether a table of pghuge's has a lease.
func isHolding(t *testing.T) bool {
	return strings.Contains(rig.Firewall(t, "nft list sets"), " expires ")
}

func TestTheKernelLiftsTheHoldOfARunThatIsKilledOrFrozen(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			c := running(t, "listen_addresses = '127.0.0.1'")
			run, resume := stopsSlowly(t, c, forced(c, "--yes")...)
			if fromHere.answers("127.0.0.1", c.Port, 50*time.Millisecond) {
				// This test needs a hold to lift. Whether there always is one is for the test above to say.
				resume()
				t.Log("the first restart was not held:", run.Report().Stdout)
				run, resume = stopsSlowly(t, c, forced(c, "--yes")...)
				fromHere.wantHeld(t, "127.0.0.1", c.Port)
			}
			rig.KillWatchdogs(t)
			rig.Must(t, run.Process.Signal(signal))
			fromHere.wantAnswer(t, "127.0.0.1", c.Port)

			run.Kill()
			rig.Equal(t, "the rules that are left", rig.Ruleset(t), "")
			resume()
			restart(t).WantSuccess()
			c.SQL("select")
		})
	}
}

// withoutFirewall is a wrapper under which pghuge may not use nftables.
var withoutFirewall = []string{"setpriv", "--bounding-set=-net_admin", "--inh-caps=-net_admin"}

func TestARestartGoesOnWhereConnectionsCannotBeHeld(t *testing.T) {
	c := running(t, "listen_addresses = '127.0.0.1'")
	rig.Command(t, withoutFirewall, "apply", "--yes").Report().Want(0, "applied").
		WantFinding("warning", "connections-not-held", "CAP_NET_ADMIN")
	c.WantHuge(true)
}

func TestThePlanSaysWhetherNewConnectionsAreHeld(t *testing.T) {
	c := running(t, "listen_addresses = '127.0.0.1, ::1'")
	const notHeld = `"new_connections":null`
	compact := func(r rig.Report) string { return strings.Join(strings.Fields(r.Stdout), "") }

	_, text, _ := rig.Text(t, "plan")
	wantText(t, text, fmt.Sprintf("holds new TCP connections: to port %d on 127.0.0.1, ::1, for at most 6.5s", c.Port))
	wantText(t, compact(plan(t).WantHas("connections-not-held", false)),
		fmt.Sprintf(`"new_connections":{"listen_addresses":["127.0.0.1","::1"],"port":%d,"max_seconds":6.5}`, c.Port))
	rig.Equal(t, "the rules after a plan", rig.Ruleset(t), "")

	unable := func() rig.Report { return rig.Command(t, withoutFirewall, "plan").Report().Want(0, "planned") }
	wantText(t, compact(unable().WantFinding("warning", "connections-not-held", "CAP_NET_ADMIN")), notHeld)

	rig.Policy(t, "[restart]\nhold_connections = false")
	wantText(t, compact(unable().WantHas("connections-not-held", false)), notHeld)

	rig.Policy(t, "")
	c.Set("listen_addresses = ''")
	c.Restart()
	wantText(t, compact(unable().WantHas("connections-not-held", false)), notHeld)
}
