package host

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/hold/connections"
	"github.com/pghuge/pghuge/internal/hold/sessions"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/test/rig"
)

// drained is the hold on new connections and the drain, around a plain restart or none. It needs no pool.
type drained struct {
	t           *testing.T
	target      hold.Target
	connections connections.Connections
	sessions    sessions.Sessions
	findings    finding.List
}

func newDrained(t *testing.T, c *rig.Cluster, drainTime time.Duration) *drained {
	t.Helper()
	host := machine.Host{Run: command.Exec{Log: hclog.NewNullLogger()}}
	found, _, err := launchers.Discover(t.Context(), host, cluster.Query{Owners: []string{c.User}})
	rig.Must(t, err)
	rig.Equal(t, "the one cluster", found.Clusters[0].DataDir, c.DataDir)
	d := &drained{t: t}
	d.target = hold.Target{
		Control: control.Control{
			Host: host, Instance: found.Clusters[0].Instance, Timeout: time.Minute,
			Waiting: func(string) {}, Report: func(f finding.Finding) { d.findings = append(d.findings, f) },
		},
		Server: found.Clusters[0].Server, Options: hold.Options{HoldConnections: true, DrainSessions: drainTime},
	}
	t.Cleanup(func() { d.connections.Release(t.Context(), d.target) })
	return d
}

func (d *drained) prepare() *drained {
	d.t.Helper()
	rig.Must(d.t, d.connections.Prepare(d.t.Context(), d.target))
	rig.Must(d.t, d.sessions.Prepare(d.t.Context(), d.target))
	return d
}

func (d *drained) engage() *drained {
	d.t.Helper()
	rig.Must(d.t, d.connections.Engage(d.t.Context(), d.target))
	rig.Must(d.t, d.sessions.Engage(d.t.Context(), d.target))
	return d
}

// release returns the record, as "name count in-transaction" with commas between.
func (d *drained) release() string {
	d.target.Server = postmaster.Find(d.target.Host, d.target.Instance)
	var entries []string
	for _, cut := range d.sessions.Release(d.t.Context(), d.target).Cut {
		entries = append(entries, fmt.Sprint(cut.ApplicationName, " ", cut.Count, " ", cut.InTransaction))
	}
	d.connections.Release(d.t.Context(), d.target)
	return strings.Join(entries, ", ")
}

func answers(t *testing.T, conn *pgconn.PgConn) bool {
	return conn.Exec(t.Context(), "select").Close() == nil
}

func TestLastingSessionsAreEndedOnceAndBetweenTwoTransactions(t *testing.T) {
	for _, test := range []struct {
		major   int
		setting string
	}{{18, "update_process_title = on"}, {12, "update_process_title = off"}, {13, "track_activities = off"}} {
		t.Run(test.setting, func(t *testing.T) {
			rig.Real(t)
			const clients = 12
			c := listening(t, test.major, test.setting)
			forgotten := directSession(t, c, loopback, "forgotten", "begin; select count(*) from orders")
			held := openShop(t, c, loopback, clients)
			local := openShop(t, c, "/run/postgresql", 2)

			d := newDrained(t, c, 2*time.Second).prepare().engage()
			c.Restart()
			record := d.release()
			seen := held.close(1)
			t.Logf("%d of %d sessions were ended inside a transaction; the record is %s", seen.inside, clients, record)
			// A plain restart ends nine in ten inside one, and the drain hardly any. The margin is for a starved host.
			rig.Equal(t, "sessions having ended between two transactions", seen.inside <= clients*2/3, true)
			local.close(1)
			rig.Equal(t, "the forgotten session's answer", answers(t, forgotten), false)
			wantText(t, record, "shop 12 ", "shop 2 ", "forgotten 1 1")
			rig.Equal(t, "the findings", fmt.Sprint(d.findings), "[]")
		})
	}
}

func TestAnOpenTransactionCommitsWhileEveryoneIsServed(t *testing.T) {
	rig.Real(t)
	c := listening(t, rig.DebianMajor(t))
	open := directSession(t, c, loopback, "report", "begin; select count(*) from orders")
	d := newDrained(t, c, time.Minute)
	committed := false
	d.target.Waiting = func(what string) {
		if strings.Contains(what, "while clients are served") && !committed {
			directSession(t, c, loopback, "newcomer", "insert into orders values (1)")
			rig.Must(t, open.Exec(t.Context(), "commit").Close())
			committed = true
		}
	}
	d.prepare()
	rig.Equal(t, "the commit having been waited for", committed, true)
	rig.Equal(t, "the record", d.engage().release(), "newcomer 1 0, report 1 0")
}

