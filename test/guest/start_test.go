//go:build container

package guest

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestAUnitThatWouldNotStartItsServerIsRefused(t *testing.T) {
	g := startContainer(t)
	pid := g.pid()
	const dropIns = "/run/systemd/system/" + mainUnit + ".service.d"
	for setting, mention := range map[string]string{
		"EnvironmentFile=/etc/gone": "/etc/gone", "LimitNOFILE=40": "file descriptors",
	} {
		g.Run("mkdir -p " + dropIns + "; printf '[Service]\\n" + setting + "\\n' >" + dropIns + "/test.conf")
		g.pghuge("apply --yes").WantRefusal("start-would-fail", mention)
	}
	g.Run("rm -r " + dropIns)

	const config = "/etc/postgresql/17/main/postgresql.conf"
	g.Run("chown nobody " + config)
	g.pghuge("check").Want(2, "unchanged").WantFinding("blocker", "start-would-fail", "belongs to uid")
	g.Run("chown postgres " + config + "; systemctl mask --runtime " + mainUnit)
	g.pghuge("apply --yes").WantRefusal("start-would-fail", "masked")
	g.Run("systemctl unmask --runtime " + mainUnit)
	rig.Equal(t, "the postmaster", g.pid(), pid)

	t.Log("the unit runs pg_ctlcluster as root, which makes the log directory again")
	g.Run("rm -r /var/log/postgresql")
	applied := g.Try("SUDO_USER=alice pghuge apply --yes --json --reason 'CHG-7: 100% $HOME'")
	rig.ParseReport(t, applied.Code, applied.Stdout, applied.Stderr).Want(0, "applied")
	g.wantHuge("on")

	t.Log("the system journal has the three refusals and the apply, though a shell started them")
	t.Log(g.Run("pghuge history 4; journalctl --sync; journalctl -t pghuge -o cat"))
	const fields = "journalctl -o export "
	rig.Equal(t, "the refusals", g.Run(fields+"PGHUGE_OUTCOME=refused PGHUGE_ERROR_ID=start-would-fail | grep ^PGHUGE_RUN="),
		"PGHUGE_RUN=1\nPGHUGE_RUN=2\nPGHUGE_RUN=3")
	entry := g.Run(fields + "PGHUGE_RUN=4 PGHUGE_OUTCOME=applied")
	for _, field := range []string{
		"USER=alice\n", "REASON=CHG-7: 100% $HOME\n", "RESTARTED=17/main\n", "OUTAGE_SECONDS=", "ENDED=20",
		"CHANGES=pages in the 2MB pool: 0 → ", "PAGE_TABLES_AFTER_BYTES=", `RECORD={"id":4,`,
	} {
		rig.Equal(t, "PGHUGE_"+field+" in\n"+entry, strings.Contains(entry, "\nPGHUGE_"+field), true)
	}
}
