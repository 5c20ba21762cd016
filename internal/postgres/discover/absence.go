package discover

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/systemd"
)

// Volumes is the mounted file systems.
type Volumes []proc.Mount

// ReadVolumes lists none if they cannot be read.
func ReadVolumes(h machine.Host) Volumes { return proc.Mounts(h.Root) }

// Of names the file system that holds a path, or would, as "ext4 on /data". It is "" if that is not known.
func (v Volumes) Of(path string) (volume string) {
	longest := -1
	for _, m := range v {
		if len(m.Point) >= longest && isUnder(path, m.Point) {
			volume = m.Type + " on " + m.Point
			longest = len(m.Point)
		}
	}
	return volume
}

func isUnder(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// Absent looks for evidence about a cluster whose data directory was last seen on a volume, or "" if that is not known.
func Absent(h machine.Host, k cluster.Known, volume string, now Volumes) (a cluster.Absence) {
	missing := func(path string) bool {
		_, err := h.Root.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	}
	sameVolume := now.Of(k.DataDir) == volume
	a.Vacated = missing(k.DataDir) && sameVolume && volume != ""
	a.Expected = !missing(k.ConfigFile) || k.Unit != "" && systemd.ReadIndex(h.Root).Enabled(k.Unit)
	configGone := isUnder(k.ConfigFile, cluster.DebianDir) && missing(k.ConfigFile) && !missing(cluster.DebianDir)
	notUnmounted := sameVolume || volume == ""
	a.Dropped = missing(k.DataDir) && notUnmounted && configGone
	return a
}
