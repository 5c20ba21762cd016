package configfiles

import (
	"path/filepath"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
)

// DebianFile is where pg_ctlcluster reads a cluster's environment or pg_ctl.conf: its own, or else the host's.
func DebianFile(h machine.Host, c *cluster.Cluster, name string) string {
	own := filepath.Join(cluster.DebianDir, c.Debian, name)
	common := filepath.Join("/etc/postgresql-common", name)
	if files := h.Files(c.Instance); !files.Exists(own) && files.Exists(common) {
		return common
	}
	return own
}
