//go:build vm

package guest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/rig"
)

func TestGigabytePagesComeThroughGRUBAndGoAgain(t *testing.T) {
	g := startVM(t)
	g.policy("[pool]\nmin_free_memory = \"256MB\"\n")
	files, cmdline := g.files(), g.Run("cat /proc/cmdline")
	g.apply()

	// A guest of 2 GiB has no aligned free gigabyte.
	pid := g.pid()
	g.pghuge("apply --yes --page-size 1GB --detailed-exitcode").Want(3, "applied").
		WantSteps("boot-arguments file").WantFinding("warning", "reboot-required").WantFinding("warning", "cmdline-risk")
	rig.Equal(t, "the postmaster", g.pid(), pid)
	g.pghuge("apply --yes --detailed-exitcode").Want(3, "unchanged")
	g.restart()
	g.wantHuge("on")

	g.vm.Reboot(lab.Memory(4096))
	rig.Equal(t, "the command line", g.Run("cat /proc/cmdline"), cmdline+" hugepagesz=1G hugepages=1")
	g.wantHuge("on")
	rig.Equal(t, "the page size", g.pghuge("status").Cluster("17/main").PageSizeActual, 1<<30)
	rig.Equal(t, "the pool of 2MB pages that it has left", g.pool(), 0)
	g.pghuge("apply --yes --detailed-exitcode").Want(0, "unchanged")

	g.rollback("--all")
	g.wantFiles(files)
	rig.Equal(t, "the pool of 1GB pages", g.gigabytePool(), 0)
	g.Run("systemctl enable --no-reload pghuge")
	g.vm.Reboot()
	rig.Equal(t, "the command line", g.Run("cat /proc/cmdline"), cmdline)
	rig.Equal(t, "pghuge.service having run", g.Run("systemctl show -P ConditionResult pghuge"), "yes")
	g.wantHuge("off")
}

func TestSmallHugePagesOnTheCommandLineBesideAVendorsArguments(t *testing.T) {
	g := startVM(t)
	// The vendor's file overwrites the variable and has no final newline.
	g.Write("/etc/default/grub.d/50-vendor.cfg",
		"GRUB_CMDLINE_LINUX_DEFAULT='quiet loglevel=3 hugepagesz=2M hugepages=5'", 0o644)
	g.Write("/etc/sysctl.d/10-old.conf", "vm.nr_hugepages = 1\n", 0o644)
	g.policy("[boot]\nreserve = \"cmdline\"\n")
	g.Run("update-grub 2>/dev/null")
	files := g.files()
	need := g.apply().WantFinding("warning", "sysctl-conflict", "10-old.conf:1").Cluster("17/main").PagesNeeded
	g.Run("test ! -e /etc/sysctl.d/zz-pghuge.conf; mv /usr/bin/pghuge /usr/bin/gone")

	g.vm.Reboot(lab.Memory(8192)) // enough for an aligned free gigabyte
	cmdline := g.Run("mv /usr/bin/gone /usr/bin/pghuge; cat /proc/cmdline")
	if !strings.HasSuffix(cmdline, fmt.Sprintf("quiet loglevel=3 hugepagesz=2M hugepages=%d", need)) ||
		strings.Count(cmdline, "hugepages=") != 1 {
		t.Fatalf("the command line is %q, want the vendor's arguments and one pair of ours", cmdline)
	}
	g.wantHuge("on")
	rig.Equal(t, "the pool", g.pool(), need)

	report := g.pghuge("apply --yes --page-size 1GB --detailed-exitcode").Want(0, "applied")
	rig.Equal(t, "the page size", report.Cluster("17/main").PageSizeActual, 1<<30)
	rig.Equal(t, "the pool that it has left", g.pool(), 0)

	rig.Equal(t, "the page size after one rollback", g.rollback().Cluster("17/main").PageSizeActual, 2<<20)
	rig.Equal(t, "the pool of 1GB pages", g.gigabytePool(), 0)
	g.rollback()
	g.wantFiles(files)
}

func TestSystemdBootUnderUEFI(t *testing.T) {
	g := startVM(t)
	g.vm.UseSystemdBoot()
	g.vm.Reboot(lab.UEFI())
	const entries = "cat /boot/efi/loader/entries/*"
	g.policy("[boot]\nreserve = \"cmdline\"\n")
	files, original := g.files(), g.Run(entries)

	need := g.apply().Cluster("17/main").PagesNeeded
	// GRUB's files are still there, and are not the ones that count.
	g.Run("! grep -r hugepages /boot/grub/grub.cfg /etc/default/grub*")
	g.vm.Reboot()
	g.wantOutput("cat /proc/cmdline", fmt.Sprintf("hugepagesz=2M hugepages=%d", need))
	g.wantHuge("on")

	g.rollback()
	g.wantFiles(files)
	rig.Equal(t, "the boot entries", g.Run(entries), original)
}
