// Package container describes a server in a container, from the host's /proc, /sys and the engines' own files.
// It asks no engine, and runs nothing in the container.
package container

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/proc"
)

// Describe looks at a postmaster that is in one.
func Describe(h machine.Host, p cluster.Postmaster) cluster.Container {
	process := proc.Of(h.Root, p.PID)
	mapping := process.LargestShared()
	groups := kernel.ReadCgroups(process)
	pools, _ := kernel.ReadPools(h.Root) // without pools there are no limits on them
	return cluster.Container{
		Name: name(h.Root, p, groups), DataDir: p.Cwd, PID: p.PID,
		Segment: cluster.Segment{Length: mapping.Length, PageSize: mapping.PageSize},
		Huge:    mapping.Huge || mapping.Length == 0 && p.TouchedHugePages,
		Mode:    mode(h, p),
		Limits:  slices.DeleteFunc(groups.Limits(h.Root, pools), func(l kernel.Limit) bool { return l.PageSize == 0 }),
	}
}

// mode reads its settings with its own user's rights, since a link in the container can lead to any file of the host.
func mode(h machine.Host, p cluster.Postmaster) pgconf.Mode {
	files := h.Root.As(&p.User)
	files.Dir += proc.Of(h.Root, p.PID).RootDir()
	line := pgconf.ParseCommandLine(p.Args[1:])
	home := cluster.InDir(p.Cwd, cmp.Or(line.DataDir, p.Env.Get("PGDATA"), p.Cwd))
	main := pgconf.Config{}.With(line.Settings).Value("config_file", filepath.Join(home, "postgresql.conf"))
	config, err := pgconf.Load(files, main, filepath.Join(p.Cwd, "postgresql.auto.conf"))
	var settings cluster.Cluster
	settings.Configure(config.With(line.Settings), err)
	if settings.ConfigErr != nil {
		return ""
	}
	return settings.Mode
}
