//go:build container

package guest

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestCheckGoesFromWarningToOKToCritical(t *testing.T) {
	g := startContainer(t)
	g.pghuge("check").Want(1, "unchanged").WantFinding("warning", "silent-fallback")

	// The hook will find room for larger buffers, and the unit's sandbox must not hide that.
	g.apply()
	g.set("shared_buffers = 256MB")
	g.pghuge("check").Want(0, "unchanged").WantFinding("info", "hook-refits")
	const publish = "mkdir -p /var/lib/prometheus/node-exporter; systemctl start pghuge-check; " +
		"cat /var/lib/prometheus/node-exporter/pghuge.prom"
	g.wantOutput(publish, "\npghuge_check_state 0\n")

	g.set("shared_buffers = " + g.Run(`awk '/^MemTotal/ { print $2 "kB" }' /proc/meminfo`))
	g.pghuge("check").Want(2, "unchanged").WantFinding("blocker", "start-would-fail", "the start hook would refuse").
		WantFinding("blocker", "boot-would-fail")
	g.wantOutput(publish, `event="start"} 1`)
	rig.Equal(t, "systemd-analyze verify",
		g.Run("systemd-analyze verify --man=no /usr/lib/systemd/system/pghuge-check.* 2>&1"), "")
}
