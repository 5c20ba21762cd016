package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/estimate"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/postgres/probe"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Supposed is the segment of a cluster that does not exist.
type Supposed struct {
	cluster.Need
	// BinDir and Version are those of the binary that was asked, if any.
	BinDir  string
	Version int
}

// Suppose sizes a new cluster with these settings. It asks the binary in binDir, or
// else the newest one installed, and estimates if there is none or it has no answer.
func Suppose(ctx context.Context, h machine.Host, binDir string, settings []pgconf.Setting) Supposed {
	c := &cluster.Cluster{Config: pgconf.Config{}.With(settings)}
	for _, s := range settings {
		c.Options = append(c.Options, "-c", s.Name+"="+s.Value)
	}
	c.BinDir = cmp.Or(binDir, newestBinDir(h))
	remove, err := sketch(ctx, h, c)
	if err != nil {
		need := estimate.Need(c.Config)
		need.Err = err
		return Supposed{Need: need}
	}
	defer remove()
	return Supposed{Need(ctx, probe.Prober{Host: h}, c), c.BinDir, c.Version}
}

var firstNumber = regexp.MustCompile(`\d{1,4}`)

func majorIn(text string) int {
	major, _ := strconv.Atoi(firstNumber.FindString(text))
	return major
}

// InstalledBinDirs lists the directories in which packages have put a postgres, and the one on the system's path.
func InstalledBinDirs(h machine.Host) (dirs []string) {
	programs := slices.Concat(h.Root.Glob("/usr/lib/postgresql/*/bin/postgres"), h.Root.Glob("/usr/pgsql-*/bin/postgres"))
	if program := command.Find(h.Root, "postgres"); program != "" {
		programs = append(programs, program)
	}
	for _, program := range programs {
		dirs = append(dirs, filepath.Dir(program))
	}
	return dirs
}

func newestBinDir(h machine.Host) string {
	return slices.MaxFunc(append(InstalledBinDirs(h), ""), func(a, b string) int { return majorIn(a) - majorIn(b) })
}

// sketch gives c as much of a data directory as a measurement reads.
func sketch(ctx context.Context, h machine.Host, c *cluster.Cluster) (remove func(), err error) {
	if c.BinDir == "" {
		return nil, errors.New("no postgres binary was found: name its directory with --bindir")
	}
	c.Owner = safefile.User{UID: os.Geteuid(), GID: os.Getegid()}
	if c.Owner.UID == 0 {
		// PostgreSQL refuses to run as root.
		if c.Owner, err = h.LookupUser(ctx, "nobody"); err != nil {
			return nil, err
		}
	}
	run := func(program string, args ...string) (string, error) {
		result, err := h.Run.Run(ctx, c.Command(program, args...))
		return result.Stdout, result.Explain(err)
	}
	banner, err := run("postgres", "--version")
	if err != nil {
		return nil, err
	}
	c.Version = majorIn(banner)
	c.DataDir, remove, err = h.Files(c.Instance).Scratch(map[string][]byte{
		"PG_VERSION": fmt.Appendf(nil, "%d\n", c.Version), "postgresql.conf": nil, pgcontrol.Path: nil,
		"pg_wal/archive_status/": nil, "pg_wal/summaries/": nil,
	})
	if err != nil {
		return nil, err
	}
	c.ConfigFile = c.DataDir + "/postgresql.conf"
	// From an empty control file pg_resetwal makes one with the defaults, in a small part of initdb's time.
	if _, err := run("pg_resetwal", "--force", c.DataDir); err != nil {
		remove()
		return nil, err
	}
	return remove, nil
}
