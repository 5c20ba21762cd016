package policies

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/policies/state"
)

// Follow has the state know each managed cluster by the place where it is today, after a rename, a move or an upgrade.
// A cluster is followed only if exactly one other can be it.
func Follow(f *Facts) {
	f.State.Clusters = slices.Clone(f.State.Clusters)
	for i, m := range f.State.Clusters {
		heirs := slices.DeleteFunc(slices.Clone(f.Clusters), func(c *cluster.Cluster) bool {
			_, managed := f.State.Managed(c.DataDir)
			if managed || c.Owner.UID != m.OwnerUID {
				return true
			}
			return !f.isMoved(m, c) && !f.isUpgraded(m, c)
		})
		if len(heirs) != 1 {
			continue
		}
		c := heirs[0]
		former := &cluster.Former{
			DataDir: m.DataDir, ConfigFile: m.ConfigFile, Copied: !f.isMoved(m, c), Earlier: m.Identity.Formerly,
		}
		m.Known = c.Known()
		m.Identity.Formerly = former
		f.State.Clusters[i] = m
		f.Followed.Note(finding.ClusterMoved, c.Name, "", "it takes the place of the cluster in %s", former.DataDir)
	}
	slices.SortFunc(f.State.Clusters, func(a, b state.Managed) int { return strings.Compare(a.DataDir, b.DataDir) })
}

// isMoved reports whether c is the same cluster in another directory. A standby has the same system identifier,
// so that alone is not enough.
func (f Facts) isMoved(m state.Managed, c *cluster.Cluster) bool {
	id := m.Identity.SystemID
	absence := f.Absent[m.DataDir]
	sameCluster := id == c.Replication.SystemID || id == 0 && c.BinDir == m.BinDir
	// The first release recorded no identifier.
	if f.Cluster(m.DataDir) != nil || !sameCluster {
		return false
	}
	sameUnit := m.Unit != "" && c.Unit == m.Unit
	tookItsSetting := (absence.Vacated || absence.Dropped) && hasOurSetting(m, c)
	return c.ConfigFile == m.ConfigFile || sameUnit ||
		tookItsSetting
}

// isUpgraded reports whether c has taken over from the cluster, with a copy of its settings.
func (f Facts) isUpgraded(m state.Managed, c *cluster.Cluster) bool {
	version := m.Identity.Version
	if old := f.Cluster(m.DataDir); old == nil {
		if !f.gone(m, Request{}) {
			return false
		}
	} else {
		inUse := old.Server != nil || old.AtBoot
		mayBeACopy := old.Debian == "" && old.Version == c.Version
		if inUse || mayBeACopy {
			return false
		}
		version = old.Version
	}
	sameName := c.Debian != "" && filepath.Base(c.Debian) == filepath.Base(filepath.Dir(m.ConfigFile))
	noOlder := c.Version >= version && version != 0
	samePlace := sameName || port(c) == m.Identity.Port
	return noOlder && samePlace && hasOurSetting(m, c)
}

func hasOurSetting(m state.Managed, c *cluster.Cluster) bool {
	tryIsOurs := m.Degraded || cluster.MarkedForUpgrade(c)
	return c.Mode == pgconf.On || c.Mode == pgconf.Try && tryIsOurs
}

func port(c *cluster.Cluster) string { return c.Config.Value("port", "5432") }

// identity is what the next state keeps, to know the cluster again.
func (c *ClusterGoal) identity() cluster.Identity {
	return cluster.Identity{
		SystemID: c.Replication.SystemID, Version: c.Version, Port: port(c.Cluster), Volume: c.Volume,
		Formerly: c.past.Identity.Formerly,
	}
}
