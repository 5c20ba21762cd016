package sizing

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
)

// cgroupLoad is what the clusters under one cgroup limit need and hold.
type cgroupLoad struct {
	limit      kernel.Limit
	need, held size.Bytes
	// atStake is the last of them that this run is about, or nil.
	atStake *cluster.Cluster
}

// FitCgroups refuses a cgroup limit below the need of the clusters under it, if one of those is at stake.
func FitCgroups(clusters []Cluster, atStake []*cluster.Cluster) (findings finding.List) {
	loads := map[string]*cgroupLoad{}
	for _, c := range clusters {
		for _, limit := range c.Limits {
			otherSize := limit.PageSize != 0 && limit.PageSize != c.Size
			if !c.Counted || limit.Nodes != nil || otherSize {
				continue
			}
			if loads[limit.File] == nil {
				loads[limit.File] = &cgroupLoad{limit: limit}
			}
			load := loads[limit.File]
			load.need += c.Size.Times(c.Needs(c.Size))
			load.held += c.Size.Times(c.Server.Holds(c.Size))
			if slices.Contains(atStake, c.Cluster) {
				load.atStake = c.Cluster
			}
		}
	}
	for _, file := range slices.Sorted(maps.Keys(loads)) {
		load := loads[file]
		room := load.limit.Max - max(load.limit.Used-load.held, 0)
		switch {
		case load.atStake == nil || load.need <= room:
		case load.limit.Binding:
			findings.Block(finding.CgroupLimit, load.atStake.Name, "Raise that limit.",
				"%s leaves %s for huge pages, and %s is needed", file, room, load.need)
		default:
			findings.Warn(finding.CgroupLimit, load.atStake.Name,
				"Raise that limit before an upgrade to systemd 259, which makes it count huge pages.",
				"%s allows %s, less than the %s of huge pages needed; for now it does not count them", file, room, load.need)
		}
	}
	return findings
}
