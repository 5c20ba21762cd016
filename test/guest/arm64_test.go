//go:build vm && platforms

package guest

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/rig"
)

// defaultHugeMB is the default huge page size of an arm64 kernel, by its base page size in kB.
var defaultHugeMB = map[int]int{4: 2, 16: 32}

// rebootOnto boots the kernel with these base pages.
func (g guest) rebootOnto(baseKB int) {
	g.t.Helper()
	g.vm.UseBasePages(baseKB)
	g.vm.Reboot()
	rig.Equal(g.t, "the base page size", g.number("getconf PAGESIZE"), baseKB<<10)
}

// pools lists the pools that have pages.
func (g guest) pools() string {
	return g.Run("cd /sys/kernel/mm/hugepages; grep -vx 0 */nr_hugepages | sed 's,/nr_hugepages,,' || true")
}

// wantOnPagesOf asserts that the server is on pages of this size and that check is content. It returns their number.
func (g guest) wantOnPagesOf(sizeMB int) int {
	g.t.Helper()
	g.wantHuge("on")
	cluster := g.pghuge("check").Want(0, "unchanged").Cluster("17/main")
	rig.Equal(g.t, "the page size", cluster.PageSizeActual, int64(sizeMB)<<20)
	rig.Equal(g.t, "the pages needed", fmt.Sprint(cluster.PagesNeeded),
		g.sql(5432, "show shared_memory_size_in_huge_pages"))
	return cluster.PagesNeeded
}

// wantSettled is wantOnPagesOf for a host that has no other huge pages.
func (g guest) wantSettled(sizeMB int) int {
	g.t.Helper()
	need := g.wantOnPagesOf(sizeMB)
	rig.Equal(g.t, "the pools", g.pools(), fmt.Sprintf("hugepages-%dkB:%d", sizeMB<<10, need))
	return need
}

func (g guest) wantRolledBack(files string) {
	g.t.Helper()
	g.rollback("--all")
	g.wantHuge("off")
	rig.Equal(g.t, "the pools", g.pools(), "")
	g.wantFiles(files)
}

func TestPlatformARM64OnBothBasePageSizes(t *testing.T) {
	// With this much RAM a count for 2MB pages would be granted in pages of 32MB too, and so could be seen.
	g := startPlatform(t, "arm64", "deb", []string{"1.0.0"}, lab.ARM64(), lab.Memory(4096))
	// The image's menu was made without udev, so it lacks the disk's UUID that every later one has.
	g.Run("dpkg --install /root/1.0.0.deb; update-grub")
	rig.Equal(t, "the machine", g.Run("uname -m; getconf PAGESIZE"), "aarch64\n4096")
	files := g.files()

	g.apply()
	g.vm.Reboot()
	rig.Equal(t, "the pool that systemd-sysctl reserved", g.poolAfterSysctl(), g.wantSettled(defaultHugeMB[4]))
	g.wantRolledBack(files)

	g.rebootOnto(16)
	g.apply()
	g.vm.Reboot()
	rig.Equal(t, "the pool that systemd-sysctl reserved", g.poolAfterSysctl(), g.wantSettled(defaultHugeMB[16]))
	g.refuseASizeThatNoBootWouldReserve()

	cmdline := g.Run("cat /proc/cmdline")
	need := g.pghuge("apply --yes --page-size 2MB").Want(0, "applied").Cluster("17/main").PagesNeeded
	g.vm.Reboot()
	rig.Equal(t, "the command line", g.Run("cat /proc/cmdline"),
		fmt.Sprintf("%s hugepagesz=2M hugepages=%d", cmdline, need))
	g.wantSettled(2)
	g.wantRolledBack(files)

	g.apply()
	g.changeKernels(4)
	g.changeKernels(16)
	g.wantRolledBack(files)
}

// changeKernels boots a kernel whose default huge page size is not the one that the sysctl file was written for.
func (g guest) changeKernels(baseKB int) {
	g.t.Helper()
	poolMB := g.number("awk '/^Hugetlb:/ { print $2 / 1024 }' /proc/meminfo")
	g.rebootOnto(baseKB)
	sizeMB := defaultHugeMB[baseKB]
	rig.Equal(g.t, "the pool that systemd-sysctl reserved", g.poolAfterSysctl(), (poolMB+sizeMB-1)/sizeMB)
	g.wantSettled(sizeMB)
}

// refuseASizeThatNoBootWouldReserve takes away both the boot loader's tool and the start hook, for one apply.
func (g guest) refuseASizeThatNoBootWouldReserve() {
	g.t.Helper()
	const hook = "/etc/systemd/system/postgresql@.service.d/pghuge.conf"
	// No hook is installed for a program that another user could replace.
	g.Run("mv /usr/sbin/update-grub " + hook + " /root; systemctl daemon-reload; chown postgres /usr/bin/pghuge")
	files, pools, pid := g.files(), g.pools(), g.pid()

	g.pghuge("apply --yes --page-size 2MB").WantRefusal("not-persisted", "hugepagesz=2M")
	g.wantFiles(files)
	rig.Equal(g.t, "the pools", g.pools(), pools)
	rig.Equal(g.t, "the postmaster", g.pid(), pid)

	g.Run("mv /root/update-grub /usr/sbin; mv /root/pghuge.conf " + hook +
		"; systemctl daemon-reload; chown root /usr/bin/pghuge")
}
