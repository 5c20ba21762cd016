package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/postgres/measure"
	"github.com/pghuge/pghuge/internal/safefile"
)

// ErrUnsupported marks a host that lacks something that the benchmark needs.
var ErrUnsupported = errors.New("cannot benchmark here")

// Version is PostgreSQL's.
type Version struct {
	Major int    `json:"major"`
	Full  string `json:"version"`
}

// programs is one installation of PostgreSQL.
type programs struct {
	dir     string
	version Version
}

var versionLine = regexp.MustCompile(`\(PostgreSQL\) ((\d{1,3})[\w.]*)`)

func parseVersion(output string) (Version, bool) {
	m := versionLine.FindStringSubmatch(output)
	if m == nil {
		return Version{}, false
	}
	major, _ := strconv.Atoi(m[2])
	return Version{major, m[1]}, true
}

// findPrograms takes those in binDir, or else the installed ones of the wanted major version, or else the newest.
func (h Host) findPrograms(ctx context.Context, user safefile.User, binDir string, wanted int) (programs, error) {
	dirs := []string{binDir}
	if binDir == "" {
		dirs = measure.InstalledBinDirs(h.Host)
	}
	var best programs
	var lack error
	for _, dir := range dirs {
		version, err := h.versionIn(ctx, user, dir)
		switch {
		case err != nil:
			lack = err
		case version.Major == wanted:
			return programs{dir, version}, nil
		case version.Major > best.version.Major:
			best = programs{dir, version}
		}
	}
	if best.dir == "" {
		return best, fmt.Errorf("%w: %w. Install the server and pgbench, or name their directory with --bindir",
			ErrUnsupported, cmp.Or(lack, errors.New("PostgreSQL is not installed")))
	}
	return best, nil
}

func (h Host) versionIn(ctx context.Context, user safefile.User, dir string) (Version, error) {
	for _, name := range []string{"postgres", "initdb", "pgbench"} {
		if !h.Root.As(&user).Exists(filepath.Join(dir, name)) {
			return Version{}, fmt.Errorf("user %s finds no %s in %s", user.Name, name, dir)
		}
	}
	result, err := h.Run.Run(ctx, command.Spec{Args: []string{filepath.Join(dir, "postgres"), "--version"}, User: &user})
	version, ok := parseVersion(result.Stdout)
	if err == nil && !ok {
		err = fmt.Errorf("%s/postgres does not tell its version", dir)
	}
	return version, result.Explain(err)
}
