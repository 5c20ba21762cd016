//go:build container

package guest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/rig"
)

// offerUpgrade gives apt a repository in which Debian's server package has a higher version than before.
func (g guest) offerUpgrade() {
	g.Run(`mkdir -p /srv/repo; cd /srv/repo
		[ -d ../unpacked ] || dpkg-deb --raw-extract /srv/debs/postgresql-17_*.deb ../unpacked
		sed -i 's/^Version: .*/&+1/' ../unpacked/DEBIAN/control
		dpkg-deb -Znone --build ../unpacked server.deb >/dev/null
		sum() { sha256sum <$1 | cut -d' ' -f1; }
		{ dpkg-deb --field server.deb; echo "Filename: ./server.deb"; stat -c 'Size: %s' server.deb; echo "SHA256: $(sum server.deb)"; } >Packages
		printf 'Origin: lab\nSuite: lab\nDate: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" $(sum Packages) $(stat -c %s Packages) >Release
		rm -rf /etc/apt/sources.list.d/* /var/lib/apt/lists/*
		echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list
		apt-get -qq update`)
}

// ordering is what clients saw who wrote through PgBouncer for the time of some action.
type ordering struct {
	errors      int
	longestWait time.Duration
}

func (g guest) whileOrdering(action func()) ordering {
	g.t.Helper()
	const clients = 4
	g.sql(5432, "drop table if exists orders; create table orders (n int)")
	g.Write("/run/order", `while [ ! -e /run/enough ]; do
			/usr/lib/postgresql/17/bin/psql -Xqp 6432 -d shop -c 'insert into orders values (1)' && echo "$1 $EPOCHREALTIME" || echo error
			sleep 0.05
		done`, 0o644)
	g.Run(fmt.Sprintf(`rm -f /run/enough; : >/run/orders
		for n in $(seq %d); do systemd-run --quiet --unit client$n --uid postgres -p StandardOutput=append:/run/orders -p StandardError=null bash /run/order $n; done`, clients))
	allCommit := func() {
		g.await(fmt.Sprintf(`[ $(tail -n +%d /run/orders | grep -v error | cut -d" " -f1 | sort -u | wc -l) = %d ]`,
			g.number("wc -l </run/orders")+1, clients))
	}
	allCommit()
	action()
	allCommit()
	g.Run("touch /run/enough")
	g.await(`! systemctl is-active -q "client*"`)
	rig.Equal(g.t, "the rows", g.sql(5432, "select count(*) from orders"), g.Run("grep -vc error /run/orders"))
	milliseconds := g.number(`awk 'NF == 2 { if ($1 in last && $2 - last[$1] > most) most = $2 - last[$1]; last[$1] = $2 }
		END { print int(most * 1000) }' /run/orders`)
	return ordering{g.number("grep -c error /run/orders || true"), time.Duration(milliseconds) * time.Millisecond}
}

// awaitRestartService waits for the run that apt has set off, which must not fail.
func (g guest) awaitRestartService() {
	g.t.Helper()
	g.await(`! systemctl list-jobs | grep -q pghuge-restart && [ $(systemctl show -P MainPID pghuge-restart) = 0 ]`)
	g.Run("journalctl -q -o cat -u pghuge-restart; ! systemctl is-failed pghuge-restart")
}

func (g guest) runsOldProgram() bool {
	return strings.HasSuffix(g.Run(fmt.Sprintf("readlink /proc/%d/exe", g.pid())), "(deleted)")
}

func TestAMinorUpgradeByTheManualCostsClientsOneShortWait(t *testing.T) {
	debs := lab.Debs(t, "postgresql-17", "needrestart", "unattended-upgrades")
	g := startContainer(t)
	g.CopyTree(debs, "/srv/debs")
	g.Run("rm -f /usr/sbin/policy-rc.d")
	g.apply()
	g.startPgBouncer()

	g.offerUpgrade()
	plain := g.whileOrdering(func() { g.follow("restarting.md", "Upgrade the server") })

	g.follow("restarting.md", "Keep the server running through apt")
	g.offerUpgrade()
	const starts = "grep -c 'starting PostgreSQL' /var/log/postgresql/postgresql-17-main.log"
	before := g.number(starts)
	careful := g.whileOrdering(func() {
		g.follow("restarting.md", "Upgrade the server")
		g.awaitRestartService()
	})
	t.Logf("plain apt: %d errors, longest wait %s; by the manual: %d errors, longest wait %s",
		plain.errors, plain.longestWait, careful.errors, careful.longestWait)
	rig.Equal(t, "the clients' errors", careful.errors, 0)
	rig.Equal(t, "the starts", g.number(starts), before+1)
	rig.Equal(t, "running the old program", g.runsOldProgram(), false)
	g.wantHuge("on")
	g.wantOutput("pghuge history 2", "packages were upgraded")

	t.Log("unattended-upgrades leaves the restart to the window")
	g.Run("dpkg --install $(ls /srv/debs/*.deb | grep -v postgresql-17_) 2>&1")
	g.Write("/etc/apt/apt.conf.d/60lab", `Unattended-Upgrade::Origins-Pattern {"o=lab";};`+"\n", 0o644)
	g.follow("restarting.md", "needrestart")
	g.Write("/etc/needrestart/conf.d/lab.conf", "$nrconf{restart} = 'a'; $nrconf{override_rc}{qr(^(?!postgresql))} = 0;\n", 0o644)
	date := time.Now().UTC().AddDate(0, 0, 3).Format(time.DateOnly)
	g.Write("/etc/pghuge/pghuge.toml", "[restart]\nwindow = '"+date+" 02:00-04:00 UTC'\n", 0o644)
	g.offerUpgrade()
	pid := g.pid()
	g.Run("unattended-upgrade --verbose 2>&1")
	g.awaitRestartService()
	rig.Equal(t, "the postmaster", g.pid(), pid)
	rig.Equal(t, "running the old program", g.runsOldProgram(), true)
	g.pghuge("check").Want(1, "unchanged").WantFinding("warning", "restart-owed", date, "/postgres")
	g.wantOutput("systemctl list-timers pghuge-window.timer", date+" 02:00:00")

	t.Log("a cancel leaves the warning, and the window, once it is open, is used")
	g.pghuge("cancel").Want(0, "applied")
	g.pghuge("check").Want(1, "unchanged").WantFinding("warning", "restart-needed", "/postgres")
	g.noPolicy()
	g.Run("systemctl start pghuge-restart")
	g.awaitRestartService()
	rig.Equal(t, "running the old program", g.runsOldProgram(), false)

	t.Log("needrestart hands over the restart for a library")
	g.Run(fmt.Sprintf(`library=$(awk '/liblz4/ { print $6; exit }' /proc/%d/maps); cp -p $library /usr/lib/new; mv /usr/lib/new $library`, g.pid()))
	library := g.whileOrdering(func() {
		g.Run("needrestart -l -r a 2>&1")
		g.awaitRestartService()
	})
	rig.Equal(t, "the clients' errors", library.errors, 0)
	g.wantOutput("pghuge history 6", "liblz4")
	g.pghuge("check").Want(0, "unchanged")

	t.Log("the removal of the package still stops its server")
	g.Run("dpkg --remove --force-depends postgresql-17 2>&1; ! pgrep -x postgres")
}