func TestTheDrainEndsOnlyTheSessionsThatAreItsToEnd(t *testing.T) {
	rig.Real(t)
	c := listening(t, 18)
	start, stop := backupCalls(18)
	// lives reports whether an ordinary idle session outlives a drain. between comes after the gate.
	lives := func(t *testing.T, between func(d *drained)) bool {
		ordinary := directSession(t, c, loopback, "ordinary", "select")
		d := newDrained(t, c, time.Second).prepare()
		between(d)
		d.engage().release()
		wasEnded := len(d.findings) == 1 && d.findings[0].ID == finding.ClientsCut
		if wasEnded {
			rig.Await(t, "the session has ended", func() bool { return !answers(t, ordinary) })
		}
		return answers(t, ordinary)
	}

	t.Run("none, for a restart that a backup will abandon", func(t *testing.T) {
		backup := directSession(t, c, loopback, "script", "select")
		rig.Equal(t, "its life", lives(t, func(*drained) { rig.Must(t, backup.Exec(t.Context(), start).Close()) }), true)
		rig.Must(t, backup.Exec(t.Context(), stop).Close())
	})
	t.Run("none, for one that an edit will", func(t *testing.T) {
		rig.Equal(t, "its life", lives(t, func(*drained) { c.Set("work_mem = 5MB") }), true)
	})
	t.Run("none, where the hold on connections has failed", func(t *testing.T) {
		rig.Equal(t, "its life", lives(t, func(d *drained) { d.connections.Discard() }), true)
	})
	t.Run("no backup, even if the gate was told to pass it", func(t *testing.T) {
		backup := directSession(t, c, loopback, "script", start)
		rig.Equal(t, "another's life", lives(t, func(*drained) {}), false)
		rig.Must(t, backup.Exec(t.Context(), stop).Close())
	})
	t.Run("no manager, tool, Unix socket or commit that waits for a standby", func(t *testing.T) {
		spared := []*pgconn.PgConn{directSession(t, c, "/run/postgresql", "local", "select")}
		for _, name := range []string{"Patroni heartbeat", "repmgrd", "pghuge", "barman"} {
			spared = append(spared, directSession(t, c, loopback, name, "select"))
		}
		setStandbys := func(names string) {
			c.SQL("alter system set synchronous_standby_names = '" + names + "'")
			c.SQL("select pg_reload_conf()")
		}
		setStandbys("absent")
		writer := directSession(t, c, loopback, "writer", "set synchronous_commit = on")
		ctx := t.Context()
		var group sync.WaitGroup
		var failure error
		waits := func() bool { return c.SQL("select count(*) from pg_stat_activity where wait_event = 'SyncRep'") == "1" }
		// A commit does not wait until the checkpointer has read the setting.
		group.Go(func() {
			for failure == nil && writer.ParameterStatus("application_name") == "writer" {
				failure = writer.Exec(ctx, "insert into orders values (1)").Close()
				if failure == nil {
					failure = writer.Exec(ctx, "select set_config('application_name', 'done', false) "+
						"where current_setting('synchronous_standby_names') = '' and exists (select from orders where n = 2)").Close()
				}
			}
		})
		rig.Await(t, "the commit waits", waits)

		rig.Equal(t, "another's life", lives(t, func(*drained) {}), false)
		rig.Equal(t, "the commit still waiting", waits(), true)
		c.SQL("insert into orders values (2)")
		setStandbys("")
		group.Wait()
		rig.Must(t, failure)
		for _, conn := range spared {
			rig.Equal(t, "the answer of "+conn.ParameterStatus("application_name"), answers(t, conn), true)
		}
	})
}

func TestTheDrainNeedsNoSuperuser(t *testing.T) {
	rig.Real(t)
	c := listening(t, rig.DebianMajor(t))
	c.SQL("create role plain login")
	clients := openShop(t, c, loopback, 4)
	d := newDrained(t, c, time.Second)
	d.target.Instance.Route.User = "plain"
	wantText(t, d.prepare().engage().release(), "shop 4 ")
	rig.Await(t, "a client has lost its session", func() bool {
		return slices.ContainsFunc(clients.seen(), func(client shopClient) bool { return client.lost == 1 })
	})
}
