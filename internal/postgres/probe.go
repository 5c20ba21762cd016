package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/command"
)

// oldestVersion is the first that has shared_memory_type, which a probe relies on.
const oldestVersion = 12

// probe is a run of the postmaster with the next start's settings, on a scratch directory that has no data in it.
type probe struct {
	// wrapper comes before the program, first before its options, and settings beat all others.
	wrapper, first, settings []string
	// furnished gives the directory what a preloaded library may look for there.
	furnished bool
	// answered tells from the output that the run has got as far as it was meant to.
	answered func(command.Result) bool
}

// run returns what the server printed. Without -C it always fails in the end.
func (h Host) run(ctx context.Context, c *Cluster, p probe) (result command.Result, err error) {
	switch {
	case !canActAs(c.Owner):
		return result, fmt.Errorf("only root or %s can run its postgres", c.Owner.Name)
	case c.ConfigErr != nil:
		return result, c.ConfigErr
	case c.Version < oldestVersion:
		return result, fmt.Errorf("PostgreSQL %d is too old: %d is the first that can be measured", c.Version, oldestVersion)
	case c.BinDir == "":
		return result, fmt.Errorf("cannot find the programs of PostgreSQL %d: name their directory with --bindir", c.Version)
	}
	return h.Answers.reuse(h, c, p, func() (result command.Result, err error) {
		// A checkpoint can tear our copy of pg_control, and Patroni empties postgresql.conf before it writes it again.
		for tries := 1; ; tries++ {
			before := h.configStamp(c)
			result, err = h.runOnce(ctx, c, p)
			torn := strings.Contains(result.Stderr, "incorrect checksum in control file") || h.configStamp(c) != before ||
				c.Patroni != nil && h.files(c.Instance).Text(c.ConfigFile) == ""
			if !torn || tries == 3 {
				return result, err
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
}

func (h Host) configStamp(c *Cluster) string {
	var stamps strings.Builder
	for _, path := range slices.Sorted(maps.Keys(c.Config.Files)) {
		stamp(&stamps, h.files(c.Instance), path)
	}
	return stamps.String()
}

// bulky are the server's own directories, in which a library finds only the names of further directories.
var bulky = []string{
	"base", "global", "log", "pg_log", "pg_wal", "pg_xact", "pg_multixact", "pg_subtrans", "pg_commit_ts", "pg_logical",
	"pg_replslot", "pg_stat", "pg_stat_tmp", "pg_twophase", "pg_dynshmem", "pg_notify", "pg_serial", "pg_snapshots",
	"pg_tblspc",
}

func (h Host) runOnce(ctx context.Context, c *Cluster, p probe) (command.Result, error) {
	files := h.files(c.Instance)
	control, err := files.ReadFile(filepath.Join(c.DataDir, "global/pg_control"))
	if err != nil {
		return command.Result{}, err
	}
	dir, remove, err := files.Scratch(map[string][]byte{
		"PG_VERSION":           fmt.Appendf(nil, "%d\n", c.Version),
		"global/pg_control":    control,
		"postgresql.auto.conf": c.Config.Files[filepath.Join(c.DataDir, "postgresql.auto.conf")],
		"pg_dynshmem/":         nil,
		"pg_notify/":           nil,
	})
	if err != nil {
		return command.Result{}, err
	}
	defer remove()
	if p.furnished {
		files.Furnish(dir, c.DataDir, func(path string) bool {
			return path != "postmaster.pid" && !slices.Contains(bulky, filepath.Dir(path))
		})
	}
	// Under SELinux, a postgres that a unit runs is confined like the server, and may use only what is labelled as data.
	files.LabelLike(dir, c.DataDir)

	// Each of these keeps the run away from something that the real server uses.
	settings := []string{
		"config_file=" + c.ConfigFile, "data_directory=" + dir, "listen_addresses=", "unix_socket_directories=" + dir,
		"unix_socket_group=", "external_pid_file=" + dir + "/probe.pid", "logging_collector=off",
		"log_destination=stderr", "log_line_prefix=", "log_error_verbosity=default", "lc_messages=C",
	}
	if c.Version < 15 {
		settings = append(settings, "stats_temp_directory="+dir)
	}
	spec := c.command("postgres", slices.Concat(p.first, c.Options, []string{"-D", dir})...)
	spec.Args, spec.Env = slices.Concat(p.wrapper, spec.Args), append(spec.Env, "PGDATA="+dir)
	for _, setting := range append(settings, p.settings...) {
		spec.Args = append(spec.Args, "-c", setting)
	}
	result, err := h.Run.Run(ctx, spec)
	if err == nil {
		err = errors.New("postgres ended without an answer")
	}
	result.Stderr = strings.ReplaceAll(result.Stderr, dir, c.DataDir)
	return result, err
}

// Show asks the binary for the value that a setting will have at the next start, given extra options.
func (h Host) Show(ctx context.Context, i Instance, name string, options ...string) (string, error) {
	// -C must come first, or 15 and later refuse it.
	args := slices.Concat([]string{"-C", name}, i.Options,
		[]string{"-D", i.Home, "-c", "config_file=" + i.ConfigFile, "-c", "lc_messages=C"}, options)
	result, err := h.Run.Run(ctx, i.command("postgres", args...))
	if err != nil {
		return "", withComplaint(err, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout), nil
}
