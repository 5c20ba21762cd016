package postgres

import (
	"bytes"
	"path/filepath"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
)

// upgraderName is pg_upgradecluster, as the kernel shortens it.
const upgraderName = "pg_upgradeclust"

// upgradeMark is on the line that our script in pg_upgradecluster.d adds to a new cluster for the time of the upgrade.
const upgradeMark = "# pghuge: until the upgrade has ended"

// UpgradeRuns reports whether a process is called pg_upgradecluster. It is quick enough to ask at every stop.
func UpgradeRuns(h Host) bool {
	found, _ := h.processes(func(name string) bool { return name == upgraderName })
	return len(found) > 0
}

// upgrades reports whether one of these processes is root's pg_upgradecluster for the cluster.
func (h Host) upgrades(pids []int, c *Cluster) bool {
	for _, pid := range pids {
		user, known := kernel.ReadStatus(h.Root, pid).User()
		words := " " + strings.Join(h.nulList(procPath(pid, "cmdline")), " ") + " "
		if known && user.UID == 0 && c.Debian != "" && strings.Contains(words, " "+strings.Replace(c.Debian, "/", " ", 1)+" ") {
			return true
		}
	}
	return false
}

// MarkedForUpgrade reports whether the cluster has that line.
func MarkedForUpgrade(c *Cluster) bool {
	return bytes.Contains(c.Config.Files[filepath.Join(c.DataDir, "postgresql.auto.conf")], []byte(upgradeMark))
}
