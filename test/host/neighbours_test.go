package host

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestIdlePagesAreKeptWhereThereIsASignOfAnotherUser(t *testing.T) {
	const guest, idle = "/etc/libvirt/qemu/stopped.xml", 100
	c := running(t)
	rig.SetPool(t, idle)
	t.Cleanup(func() { rig.Sh(t, `rm -f "$1"`, guest) })
	wantTarget := func(r rig.Report, want int) {
		t.Helper()
		rig.Equal(t, "the target", r.Pools[0].Target, want)
	}

	t.Log("a guest on pages of another size is no sign")
	rig.Write(t, guest, "<domain><memoryBacking><hugepages><page size='1' unit='GiB'/></hugepages></memoryBacking></domain>")
	wantTarget(plan(t).WantFinding("warning", "idle-pages-used"), idle)

	rig.Write(t, guest, "<domain><memoryBacking><hugepages/></memoryBacking></domain>")
	report := plan(t).WantFinding("info", "idle-pages", "100 idle pages", guest).WantHas("idle-pages-used", false)
	need := report.Cluster(c.DataDir).PagesNeeded
	wantTarget(report, idle+need)
	apply(t).Want(0, "applied")
	rig.Equal(t, "the pool", rig.Pool(t), idle+need)
	wantCheck(t, 0)

	t.Log("they stay when the sign cannot be seen, as early in a boot")
	rig.Sh(t, `rm "$1"`, guest)
	rig.Pghuge(t, "boot").WantSuccess()
	apply(t).Want(0, "unchanged")
	rig.Equal(t, "the pool after a refit", rig.Pool(t), idle+need)

	rig.Policy(t, "[pool]\nother_users = \"20MB\"")
	wantTarget(plan(t), 10+need)
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the pool after the rollback", rig.Pool(t), idle)
}
