//go:build vm

package guest

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestATimerRestartsInTheWindowAfterARebootAndThenGoes(t *testing.T) {
	g := startVM(t)
	g.Write("/etc/pghuge/pghuge.toml", "[restart]\nprewarm = false\nwindow = 'Sun 02:00-04:00 UTC'\n", 0o644)
	setClock := func(moment string) {
		// The system's own timers would all fire at once.
		g.Run("systemctl stop '[!p]*.timer'; date --utc --set '" + moment + "'")
	}
	const (
		idle  = `systemctl show -P ActiveState pghuge-window.service | grep -qv "^activ"`
		fired = "systemctl show -P LastTriggerUSec pghuge-window.timer | grep -q "
	)

	t.Log("on a Tuesday, an apply leaves the restart to the timer")
	setClock("2036-01-01 12:00")
	pid := g.pid()
	g.pghuge("apply --yes --detailed-exitcode").Want(3, "applied").WantFinding("warning", "restart-owed", "2036-01-06 02:00")
	g.wantOutput("systemctl list-timers pghuge-window.timer", "Sun 2036-01-06 02:00:00")

	t.Log("a window that has passed is not caught up")
	setClock("2036-01-06 04:30")
	g.await(fired + "2036-01-06 && " + idle)
	rig.Equal(t, "the server after a missed window", g.pid(), pid)
	g.wantOutput("pghuge status", "restart due Sun 2036-01-13 02:00 UTC")

	t.Log("the timer outlives a reboot")
	// The boot would put the server on huge pages, and leave the timer nothing to do.
	g.Run(`sed -i 's/^huge_pages = on/huge_pages = off/' ` + mainConfig)
	g.vm.Reboot()
	g.wantHuge("off")
	g.Run(`sed -i 's/^huge_pages = off/huge_pages = on/' ` + mainConfig + "; pghuge boot")

	t.Log("a backup keeps the server busy until the window closes")
	pid = g.pid()
	g.Run("systemd-run --quiet --unit backup --uid postgres /usr/lib/postgresql/17/bin/pg_basebackup " +
		"--checkpoint fast --max-rate 32k --wal-method none --target blackhole")
	g.await(`pgrep -f "[w]alsender.*sending backup"`)
	setClock("2036-01-13 03:44:55")
	g.await(`journalctl -b -t pghuge | grep -q "waiting: "`)
	setClock("2036-01-13 04:00:05")
	g.await(idle)
	g.Run("systemctl stop backup")
	g.pghuge("check").WantFinding("warning", "restart-held")
	rig.Equal(t, "the server after a busy window", g.pid(), pid)

	t.Log("the next window is used")
	setClock("2036-01-20 01:59:55")
	g.await("[ ! -e /etc/systemd/system/pghuge-window.timer ] && " + idle)
	g.wantOutput("journalctl -b -t pghuge", "Applied.")
	g.wantHuge("on")
	g.wantOutput("pghuge history", "scheduled")
	rig.Equal(t, "what is left of the units", g.Run(
		"find /etc/systemd/system -name 'pghuge-window*'; systemctl list-units --all --no-legend 'pghuge-window*'"), "")
}
