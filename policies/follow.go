package policies

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
)

// Follow has the state know each managed cluster by the place where it is today, after a rename, a move or an upgrade.
// A cluster is followed only if exactly one other can be it.
func Follow(f *Facts) {
	f.State.Clusters = slices.Clone(f.State.Clusters)
	for i, m := range f.State.Clusters {
		heirs := slices.DeleteFunc(slices.Clone(f.Clusters), func(c *postgres.Cluster) bool {
			_, managed := f.State.Managed(c.DataDir)
			return managed || c.Owner.UID != m.OwnerUID || !f.isMoved(m, c) && !f.isUpgraded(m, c)
		})
		if len(heirs) != 1 {
			continue
		}
		c := heirs[0]
		former := &postgres.Former{
			DataDir: m.DataDir, ConfigFile: m.ConfigFile, Copied: !f.isMoved(m, c), Earlier: m.Identity.Formerly,
		}
		m.Known, m.Identity.Formerly = c.Known(), former
		f.State.Clusters[i] = m
		f.Followed.Note(finding.ClusterMoved, c.Name, "", "it takes the place of the cluster in %s", former.DataDir)
	}
	slices.SortFunc(f.State.Clusters, func(a, b Managed) int { return strings.Compare(a.DataDir, b.DataDir) })
}

// isMoved reports whether c is the same cluster in another directory. A standby has the same system identifier,
// so that alone is not enough.
func (f Facts) isMoved(m Managed, c *postgres.Cluster) bool {
	id, absence := m.Identity.SystemID, f.Absent[m.DataDir]
	// The first release recorded no identifier.
	if f.cluster(m.DataDir) != nil || id != c.Replication.SystemID && (id != 0 || c.BinDir != m.BinDir) {
		return false
	}
	return c.ConfigFile == m.ConfigFile || m.Unit != "" && c.Unit == m.Unit ||
		(absence.Vacated || absence.Dropped) && hasOurSetting(m, c)
}

// isUpgraded reports whether c has taken over from the cluster, with a copy of its settings.
func (f Facts) isUpgraded(m Managed, c *postgres.Cluster) bool {
	version := m.Identity.Version
	if old := f.cluster(m.DataDir); old == nil {
		if !f.gone(m, Request{}) {
			return false
		}
	} else if version = old.Version; old.Server != nil || old.AtBoot || old.Debian == "" && old.Version == c.Version {
		return false
	}
	sameName := c.Debian != "" && filepath.Base(c.Debian) == filepath.Base(filepath.Dir(m.ConfigFile))
	return c.Version >= version && version != 0 && (sameName || port(c) == m.Identity.Port) && hasOurSetting(m, c)
}

func hasOurSetting(m Managed, c *postgres.Cluster) bool {
	return c.Mode == pgconf.On || c.Mode == pgconf.Try && (m.Degraded || postgres.MarkedForUpgrade(c))
}

func port(c *postgres.Cluster) string { return c.Config.Value("port", "5432") }

// identity is what the next state keeps, to know the cluster again.
func (c *cluster) identity() postgres.Identity {
	return postgres.Identity{
		SystemID: c.Replication.SystemID, Version: c.Version, Port: port(c.Cluster), Volume: c.Volume,
		Formerly: c.past.Identity.Formerly,
	}
}
