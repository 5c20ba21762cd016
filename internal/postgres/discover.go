package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
)

// maxClusters bounds the work that a run takes on.
const maxClusters = 500

// Hint names a cluster, and overrides what was found with the fields that it sets.
type Hint struct {
	DataDir, Name, ConfigFile, BinDir, Unit string
}

// Query says where to look beyond the usual places.
type Query struct {
	// Owners are the users whose clusters count, beside those that installed units name.
	Owners []string
	// Named clusters are taken whoever owns them.
	Named []Hint
	// Known clusters were found by an earlier run, and may be stopped or gone by now.
	Known []Known
}

// Known is enough to find a stopped cluster again.
type Known struct {
	DataDir    string `json:"data_dir"`
	ConfigFile string `json:"config_file"`
	BinDir     string `json:"bindir"`
	Unit       string `json:"unit,omitempty"`
	OwnerUID   int    `json:"owner_uid"`
}

// Known is what a later run needs to find the cluster.
func (i Instance) Known() Known { return Known{i.DataDir, i.ConfigFile, i.BinDir, i.Unit, i.Owner.UID} }

// Stranger is something that looks like PostgreSQL and is left alone.
type Stranger struct {
	What string
	Why  IgnoreReason
	Err  error
}

// IgnoreReason is the reason for leaving something alone.
type IgnoreReason int

// The reasons.
const (
	OtherOwner IgnoreReason = iota
	Contained
	Unusable
)

// Found is the result of Discover.
type Found struct {
	// Clusters is sorted by data directory.
	Clusters  []*Cluster
	Strangers []Stranger
	// Named maps each hint's DataDir to its cluster, or Missing to the reason why there is none.
	Named   map[string]*Cluster
	Missing map[string]error
	// PgBouncers are the processes that are called so.
	PgBouncers []int
}

// Names reports whether the directory of a hint led to this cluster.
func (f Found) Names(dir string, c *Cluster) bool {
	return f.Named[dir] != nil && f.Named[dir].DataDir == c.DataDir
}

type discovery struct {
	Host
	ctx   context.Context
	units systemd.Index
	// allowed holds the owners that count, and users every account looked up so far.
	allowed   map[int]bool
	users     map[string]safefile.User
	clusters  map[string]*Cluster
	strangers []Stranger
	// unmatched has the users of the postmasters whose data directories cannot be seen.
	unmatched          map[int]bool
	patroniDaemons     func() []daemon
	pacemakerResources func() []resource
}

// Discover finds the clusters of the host, running or stopped. It runs nothing of theirs.
func (h Host) Discover(ctx context.Context, q Query) (Found, error) {
	d := &discovery{
		Host: h, ctx: ctx, allowed: map[int]bool{}, unmatched: map[int]bool{}, users: map[string]safefile.User{},
		clusters: map[string]*Cluster{}, units: systemd.ReadIndex(h.Root),
	}
	d.patroniDaemons = sync.OnceValue(func() []daemon { return h.daemons(d.units, true) })
	d.pacemakerResources = sync.OnceValue(d.askPacemaker)
	units := d.readUnits()
	d.allow(q.Owners...)
	d.addMembers()
	for _, unit := range units {
		d.allow(unit.Value("User"))
	}

	found := Found{Named: map[string]*Cluster{}, Missing: map[string]error{}}
	for _, hint := range q.Named {
		if c, err := d.named(hint); err != nil {
			found.Missing[hint.DataDir] = err
		} else {
			found.Named[hint.DataDir] = c
		}
	}
	for _, known := range q.Known {
		_, _ = d.add(known.DataDir, known.OwnerUID) // one that is gone is released
	}
	if err := d.debian(); err != nil {
		return Found{}, err
	}
	for _, unit := range units {
		d.fromUnit(unit)
	}
	for _, known := range q.Known {
		switch c := d.clusters[known.DataDir]; {
		case c == nil || c.unit != nil || c.Debian != "":
		case d.leftBehind(known) && !slices.Contains(slices.Collect(maps.Values(found.Named)), c):
			delete(d.clusters, known.DataDir)
		case known.Unit != "":
			d.attachNamedUnit(c, known.Unit)
		}
	}
	for _, hint := range q.Named {
		if c := found.Named[hint.DataDir]; c != nil && hint.Unit != "" && !d.attachNamedUnit(c, hint.Unit) {
			found.Missing[hint.DataDir] = fmt.Errorf("its unit %s is not installed", hint.Unit)
		}
	}
	others, err := d.running()
	if err != nil {
		return Found{}, err
	}
	found.PgBouncers = others[pgBouncerName]
	if len(d.clusters) > maxClusters {
		return Found{}, errTooMany
	}

	for _, dataDir := range slices.Sorted(maps.Keys(d.clusters)) {
		c := d.clusters[dataDir]
		for _, l := range launchers {
			l.claim(d, c)
		}
		for _, hint := range q.Named {
			if found.Named[hint.DataDir] == c {
				c.Name, c.BinDir = cmp.Or(hint.Name, c.Name), cmp.Or(hint.BinDir, c.BinDir)
				c.ConfigFile = cmp.Or(hint.ConfigFile, c.ConfigFile)
			}
		}
		var known Known
		if i := slices.IndexFunc(q.Known, func(k Known) bool { return k.DataDir == dataDir }); i >= 0 {
			known = q.Known[i]
		}
		d.complete(c, known)
		c.Upgrading = d.upgrades(others[upgraderName], c)
		found.Clusters = append(found.Clusters, c)
	}
	found.Strangers = d.strangers
	return found, nil
}

