//go:build vm

package vm

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestAUnitThatWouldNotStartItsServerIsRefused(t *testing.T) {
	g := start(t)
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
	g.apply()
	g.wantHuge("on")
}
