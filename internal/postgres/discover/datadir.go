package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/safefile"
)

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
func (d *discovery) add(dataDir string, uid int) (*cluster.Cluster, error) {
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
	closed := func(err error) bool { return errors.Is(err, fs.ErrPermission) && !machine.CanActAs(owner) }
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
	c := &cluster.Cluster{Instance: cluster.Instance{DataDir: dataDir, Owner: owner}, Closed: !machine.CanActAs(owner)}
	major, _, _ := strings.Cut(strings.TrimSpace(string(version)), ".")
	c.Version, _ = strconv.Atoi(major)
	d.clusters[dataDir] = c
	return c, nil
}

// named adds the cluster of a hint, whose directory may also be one that holds only its configuration.
func (d *discovery) named(hint cluster.Hint) (*cluster.Cluster, error) {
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

func (d *discovery) ignore(what string, why cluster.IgnoreReason, err error) {
	d.ignored = append(d.ignored, cluster.Ignored{What: what, Why: why, Err: err})
}

// admits reports whether a cluster that we came across is one to take.
func (d *discovery) admits(dataDir string, uid int) bool {
	if resolved, err := d.Root.Resolve(dataDir); err == nil && d.clusters[resolved] != nil {
		return d.clusters[resolved].Owner.UID == uid
	}
	return d.allowed[uid]
}
