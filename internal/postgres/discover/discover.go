// Package discover finds the clusters of a host, running or stopped. It runs nothing of theirs.
package discover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
)

// maxClusters bounds the work that a run takes on.
const maxClusters = 500

var errTooMany = fmt.Errorf("cannot handle more than %d clusters on one host: narrow discovery.owners in the policy",
	maxClusters)

// Detector recognises the clusters of one launcher. It serves one search, and changes nothing that it is given.
type Detector interface {
	// Installed is what the launcher's own configuration tells, before any cluster is found.
	Installed(ctx context.Context) Installed
	// Detect returns the cluster marked as the launcher's, or as it was if that does not run it.
	Detect(ctx context.Context, c cluster.Cluster) cluster.Cluster
	// Inspect returns a cluster that is otherwise complete with what the launcher says of its next start.
	Inspect(ctx context.Context, c cluster.Cluster) cluster.Cluster
}

// Installed is what a launcher adds to a search.
type Installed struct {
	// Owners are users whose clusters count.
	Owners []string
	// Clusters may not exist yet. Only their DataDir and OwnerUID are set.
	Clusters []cluster.Known
	Ignored  []cluster.Ignored
}

// DetectOnly is embedded by a Detector that has nothing but Detect.
type DetectOnly struct{}

// Installed implements Detector.
func (DetectOnly) Installed(context.Context) Installed { return Installed{} }

// Inspect implements Detector.
func (DetectOnly) Inspect(_ context.Context, c cluster.Cluster) cluster.Cluster { return c }

type discovery struct {
	machine.Host
	ctx       context.Context
	query     cluster.Query
	detectors []Detector
	processes proc.Table
	units     systemd.Index
	// allowed holds the owners that count, and users every account looked up so far.
	allowed    map[int]bool
	users      map[string]safefile.User
	clusters   map[string]*cluster.Cluster
	ignored    []cluster.Ignored
	containers []cluster.Container
	// unmatched has the users of the postmasters whose data directories cannot be seen.
	unmatched map[int]bool
}

// Run finds the clusters of the host. Each detector sees what those before it have returned.
func Run(ctx context.Context, h machine.Host, q cluster.Query, processes proc.Table, detectors []Detector) (cluster.Found, error) {
	d := &discovery{
		Host: h, ctx: ctx, query: q, detectors: detectors, processes: processes, units: systemd.ReadIndex(h.Root),
		allowed: map[int]bool{}, users: map[string]safefile.User{}, clusters: map[string]*cluster.Cluster{},
		unmatched: map[int]bool{},
	}
	units := d.readUnits()
	d.allow(q.Owners...)
	d.addInstalled()
	for _, unit := range units {
		d.allow(unit.Value("User"))
	}
	found := d.addNamed()
	for _, known := range q.Known {
		_, _ = d.add(known.DataDir, known.OwnerUID) // Absent says what has become of one that is not there
	}
	if err := d.debian(); err != nil {
		return cluster.Found{}, err
	}
	for _, unit := range units {
		d.fromUnit(unit)
	}
	d.settleKnown(found)
	d.attachNamedUnits(found)
	d.running()
	if len(d.clusters) > maxClusters {
		return cluster.Found{}, errTooMany
	}
	for _, dataDir := range slices.Sorted(maps.Keys(d.clusters)) {
		c := d.clusters[dataDir]
		d.finish(c, found)
		found.Clusters = append(found.Clusters, c)
	}
	found.PgBouncers = processes[pgbouncer.ProcessName]
	found.Ignored = d.ignored
	found.Containers = d.containers
	return found, nil
}

func (d *discovery) addInstalled() {
	for _, detector := range d.detectors {
		installed := detector.Installed(d.ctx)
		d.allow(installed.Owners...)
		d.ignored = append(d.ignored, installed.Ignored...)
		for _, known := range installed.Clusters {
			_, _ = d.add(known.DataDir, known.OwnerUID) // it may not exist yet
		}
	}
}

func (d *discovery) addNamed() cluster.Found {
	found := cluster.Found{Named: map[string]*cluster.Cluster{}, Missing: map[string]error{}}
	for _, hint := range d.query.Named {
		if c, err := d.named(hint); err != nil {
			found.Missing[hint.DataDir] = err
		} else {
			found.Named[hint.DataDir] = c
		}
	}
	return found
}

// settleKnown deals with the clusters that only an earlier run tells of. It drops old copies, and gives others their units.
func (d *discovery) settleKnown(found cluster.Found) {
	named := slices.Collect(maps.Values(found.Named))
	for _, known := range d.query.Known {
		switch c := d.clusters[known.DataDir]; {
		case c == nil || c.UnitFile != nil || c.Debian != "":
		case d.leftBehind(known) && !slices.Contains(named, c):
			delete(d.clusters, known.DataDir)
		case known.Unit != "":
			d.attachNamedUnit(c, known.Unit)
		}
	}
}

func (d *discovery) attachNamedUnits(found cluster.Found) {
	for _, hint := range d.query.Named {
		c := found.Named[hint.DataDir]
		if c == nil || hint.Unit == "" {
			continue
		}
		if installed := d.attachNamedUnit(c, hint.Unit); !installed {
			found.Missing[hint.DataDir] = fmt.Errorf("its unit %s is not installed", hint.Unit)
		}
	}
}

// finish finds a cluster's launcher, and fills in the rest.
func (d *discovery) finish(c *cluster.Cluster, found cluster.Found) {
	for _, detector := range d.detectors {
		*c = detector.Detect(d.ctx, *c)
	}
	for _, hint := range d.query.Named {
		if found.Named[hint.DataDir] == c {
			c.Name = cmp.Or(hint.Name, c.Name)
			c.BinDir = cmp.Or(hint.BinDir, c.BinDir)
			c.ConfigFile = cmp.Or(hint.ConfigFile, c.ConfigFile)
		}
	}
	var known cluster.Known
	if i := slices.IndexFunc(d.query.Known, func(k cluster.Known) bool { return k.DataDir == c.DataDir }); i >= 0 {
		known = d.query.Known[i]
	}
	d.complete(c, known)
	for _, detector := range d.detectors {
		*c = detector.Inspect(d.ctx, *c)
	}
	c.Upgrading = upgrades(d.Host, d.processes[upgraderName], c)
}

// leftBehind reports whether a known directory is the old copy of a cluster that was moved:
// its configuration or its unit is another's by now.
func (d *discovery) leftBehind(known cluster.Known) bool {
	for _, c := range d.clusters {
		hasItsConfig := c.Debian != "" && c.ConfigFile == known.ConfigFile
		hasItsUnit := c.Unit != "" && c.Unit == known.Unit
		if c.DataDir != known.DataDir && (hasItsConfig || hasItsUnit) {
			return true
		}
	}
	return false
}
