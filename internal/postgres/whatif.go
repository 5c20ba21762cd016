package postgres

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

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Supposed is the segment of a cluster that does not exist.
type Supposed struct {
	Need
	// BinDir and Version are those of the binary that was asked, if any.
	BinDir  string
	Version int
}

// Suppose sizes a new cluster with these settings. It asks the binary in binDir, or
// else the newest one installed, and estimates if there is none or it has no answer.
func (h Host) Suppose(ctx context.Context, binDir string, settings []pgconf.Setting) Supposed {
	c := &Cluster{Config: pgconf.Config{}.With(settings)}
	for _, s := range settings {
		c.Options = append(c.Options, "-c", s.Name+"="+s.Value)
	}
	c.BinDir = cmp.Or(binDir, h.newestBinDir())
	remove, err := h.sketch(ctx, c)
	if err != nil {
		need := Estimate(c.Config)
		need.Err = err
		return Supposed{Need: need}
	}
	defer remove()
	return Supposed{h.measure(ctx, c), c.BinDir, c.Version}
}

var firstNumber = regexp.MustCompile(`\d{1,4}`)

func majorIn(text string) int {
	major, _ := strconv.Atoi(firstNumber.FindString(text))
	return major
}

// InstalledBinDirs lists the directories in which packages have put a postgres, and the one on the system's path.
func InstalledBinDirs(h Host) (dirs []string) {
	programs := slices.Concat(h.Root.Glob("/usr/lib/postgresql/*/bin/postgres"), h.Root.Glob("/usr/pgsql-*/bin/postgres"))
	if program := command.Find(h.Root, "postgres"); program != "" {
		programs = append(programs, program)
	}
	for _, program := range programs {
		dirs = append(dirs, filepath.Dir(program))
	}
	return dirs
}

func (h Host) newestBinDir() string {
	return slices.MaxFunc(append(InstalledBinDirs(h), ""), func(a, b string) int { return majorIn(a) - majorIn(b) })
}

// sketch gives c as much of a data directory as a measurement reads.
func (h Host) sketch(ctx context.Context, c *Cluster) (remove func(), err error) {
	if c.BinDir == "" {
		return nil, errors.New("no postgres binary was found: name its directory with --bindir")
	}
	if c.Owner = (safefile.User{UID: os.Geteuid(), GID: os.Getegid()}); c.Owner.UID == 0 {
		// PostgreSQL refuses to run as root.
		if c.Owner, err = h.LookupUser(ctx, "nobody"); err != nil {
			return nil, err
		}
	}
	run := func(program string, args ...string) (string, error) {
		result, err := h.Run.Run(ctx, c.command(program, args...))
		return result.Stdout, result.Explain(err)
	}
	banner, err := run("postgres", "--version")
	if err != nil {
		return nil, err
	}
	c.Version = majorIn(banner)
	c.DataDir, remove, err = h.files(c.Instance).Scratch(map[string][]byte{
		"PG_VERSION": fmt.Appendf(nil, "%d\n", c.Version), "postgresql.conf": nil, "global/pg_control": nil,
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
