package postmaster

import (
	"path/filepath"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
)

// LastStart is when a postmaster last began on the cluster, or zero. Each one writes postmaster.opts.
func LastStart(h machine.Host, i cluster.Instance) time.Time {
	return modified(h, i, "postmaster.opts")
}

// CameUpSince reports whether a postmaster after the one of that LastStart has got through its start-up.
// If the server is down now, that is then none of the earlier stop's doing.
func CameUpSince(h machine.Host, i cluster.Instance, lastStart time.Time) bool {
	started := LastStart(h, i)
	if lastStart.IsZero() || started.Equal(lastStart) || modified(h, i, pgcontrol.Path).Before(started) {
		return false
	}
	state := pgcontrol.Read(h, i).State
	return state == pgcontrol.ShutDown || state == pgcontrol.ShutDownInRecovery || state == pgcontrol.InProduction
}

func modified(h machine.Host, i cluster.Instance, name string) time.Time {
	info, err := h.Files(i).Stat(filepath.Join(i.DataDir, name))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime().UTC()
}
