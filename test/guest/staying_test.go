//go:build vm

package guest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/rig"
)

func TestHalfTheRAMFailsLoudlyAndTheHostStaysReachable(t *testing.T) {
	g := startVM(t)
	g.set("shared_buffers = 900MB")
	need := g.apply().Cluster("17/main").PagesNeeded
	// dracut would carry our count into the initramfs, ahead of the guard.
	g.vm.UseDracut()
	rig.Equal(t, "copies in the initramfs",
		g.number("lsinitrd /boot/initrd.img-$(uname -r) | grep -c zz-pghuge || true"), 0)

	g.vm.Reboot(lab.Memory(1024))
	rig.Equal(t, "the pool", g.pool(), 0)
	rig.Equal(t, "the cluster's unit", g.Try("systemctl is-active "+mainUnit).Stdout, "failed\n")
	g.wantOutput("journalctl -b -t pghuge", "guard-override")
	g.wantOutput("journalctl -b -t pghuge", "will refuse to start")

	// The commands in the log are a way out. Afterwards the file gets its old value back.
	log := g.Run("journalctl -b -t pghuge -o cat")
	_, cure, _ := strings.Cut(log, "now, on small pages. Or: ")
	advice := strings.Split(cure, "`")
	rig.Equal(t, "the line being named", strings.Contains(advice[0], "/conf.d/test.conf:1"), true)
	g.Run(advice[1])
	g.Run(advice[3])
	g.wantHuge("on")
	g.Run("sed -i 's/= .*/= 900MB/' /etc/postgresql/17/main/conf.d/test.conf")

	// With the old value it is down again, and the command that the log names first gets it up.
	g.Run("! systemctl restart " + mainUnit)
	g.pghuge("check").Want(2, "unchanged").WantFinding("blocker", "cluster-down", "`pghuge rescue`")
	g.Run(strings.Split(log, "`")[1] + " --yes")
	g.wantHuge("off")
	g.pghuge("check").Want(1, "unchanged").WantFinding("warning", "degraded")

	g.vm.Reboot(lab.Memory(2048))
	g.wantHuge("on")
	rig.Equal(t, "the pool", g.pool(), need)
}

func TestHalfTheRAMDegradesAndHugePagesReturnWithIt(t *testing.T) {
	g := startVM(t)
	g.set("shared_buffers = 800MB")
	g.policy("[pool]\non_shortfall = \"degrade\"\n")
	files := g.files()
	g.apply()

	g.vm.Reboot(lab.Memory(1024))
	g.wantHuge("off")
	rig.Equal(t, "the pool", g.pool(), 0)
	g.pghuge("status").WantFinding("warning", "degraded")

	g.vm.Reboot(lab.Memory(2048))
	g.wantHuge("on")
	rig.Equal(t, "huge_pages", g.sql(5432, "show huge_pages"), "on")
	g.rollback()
	g.wantFiles(files)
}

func TestThePoolLiesOnTheNodesThatTheUnitMayUse(t *testing.T) {
	g := startVM(t, lab.NUMA(2))
	onNode := func(node int) int {
		return g.number(fmt.Sprintf("cat /sys/devices/system/node/node%d/hugepages/hugepages-2048kB/nr_hugepages", node))
	}
	need := g.apply().Cluster("17/main").PagesNeeded
	if a, b := onNode(0), onNode(1); a+b != need || a-b > 1 || b-a > 1 {
		t.Fatalf("the nodes have %d and %d pages, want an even spread of %d", a, b, need)
	}
	g.wantOutput("pghuge status", "node 1:")
	g.rollback()

	g.dropIn(mainUnit, "NUMAPolicy=bind\nNUMAMask=1")
	g.apply()
	g.wantHuge("on")
	rig.Equal(t, "the pages on node 1", onNode(1), need)
	rig.Equal(t, "the pages on node 0", onNode(0), 0)

	// sysctl spreads the pool evenly at boot, and the hook must move it.
	g.Run("systemctl stop " + mainUnit + "; echo 0 >/proc/sys/vm/nr_hugepages; systemctl restart systemd-sysctl")
	rig.Equal(t, "node 0 has pages", onNode(0) > 0, true)
	g.restart()
	g.wantHuge("on")
	rig.Equal(t, "the pages on node 1 after the hook", onNode(1), need)
	rig.Equal(t, "the pool", g.pool(), need)
}
