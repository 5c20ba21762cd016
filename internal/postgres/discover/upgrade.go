package discover

import (
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/proc"
)

// upgraderName is pg_upgradecluster, as the kernel shortens it.
const upgraderName = "pg_upgradeclust"

// UpgradeRuns reports whether a process is called pg_upgradecluster. It is quick enough to ask at every stop.
func UpgradeRuns(h machine.Host) bool {
	all, err := proc.List(h.Root)
	return err == nil && len(all[upgraderName]) > 0
}

// upgrades reports whether one of these processes is root's pg_upgradecluster for the cluster.
func upgrades(h machine.Host, pids []int, c *cluster.Cluster) bool {
	arguments := " " + strings.Replace(c.Debian, "/", " ", 1) + " "
	return c.Debian != "" && slices.ContainsFunc(pids, func(pid int) bool {
		p := proc.Of(h.Root, pid)
		user, alive := p.Status().User()
		return alive && user.UID == 0 && strings.Contains(p.Title()+" ", arguments)
	})
}
