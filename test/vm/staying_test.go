//go:build vm

package vm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/rig"
)

func TestThePoolFollowsTheSettingsThroughPlainRestarts(t *testing.T) {
	g := start(t)
	g.addCluster("other", 5433)
	files := g.files()
	g.apply()
	first := g.pool()

	// Both grow, and start at the same moment.
	g.Run(`for name in main other; do echo "shared_buffers = 256MB" >/etc/postgresql/17/$name/conf.d/size.conf; done
		systemctl restart postgresql@17-main postgresql@17-other`)
	g.wantHuge("on")
	rig.Equal(t, "the other's huge_pages_status", g.sql(5433, "show huge_pages_status"), "on")
	status := g.pghuge("status")
	need := status.Cluster("17/main").PagesNeeded + status.Cluster("17/other").PagesNeeded
	rig.Equal(t, "the pool", g.pool(), need)
	g.wantOutput("cat /etc/sysctl.d/zz-pghuge.conf", fmt.Sprintf("vm.nr_hugepages = %d", need))
	g.wantOutput("journalctl -t pghuge", "grow the 2MB pool")

	g.Run("rm /etc/postgresql/17/*/conf.d/size.conf; systemctl restart postgresql@17-main postgresql@17-other")
	rig.Equal(t, "the pool after both have shrunk", g.pool(), first)

	g.set("huge_pages = off")
	g.restart()
	g.wantHuge("off")
	g.Run("rm /etc/postgresql/17/main/conf.d/test.conf")
	g.restart()
	g.wantHuge("on")

	g.Run("mv /usr/bin/pghuge /usr/bin/gone")
	g.restart()
	g.wantHuge("on")
	g.Run("mv /usr/bin/gone /usr/bin/pghuge")

	// One rollback takes the apply and all the refits.
	g.rollback()
	g.wantFiles(files)
	rig.Equal(t, "the pool after the rollback", g.pool(), 0)
}

func TestAnImageWithOnlyTheServiceEnabledBootsOntoHugePages(t *testing.T) {
	g := start(t)
	rig.Equal(t, "systemd-analyze verify",
		g.Run("systemd-analyze verify --man=no /usr/lib/systemd/system/pghuge* 2>&1"), "")
	g.Run("systemctl disable --no-reload pghuge-guard; systemctl enable --no-reload pghuge; : " +
		">/var/log/postgresql/postgresql-17-main.log")
	g.Reboot()
	g.wantHuge("on")
	rig.Equal(t, "the starts", g.number("grep -c 'starting PostgreSQL' /var/log/postgresql/postgresql-17-main.log"), 1)

	g.rollback()
	g.Run("systemctl start pghuge")
	rig.Equal(t, "the pool, after boot has met a rolled-back cluster", g.pool(), 0)
}

func TestHalfTheRAMFailsLoudlyAndTheHostStaysReachable(t *testing.T) {
	g := start(t)
	g.set("shared_buffers = 900MB")
	need := g.apply().Cluster("17/main").PagesNeeded
	// dracut would carry our count into the initramfs, ahead of the guard.
	g.UseDracut()
	rig.Equal(t, "copies in the initramfs",
		g.number("lsinitrd /boot/initrd.img-$(uname -r) | grep -c zz-pghuge || true"), 0)

	g.Reboot(lab.Memory(1024))
	rig.Equal(t, "the pool", g.pool(), 0)
	rig.Equal(t, "the cluster's unit", g.Try("systemctl is-active "+mainUnit).Stdout, "failed\n")
	g.wantOutput("journalctl -b -t pghuge", "guard-override")
	g.wantOutput("journalctl -b -t pghuge", "will refuse to start")

	// The first command in the log is a way out. Afterwards the file gets its old value back.
	advice := strings.Split(g.Run("journalctl -b -t pghuge -o cat"), "`")
	rig.Equal(t, "the line being named", strings.Contains(advice[0], "/conf.d/test.conf:1"), true)
	g.Run(advice[1])
	g.wantHuge("on")
	g.Run("sed -i 's/= .*/= 900MB/' /etc/postgresql/17/main/conf.d/test.conf")

	g.Reboot(lab.Memory(2048))
	g.wantHuge("on")
	rig.Equal(t, "the pool", g.pool(), need)
}

func TestHalfTheRAMDegradesAndHugePagesReturnWithIt(t *testing.T) {
	g := start(t)
	g.set("shared_buffers = 800MB")
	g.policy("[pool]\non_shortfall = \"degrade\"\n")
	files := g.files()
	g.apply()

	g.Reboot(lab.Memory(1024))
	g.wantHuge("off")
	rig.Equal(t, "the pool", g.pool(), 0)
	g.pghuge("status").WantFinding("warning", "degraded")

	g.Reboot(lab.Memory(2048))
	g.wantHuge("on")
	rig.Equal(t, "huge_pages", g.sql(5432, "show huge_pages"), "on")
	g.rollback()
	g.wantFiles(files)
}

func TestThePoolLiesOnTheNodesThatTheUnitMayUse(t *testing.T) {
	g := start(t, lab.NUMA(2))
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
