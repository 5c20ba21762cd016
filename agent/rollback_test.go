package agent_test

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

func TestARollbackSaysWhatIsStillApplied(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit, sim.Unit), func(h *windowHost) {
		h.setWindow("any")
		other := h.Clusters[1]
		h.run("apply", "--yes").Want(0, "applied")
		h.Write(poolCount, "500")
		h.run("apply", "--yes", "--no-restart").Want(0, "applied")

		text := h.Pghuge(sim.Fault{}, "rollback", "--yes").Stdout
		rig.Equal(t, text+" having nothing to do", strings.Contains(text, "Nothing to do"), false)
		rig.Equal(t, text+" ending in the command", strings.HasSuffix(text, "`pghuge rollback --all` takes everything back.\n"), true)

		h.run("rollback", "--yes", "--all", "--cluster", h.main.Name).Want(0, "applied").
			WantFinding("info", "still-applied", "stays in effect for "+other.Name).
			WantFinding("info", "still-applied", "stays on its huge pages")
		rig.Equal(t, "its keeping its pages", h.main.Holds() > 0, true)
		h.run("rollback", "--yes", "--all").Want(0, "applied").WantHas("still-applied", false)
		rig.Equal(t, "the pool", h.Kernel.Pages, 0)
	})
}

func TestARepairTakesInNoOtherCluster(t *testing.T) {
	onWindowHost(t, clockedHost(sim.DebianUnit, sim.Unit), func(h *windowHost) {
		h.setWindow("any")
		h.run("apply", "--yes", "--cluster", h.main.Name).Want(0, "applied")
		pool, files := h.Kernel.Pages, h.Clusters[1].Written()
		h.Write(poolCount, "1")
		repair := h.run("check").Fix("recovery-would-fail").Commands()[0]
		h.run(append(strings.Fields(repair)[1:], "--yes")...).Want(0, "applied").WantSteps("pool")
		rig.Equal(t, "the pool", h.Kernel.Pages, pool)
		rig.Equal(t, "the other's settings", h.Clusters[1].Written(), files)
	})
}
