package settings

import (
	"path/filepath"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
)

// MayHaveUnreadEdit reports whether a reload could change a running server. loaded is when it last read its files,
// and zero if that is not known.
func MayHaveUnreadEdit(h machine.Host, c *cluster.Cluster, loaded time.Time) bool {
	if c.ConfigErr != nil || !h.Files(c.Instance).Exists(filepath.Join(c.DataDir, "postgresql.auto.conf")) {
		return true
	}
	s := &comparison{Cluster: c, host: h, next: nextConfig(c)}
	if loaded.IsZero() {
		loaded = s.started()
	}
	return len(s.editedSince(loaded)) > 0
}

// EditedSinceStart names the files, and the options, that may differ from those that a running server has started with.
func EditedSinceStart(h machine.Host, c *cluster.Cluster, digests []string) []string {
	s := &comparison{Cluster: c, host: h, given: givenOptions(c), next: nextConfig(c)}
	found := s.findEdits(time.Time{}, digests)
	if found.options != nil {
		return append(found.files, c.OptionsFrom)
	}
	return found.files
}
