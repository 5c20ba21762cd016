package postgres

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/pghuge/pghuge/internal/systemd"
)

// Absence is what can be told of a cluster that an earlier run knew, and that was not found.
type Absence struct {
	// Vacated says that its volume is there, and its data directory is not.
	Vacated bool
	// Expected says that a configuration or an enabled unit still waits for that directory.
	Expected bool
	// Dropped says that its configuration in Debian's layout has gone with it, as after pg_dropcluster.
	Dropped bool
}

// Volumes is the mounted file systems.
type Volumes []*procfs.MountInfo

// ReadVolumes lists none if they cannot be read.
func ReadVolumes(h Host) Volumes {
	proc, err := procfs.NewFS(h.Root.Path("/proc"))
	if err != nil {
		return nil
	}
	mounts, _ := proc.GetMounts()
	return mounts
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// Of names the file system that holds a path, or would, as "ext4 on /data". It is "" if that is not known.
func (v Volumes) Of(path string) (volume string) {
	longest := -1
	for _, m := range v {
		if point := mountEscapes.Replace(m.MountPoint); len(point) >= longest && isUnder(path, point) {
			volume, longest = m.FSType+" on "+point, len(point)
		}
	}
	return volume
}

func isUnder(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// Absent looks for evidence about a cluster whose data directory was last seen on a volume, or "" if that is not known.
func Absent(h Host, k Known, volume string, now Volumes) (a Absence) {
	missing := func(path string) bool {
		_, err := h.Root.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	}
	sameVolume := now.Of(k.DataDir) == volume
	a.Vacated = missing(k.DataDir) && sameVolume && volume != ""
	a.Expected = !missing(k.ConfigFile) || k.Unit != "" && systemd.ReadIndex(h.Root).Enabled(k.Unit)
	a.Dropped = missing(k.DataDir) && (sameVolume || volume == "") &&
		isUnder(k.ConfigFile, debianDir) && missing(k.ConfigFile) && !missing(debianDir)
	return a
}
