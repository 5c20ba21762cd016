package host

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestTheStartHookUnderTheMarginNeverMakesThingsWorse(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "include 'size'")
	c.Write("size", "shared_buffers = 16MB")
	unit := c.AddUnit()
	apply(t, "--cluster", unit).Want(0, "applied")
	// No host has this much available. The hook goes by the policy of the last apply.
	rig.Policy(t, "[pool]\nmin_free_memory = '"+rig.Sh(t, `awk '/^MemTotal/ { print $2 "kB" }' /proc/meminfo`)+"'")
	apply(t, "--cluster", unit).WantSuccess()
	first := rig.Pool(t)

	c.Write("size", "shared_buffers = 20MB")
	rig.Pghuge(t, "boot", "--unit", unit).Want(0, "applied")
	grown := rig.Pool(t)
	rig.Equal(t, "the pool having grown", grown > first, true)
	wantReserved(t, grown)
	c.Start().WantHuge(true)
	c.Stop("fast")

	c.Write("size", "shared_buffers = 26MB")
	rig.Pghuge(t, "boot", "--unit", unit).Want(1, "refused").WantFinding("warning", "pool-short", "Its pages are kept")
	wantReserved(t, grown)
	rig.Equal(t, "a second step starting", c.TryStart() == nil, false)

	c.Write("size", "shared_buffers = 20MB")
	rig.Pghuge(t, "boot", "--unit", unit).WantSuccess()
	c.Start().WantHuge(true)
}
