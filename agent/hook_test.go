package agent_test

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

// underTheMargin has two clusters with 128MB of buffers on huge pages, and 457MB available where 512MB are to stay.
func underTheMargin(t *testing.T, launcher sim.Launcher, policy string, test func(h *windowHost)) {
	spec := clockedHost(launcher, sim.Unit)
	spec.RAM = 2048
	for i := range spec.Clusters {
		spec.Clusters[i].SharedBuffers = 128
		spec.Clusters[i].Manual = true
	}
	onWindowHost(t, spec, func(h *windowHost) {
		h.SetPolicy("discovery.owners = '" + h.Owner + "'\n" + policy)
		h.run("apply", "--yes").Want(0, "applied")
		h.Spec.Used = spec.RAM - 2*h.Kernel.Pages - 457
		h.RunOthers(false) // which publishes the counters
		test(h)
	})
}

// restartWith restarts the first cluster as its operator does, and holds `check` to what happens.
func (h *windowHost) restartWith(buffers int) (up bool) {
	h.t.Helper()
	h.main.Set("shared_buffers", fmt.Sprint(buffers, "MB"))
	wouldFail := h.run("check").Has("start-would-fail")
	h.main.Stop()
	h.main.Start()
	rig.Equal(h.t, fmt.Sprint("check's alarm at ", buffers, "MB"), wouldFail, !h.main.Up())
	return h.main.Up()
}

func TestAMarginKeepsDownNoServerThatNeedsAboutWhatItHad(t *testing.T) {
	underTheMargin(t, sim.DebianUnit, "", func(h *windowHost) {
		rig.Equal(t, "starting with 132MB", h.restartWith(132), true)
		rig.Equal(t, "the persisted count", h.Persisted(), h.Kernel.Pages)
		h.run("check").WantHas("boot-would-fail", false)

		// Neither restarts nor other runs make the new size the one that it had.
		rig.Equal(t, "starting again", h.restartWith(132), true)
		h.run("boot").WantSuccess()
		h.run("apply", "--yes").WantSuccess()
		rig.Equal(t, "starting with 138MB", h.restartWith(138), false)
		rig.Equal(t, "going back", h.restartWith(132), true)
	})
}

func TestARefusalShrinksNoPool(t *testing.T) {
	for name, policy := range map[string]string{"fail": "", "degrade": "pool.on_shortfall = 'degrade'\n"} {
		t.Run(name, func(t *testing.T) {
			underTheMargin(t, sim.DebianUnit, policy, func(h *windowHost) {
				pages, other := h.Kernel.Pages, h.Clusters[1]
				wantKept := func(after string) {
					t.Helper()
					rig.Equal(t, "the pool after "+after, h.Kernel.Pages, pages)
					rig.Equal(t, "the persisted count after "+after, h.Persisted(), pages)
					rig.Equal(t, "the override after "+after, h.Read(policies.GuardFile), "")
				}
				rig.Equal(t, "starting with 256MB", h.restartWith(256), name == "degrade")
				wantKept("the refusal")
				h.run("boot")
				wantKept("the refit timer")
				other.Stop()
				other.Start()
				wantKept("the other's restart")
				rig.Equal(t, "the other being on huge pages", other.Holds() > 0, true)

				h.Fragment(0)
				rig.Equal(t, "going back", h.restartWith(128), true)
				rig.Equal(t, "its pages", h.main.Holds(), h.main.Next().Pages())
			})
		})
	}
}

func TestAGrowthThatTheKernelCutsShortLeavesThePoolAsItWas(t *testing.T) {
	underTheMargin(t, sim.DebianUnit, "", func(h *windowHost) {
		pages := h.Kernel.Pages
		h.Fragment(1)
		h.main.Set("shared_buffers", "132MB")
		h.main.Stop()
		h.main.Start()
		rig.Equal(t, "being up", h.main.Up(), false)
		rig.Equal(t, "the pool", h.Kernel.Pages, pages)
		rig.Equal(t, "the persisted count", h.Persisted(), pages)
		rig.Equal(t, "going back", h.restartWith(128), true)
	})
}

func TestTheRefitTimerGrowsThePoolByALittleUnderTheMargin(t *testing.T) {
	underTheMargin(t, sim.PgCtl, "", func(h *windowHost) {
		h.main.Set("shared_buffers", "132MB")
		h.run("boot").Want(0, "applied")
		rig.Equal(t, "starting with 132MB", h.restartWith(132), true)
		h.main.Set("shared_buffers", "138MB")
		h.run("boot").WantRefusal("memory-floor")
	})
}
