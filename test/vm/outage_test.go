//go:build vm

package vm

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestUnderSystemdAServerComesBackFromAStallAKillAndAFailingUnit(t *testing.T) {
	g := start(t)
	g.noPolicy()
	const (
		log       = "/var/log/postgresql/postgresql-17-main.log"
		watchdogs = "pgrep -cf '^pghuge watchdog' || true"
	)
	await := func(condition string) { g.Run("timeout 300 sh -c 'until " + condition + "; do sleep 0.2; done'") }

	t.Log("the archiver hangs")
	g.set("archive_mode = on")
	g.set("archive_command = 'while [ -e /run/hang ]; do sleep 1; done'")
	g.Run("touch /run/hang")
	g.restart()
	g.sql(5432, "create table kept as select 1")
	segment := g.sql(5432, "select pg_walfile_name(pg_switch_wal())")
	g.pghuge("apply --yes --when-busy proceed").Want(0, "applied").WantFinding("warning", "stop-stalled")
	g.wantHuge("on")
	g.Run("test -e /var/lib/postgresql/17/main/pg_wal/archive_status/" + segment + ".ready; ! grep 'not properly shut down' " + log)
	g.Run("rm /run/hang")
	await("[ ! -e /var/lib/postgresql/17/main/pg_wal/archive_status/" + segment + ".ready ]")

	t.Log("from here on, a client writes through Debian's PgBouncer")
	g.Run(`sed -i 's/^\[databases\]$/&\nshop = dbname=postgres user=postgres/; s/^auth_type.*/auth_type = any/' /etc/pgbouncer/pgbouncer.ini
		echo 'pool_mode = transaction' >>/etc/pgbouncer/pgbouncer.ini
		systemctl start pgbouncer`)
	g.sql(5432, "create table orders (n int)")
	g.Write("/run/order.sql", "insert into orders values (1) \\watch 0.5\n", 0o644)
	g.Run("touch /run/orders; systemd-run --quiet --unit client --uid postgres -p StandardOutput=file:/run/orders " +
		"/usr/lib/postgresql/17/bin/psql -X -v ON_ERROR_STOP=1 -p 6432 -d shop -f /run/order.sql")
	// The client ends at its first error.
	writes := func() {
		t.Helper()
		await(fmt.Sprintf("[ $(wc -l </run/orders) -gt %d ] || ! systemctl is-active -q client", g.number("wc -l </run/orders")))
		g.Run("systemctl is-active client || { cat /run/orders >&2; false; }")
	}
	writes()

	t.Log("our caller's whole cgroup is killed while the server is down")
	g.dropIn(mainUnit, `ExecStopPost=+/bin/sh -c 'touch /run/down; while [ -e /run/hold ]; do sleep 0.1; done'`)
	g.Run("touch /run/hold; systemd-run --quiet --unit caller pghuge rollback --yes")
	await("[ -e /run/down ]")
	g.Run("systemctl kill --signal KILL caller; rm /run/hold")
	await(`! pgrep -f "^pghuge (watchdog|rollback)"`)
	rig.Equal(t, "the unit", g.Run("systemctl is-active "+mainUnit), "active")
	rig.Equal(t, "the rows", g.sql(5432, "select count(*) from kept"), "1")
	g.wantOutput("pghuge history", "watchdog  applied")
	writes()
	g.rollback()
	await(`[ -z "$(systemctl list-units --all --no-legend "pghuge-watchdog*")" ]`)

	t.Log("the unit starts the server neither with our change nor without it")
	g.dropIn(mainUnit, "ExecStartPre=/bin/false")
	g.pghuge("apply --yes").Want(4, "needs_attention").WantError("last-resort")
	rig.Equal(t, "the rows after the last resort", g.sql(5432, "select count(*) from kept"), "1")
	g.pghuge("check").Want(2, "unchanged").WantFinding("blocker", "last-resort")
	g.dropIn(mainUnit, "")
	cost := g.apply().Restarts[0]
	rig.Equal(t, "the clients held", cost.ClientsHeld, 1)
	rig.Equal(t, "blocks being re-warmed", cost.BlocksRewarmed > 0, true)
	writes()
	g.wantHuge("on")
	rig.Equal(t, "the unit at the end", g.Run("systemctl is-active "+mainUnit), "active")
	rig.Equal(t, "the watchdogs at the end", g.number(watchdogs), 0)
}
