//go:build container

package guest

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// startPgBouncer has Debian's PgBouncer lead from the name shop to the main server, in transaction mode.
func (g guest) startPgBouncer() {
	g.Run(`sed -i 's/^\[databases\]$/&\nshop = dbname=postgres user=postgres/; s/^auth_type.*/auth_type = any/' /etc/pgbouncer/pgbouncer.ini
		echo 'pool_mode = transaction' >>/etc/pgbouncer/pgbouncer.ini
		systemctl start pgbouncer`)
}

func TestUnderSystemdAServerComesBackFromAStallAKillAndAFailingUnit(t *testing.T) {
	g := startContainer(t)
	g.noPolicy()
	const (
		log       = "/var/log/postgresql/postgresql-17-main.log"
		watchdogs = "pgrep -cf '^pghuge watchdog' || true"
	)

	t.Log("the archiver hangs")
	g.set("archive_mode = on")
	g.set("archive_command = 'while [ -e /run/hang ]; do sleep 0.1; done'")
	g.Run("touch /run/hang")
	g.restart()
	g.sql(5432, "create table kept as select 1")
	segment := g.sql(5432, "select pg_walfile_name(pg_switch_wal())")
	ready := "/var/lib/postgresql/17/main/pg_wal/archive_status/" + segment + ".ready"
	g.await(`pgrep -f "[a]rchiver archiving"`)
	pid := g.pid()
	g.Write("/etc/pghuge/pghuge.toml", "[restart]\ntimeout = '3s'\n", 0o644)
	g.pghuge("apply --yes --detailed-exitcode --when-busy proceed").Want(3, "applied").
		WantFinding("warning", "restart-owed", "archive_command", segment)
	rig.Equal(t, "the postmaster", g.pid(), pid)
	g.noPolicy()
	g.Run("test -e " + ready + "; rm /run/hang")
	g.await("[ ! -e " + ready + " ]")
	g.wantOutput("systemd-run --quiet --pipe -p 'RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6' pghuge plan",
		"RestrictAddressFamilies")
	// Only an outage that outlasts the hold, on a slow host, may leave a note.
	for _, f := range g.apply().Findings {
		rig.Equal(t, "a warning that connections are not held", f.ID == "connections-not-held" && f.Severity == "warning", false)
	}
	g.wantHuge("on")
	g.Run("! grep -e 'not properly shut down' -e 'immediate shutdown' " + log)

	t.Log("from here on, a client writes through Debian's PgBouncer")
	g.startPgBouncer()
	g.sql(5432, "create table orders (n int)")
	g.Write("/run/order.sql", "insert into orders values (1) \\watch 0.5\n", 0o644)
	g.Run("touch /run/orders; systemd-run --quiet --unit client --uid postgres -p StandardOutput=file:/run/orders " +
		"/usr/lib/postgresql/17/bin/psql -X -v ON_ERROR_STOP=1 -p 6432 -d shop -f /run/order.sql")
	// The client ends at its first error.
	writes := func() {
		t.Helper()
		g.await(fmt.Sprintf("[ $(wc -l </run/orders) -gt %d ] || ! systemctl is-active -q client", g.number("wc -l </run/orders")))
		g.Run("systemctl is-active client || { cat /run/orders >&2; false; }")
	}
	writes()

	t.Log("our caller's whole cgroup is killed while the server is down")
	g.dropIn(mainUnit, `ExecStopPost=+/bin/sh -c 'touch /run/down; while [ -e /run/hold ]; do sleep 0.1; done'`)
	g.Run("touch /run/hold; systemd-run --quiet --unit caller pghuge rollback --yes")
	g.await("[ -e /run/down ]")
	g.Run("systemctl kill --signal KILL caller; rm /run/hold")
	g.await(`! pgrep -f "^pghuge (watchdog|rollback)"`)
	rig.Equal(t, "the unit", g.Run("systemctl is-active "+mainUnit), "active")
	rig.Equal(t, "the rows", g.sql(5432, "select count(*) from kept"), "1")
	g.wantOutput("pghuge history", "watchdog  applied")
	writes()
	g.rollback()
	g.await(`[ -z "$(systemctl list-units --all --no-legend "pghuge-watchdog*")" ]`)

	t.Log("the unit starts the server neither with our change nor without it")
	g.dropIn(mainUnit, "ExecStartPre=/bin/false")
	g.pghuge("apply --yes").Want(4, "needs_attention").WantError("last-resort")
	rig.Equal(t, "the rows after the last resort", g.sql(5432, "select count(*) from kept"), "1")
	g.pghuge("check").Want(2, "unchanged").WantFinding("blocker", "last-resort")
	// An outage is shorter than the client's pause between two orders, so this one lasts until the client waits.
	g.Write("/run/await-client", `until runuser -u postgres -- /usr/lib/postgresql/17/bin/psql -XAtp 6432 -U pgbouncer -c 'SHOW CLIENTS' |
		grep -q '|shop|.*waiting|'; do sleep 0.1; done`, 0o644)
	g.dropIn(mainUnit, "ExecStartPre=+/usr/bin/timeout 60 /bin/sh /run/await-client")
	cost := g.apply().Restarts[0]
	rig.Equal(t, "the clients held", cost.ClientsHeld, 1)
	rig.Equal(t, "blocks being re-warmed", cost.BlocksRewarmed > 0, true)
	writes()
	g.wantHuge("on")
	rig.Equal(t, "the unit at the end", g.Run("systemctl is-active "+mainUnit), "active")
	rig.Equal(t, "the watchdogs at the end", g.number(watchdogs), 0)
}
