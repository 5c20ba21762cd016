//go:build vm

package guest

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func (g guest) fragment() {
	g.Copy("testdata/fragment.py", "/run/fragment.py")
	g.Run(`rm -f /run/fragmented
		systemd-run --quiet --unit fragment python3 /run/fragment.py
		until [ -e /run/fragmented ]; do
			systemctl is-active --quiet fragment || { journalctl -u fragment; exit 1; }
			sleep 1
		done`)
}

func TestFragmentedMemoryIsGivenBackAndARebootOffered(t *testing.T) {
	g := startVM(t)
	g.set("shared_buffers = 800MB")
	g.Run("echo 3 >/proc/sys/vm/nr_hugepages")
	g.fragment()
	const compactions = "awk '/^compact_migrate_scanned/ { print $2 }' /proc/vmstat"
	const drops = "awk '/^drop_pagecache/ { print $2 }' /proc/vmstat"
	files, pid, scanned, dropped := g.files(), g.pid(), g.number(compactions), g.number(drops)

	g.pghuge("apply --yes").Want(1, "undone").WantError("pool-short", "the kernel granted", "--at-boot")
	rig.Equal(t, "the pool", g.pool(), 3)
	rig.Equal(t, "the postmaster", g.pid(), pid)
	rig.Equal(t, "memory was compacted", g.number(compactions) > scanned, true)
	rig.Equal(t, "drops of the page cache", g.number(drops), dropped)
	g.wantFiles(files)

	g.pghuge("apply --yes --at-boot --detailed-exitcode").Want(3, "applied").WantSteps("file file file")
	g.Run("sysctl --quiet --system; systemctl restart systemd-sysctl")
	rig.Equal(t, "the pool before the reboot", g.pool(), 3)
	rig.Equal(t, "huge_pages before the reboot", g.pghuge("status").Cluster("17/main").Configured, "try")
	g.vm.Reboot()
	g.wantHuge("on")
	rig.Equal(t, "huge_pages", g.sql(5432, "show huge_pages"), "on")
}

func TestTheServerStopsFirstWhenItAndThePoolDoNotFitTogether(t *testing.T) {
	g := startVM(t)
	g.set("shared_buffers = 800MB")
	// Has the kernel back the whole segment, as a long-running load would.
	const fill = `pid=$(head -n1 /var/lib/postgresql/17/main/postmaster.pid)
		range=$(awk '/dev.zero/ { print $1 }' /proc/$pid/maps)
		fallocate -l $(stat -Lc %s /proc/$pid/map_files/$range) /proc/$pid/map_files/$range`
	g.restart()
	g.Run(fill)
	files := g.files()

	g.pghuge("apply --yes --no-restart").WantRefusal("memory-overlap", "--at-boot")

	// Something takes the memory as soon as the server lets go of it.
	g.dropIn(mainUnit, `ExecStopPost=+/bin/sh -c 'mount -t tmpfs -o size=2g hog /mnt && fallocate -l 1100M /mnt/hog'
ExecStartPre=-+/bin/umount /mnt`)
	g.pghuge("apply --yes").Want(1, "undone").WantError("pool-short")
	g.wantHuge("off")
	rig.Equal(t, "the pool after the undo", g.pool(), 0)
	g.Run("rm -r /etc/systemd/system/" + mainUnit + ".service.d; systemctl daemon-reload")
	g.wantFiles(files)

	g.Run(fill)
	g.apply().WantSteps("file file stop pool setting start").WantFinding("warning", "memory-overlap")
	g.wantHuge("on")
}

func TestStrictOvercommitIsNeverExceeded(t *testing.T) {
	g := startVM(t)
	g.set("shared_buffers = 600MB")
	g.restart()
	// Leaves 300 MB of room, which is less than the pool takes off the limit.
	g.Run(`awk '/^MemTotal/ { t = $2 } /^Committed_AS/ { print int(($2 + 300000) * 100 / t) + 1 }' /proc/meminfo >/proc/sys/vm/overcommit_ratio
		echo 2 >/proc/sys/vm/overcommit_memory
		echo 16384 >/proc/sys/vm/user_reserve_kbytes`)
	g.policy("[pool]\nmin_free_memory = \"200MB\"\n")

	g.pghuge("apply --yes --no-restart").WantRefusal("strict-overcommit", "overcommit_memory = 2")

	g.Run(`systemd-run --quiet --unit watch sh -c "while sleep 0.3; do cat /proc/meminfo >>/run/meminfo; done"`)
	g.apply().WantSteps("file file stop pool setting start")
	g.wantHuge("on")
	rig.Equal(t, "the watcher, which forks all the time", g.Run("systemctl is-active watch"), "active")
	least := g.number(`systemctl stop watch
		awk '/^CommitLimit/ { l = $2 } /^Committed_AS/ { print l - $2 }' /run/meminfo | sort -n | sed -n 1p`)
	rig.Equal(t, "room under the commit limit at all times", least > 0, true)
}

func TestLimitsOnAnAncestorCgroupAreRefused(t *testing.T) {
	g := startVM(t)
	const slice = "/sys/fs/cgroup/system.slice"
	pid := g.pid()
	g.Run("echo +hugetlb >/sys/fs/cgroup/cgroup.subtree_control")
	for _, file := range []string{slice + "/hugetlb.2MB.max", slice + "/hugetlb.2MB.rsvd.max"} {
		g.Run("echo 100M >" + file)
		g.pghuge("apply --yes").WantRefusal("cgroup-limit", file, "100 MiB")
		g.Run("echo max >" + file)
	}

	const memoryMax = slice + "/system-postgresql.slice/memory.max"
	g.Run("systemctl set-property --runtime system-postgresql.slice MemoryMax=120M")
	g.Run("mount -o remount,nsdelegate,memory_recursiveprot --options-source disable -t cgroup2 cgroup2 /sys/fs/cgroup")
	g.pghuge("plan").Want(0, "planned").WantFinding("warning", "cgroup-limit", memoryMax)
	g.Run("mount -o remount,memory_hugetlb_accounting /sys/fs/cgroup")
	g.pghuge("apply --yes").WantRefusal("cgroup-limit", memoryMax)
	rig.Equal(t, "the postmaster", g.pid(), pid)
	rig.Equal(t, "the pool", g.pool(), 0)
}

func TestAServerInOurScopeRecoversFromTheOOMKillOfABackend(t *testing.T) {
	g := startVM(t)
	g.Run("systemctl stop " + mainUnit + `
		runuser -u postgres -- pg_ctlcluster --skip-systemctl-redirect 17 main start -o "-c work_mem=7MB" </dev/null`)
	g.apply()
	pid := g.pid()
	scope := g.Run(fmt.Sprintf("basename $(cat /proc/%d/cgroup)", pid))
	g.Run("systemctl set-property --runtime " + scope + " MemoryMax=100M")

	g.Run(`! runuser -u postgres -- /usr/lib/postgresql/17/bin/psql -Xc "select length(repeat(repeat('x', 1000000), 500))"`)
	g.Run(`timeout 500 sh -c 'until journalctl -u ` + scope + ` | grep -q "OOM killer"; do sleep 0.5; done'`)
	rig.Equal(t, "the scope", g.Try("systemctl is-active "+scope).Stdout, "active\n")
	g.wantHuge("on")
	rig.Equal(t, "the postmaster", g.pid(), pid)
}
