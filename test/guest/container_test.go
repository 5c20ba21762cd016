//go:build container

package guest

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestTheContainerCanChangeThePoolAndNothingElseOfTheHosts(t *testing.T) {
	g := bareContainer(t)
	rig.Equal(t, "systemd's state", g.Run("systemctl is-system-running || systemctl --failed"), "running")
	rig.Equal(t, "the network devices", g.Run("ls /sys/class/net"), "lo")
	// The settings under net are those of its own network.
	rig.Equal(t, "the writable settings", g.Run("find /proc/sys -path /proc/sys/net -prune -o -type f -writable -print | sort"),
		"/proc/sys/vm/compact_memory\n/proc/sys/vm/nr_hugepages\n/proc/sys/vm/nr_overcommit_hugepages")

	rig.Equal(t, "what is writable in /sys",
		g.Run("find /sys -name hugepages -prune -o -path /sys/fs/cgroup -prune -o -type f -writable -print"), "")

	g.Run("echo 2 >/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages; touch /run/gone /etc/kept")
	rig.Equal(t, "the host's pool", rig.Pool(t), 2)
	g.container.Reboot()
	rig.Equal(t, "the pool after a reboot", g.pool(), 0)
	g.Run("test ! -e /run/gone; test -e /etc/kept")
}
