//go:build vm

package guest

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestAPowerCutInMidApplyLosesNothing(t *testing.T) {
	g := startVM(t)
	// This holds the restart between the stop and the start, in this boot only.
	g.dropIn(mainUnit, `ExecStartPre=+/bin/sh -c 'if [ -e /run/hold ]; then touch /run/held; sleep 600; fi'`)
	files := g.files()
	g.sql(5432, "create table kept as select generate_series(1, 1000) n")
	g.Run(`sync; touch /run/hold
		setsid pghuge apply --yes >/dev/null 2>&1 &
		timeout 500 sh -c 'until [ -e /run/held ]; do sleep 0.2; done'`)
	g.vm.PowerCut()
	g.vm.Boot()

	rig.Equal(t, "the committed rows", g.sql(5432, "select count(*) from kept"), "1000")
	g.wantHuge("on")
	rig.Equal(t, "the guard's result", g.Run("systemctl is-active pghuge-guard"), "active")
	rig.Equal(t, "the run", g.pghuge("history").Runs[0].Outcome, "interrupted")
	g.rollback()
	g.wantFiles(files)
	g.wantHuge("off")
	rig.Equal(t, "the pool", g.pool(), 0)
}