// leftBehind reports whether a known directory is the old copy of a cluster that was moved:
// its configuration or its unit is another's by now.
func (d *discovery) leftBehind(known Known) bool {
	for _, c := range d.clusters {
		if c.DataDir != known.DataDir && (c.Debian != "" && c.ConfigFile == known.ConfigFile || c.Unit != "" && c.Unit == known.Unit) {
			return true
		}
	}
	return false
}

var errTooMany = fmt.Errorf("cannot handle more than %d clusters on one host: narrow discovery.owners in the policy",
	maxClusters)

func (d *discovery) user(who string) (safefile.User, error) {
	if u, ok := d.users[who]; ok {
		return u, nil
	}
	u, err := d.LookupUser(d.ctx, who)
	if err == nil {
		d.users[who] = u
	}
	return u, err
}

func (d *discovery) allow(names ...string) {
	for _, name := range names {
		if name == "" {
			continue
		}
		if u, err := d.user(name); err == nil {
			d.allowed[u.UID] = true
		}
	}
}

// add returns the cluster in a data directory, which must belong to uid.
func (d *discovery) add(dataDir string, uid int) (*Cluster, error) {
	if uid == 0 {
		return nil, fmt.Errorf("%s belongs to root, and PostgreSQL never runs as root", dataDir)
	}
	owner, err := d.user(strconv.Itoa(uid))
	if err != nil {
		return nil, fmt.Errorf("%s has no usable owner: %w", dataDir, err)
	}
	files := d.Root.As(&owner)
	if resolved, err := files.Resolve(dataDir); err == nil {
		dataDir = resolved
	}
	// Without root a data directory is closed to us, and is taken on trust.
	closed := func(err error) bool { return errors.Is(err, fs.ErrPermission) && !canActAs(owner) }
	if info, err := files.Stat(dataDir); err == nil && safefile.Owner(info) != uid {
		return nil, fmt.Errorf("%s does not belong to %s", dataDir, owner.Name)
	} else if err != nil && !closed(err) {
		return nil, err
	}
	if c := d.clusters[dataDir]; c != nil {
		return c, nil
	}
	version, err := files.ReadFile(filepath.Join(dataDir, "PG_VERSION"))
	if err != nil && !closed(err) {
		return nil, fmt.Errorf("%s is not a data directory: %w", dataDir, err)
	}
	c := &Cluster{Instance: Instance{DataDir: dataDir, Owner: owner}, Closed: !canActAs(owner)}
	major, _, _ := strings.Cut(strings.TrimSpace(string(version)), ".")
	c.Version, _ = strconv.Atoi(major)
	d.clusters[dataDir] = c
	return c, nil
}

// named adds the cluster of a hint, whose directory may also be one that holds only its configuration.
func (d *discovery) named(hint Hint) (*Cluster, error) {
	info, err := d.Root.Stat(hint.DataDir)
	if err != nil {
		return nil, err
	}
	c, err := d.add(hint.DataDir, safefile.Owner(info))
	if errors.Is(err, fs.ErrNotExist) {
		owner, _ := d.user(strconv.Itoa(safefile.Owner(info)))
		if dataDir := d.dataDirOf(owner, hint.DataDir, ""); dataDir != hint.DataDir {
			if c, err = d.add(dataDir, owner.UID); err == nil {
				c.ConfigFile = filepath.Join(hint.DataDir, "postgresql.conf")
			}
		}
	}
	return c, err
}

func (d *discovery) ignore(what string, why IgnoreReason, err error) {
	d.strangers = append(d.strangers, Stranger{what, why, err})
}

// admits reports whether a cluster that we came across is one to take.
func (d *discovery) admits(dataDir string, uid int) bool {
	if resolved, err := d.Root.Resolve(dataDir); err == nil && d.clusters[resolved] != nil {
		return d.clusters[resolved].Owner.UID == uid
	}
	return d.allowed[uid]
}
