// Package probe runs a cluster's own postgres beside its server, without touching its data.
package probe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/censor"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
)

// oldestVersion is the first that has shared_memory_type, which a probe relies on.
const oldestVersion = 12

// Prober runs probes on a host.
type Prober struct {
	machine.Host
	Cache Cache
}

// Spec is a run of the postmaster with the next start's settings, on a scratch directory that has no data in it.
type Spec struct {
	// Wrapper comes before the program, First before its options, and Settings beat all others.
	Wrapper, First, Settings []string
	// Furnished gives the directory what a preloaded library may look for there.
	Furnished bool
	// Reads has files that the run reads and that no setting names.
	Reads []string
	// Answered tells from the output that the run has got as far as it was meant to.
	Answered func(command.Result) bool
}

// Probe returns what the server printed. Without -C it always fails in the end.
func (h Prober) Probe(ctx context.Context, c *cluster.Cluster, p Spec) (result command.Result, err error) {
	switch {
	case !machine.CanActAs(c.Owner):
		return result, fmt.Errorf("only root or %s can run its postgres", c.Owner.Name)
	case c.ConfigErr != nil:
		return result, c.ConfigErr
	case c.Version < oldestVersion:
		return result, fmt.Errorf("PostgreSQL %d is too old: %d is the first that can be measured", c.Version, oldestVersion)
	case c.BinDir == "":
		return result, fmt.Errorf("cannot find the programs of PostgreSQL %d: name their directory with --bindir", c.Version)
	}
	return h.Cache.reuse(h.Host, c, p, func() (result command.Result, err error) {
		// A checkpoint can tear our copy of pg_control, and Patroni empties postgresql.conf before it writes it again.
		for tries := 1; ; tries++ {
			before := configStamp(h.Host, c)
			result, err = runOnce(ctx, h.Host, c, p)
			emptied := c.Patroni != nil && h.Files(c.Instance).Text(c.ConfigFile) == ""
			torn := strings.Contains(result.Stderr, "incorrect checksum in control file") || configStamp(h.Host, c) != before || emptied
			if !torn || tries == 3 {
				return result, err
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
}

func configStamp(h machine.Host, c *cluster.Cluster) string {
	var stamps strings.Builder
	for _, path := range slices.Sorted(maps.Keys(c.Config.Files)) {
		stamp(&stamps, h.Files(c.Instance), path)
	}
	return stamps.String()
}

// bulky are the server's own directories, in which a library finds only the names of further directories.
var bulky = []string{
	"base", "global", "log", "pg_log", "pg_wal", "pg_xact", "pg_multixact", "pg_subtrans", "pg_commit_ts", "pg_logical",
	"pg_replslot", "pg_stat", "pg_stat_tmp", "pg_twophase", "pg_dynshmem", "pg_notify", "pg_serial", "pg_snapshots",
	"pg_tblspc",
}

func runOnce(ctx context.Context, h machine.Host, c *cluster.Cluster, p Spec) (command.Result, error) {
	files := h.Files(c.Instance)
	control, err := pgcontrol.Content(h, c.Instance)
	if err != nil {
		return command.Result{}, err
	}
	options, private := splitOptions(ctx, h, c.Instance)
	autoConf := c.Config.Files[filepath.Join(c.DataDir, "postgresql.auto.conf")]
	if private != nil {
		autoConf = slices.Concat(autoConf, []byte("\n"+configfiles.Lines(private...)))
	}
	dir, remove, err := files.Scratch(map[string][]byte{
		"PG_VERSION":           fmt.Appendf(nil, "%d\n", c.Version),
		pgcontrol.Path:         control,
		"postgresql.auto.conf": autoConf,
		"pg_dynshmem/":         nil,
		"pg_notify/":           nil,
	})
	if err != nil {
		return command.Result{}, err
	}
	defer remove()
	if p.Furnished {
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
	spec := c.Command("postgres", slices.Concat(p.First, options, []string{"-D", dir})...)
	spec.Args = slices.Concat(p.Wrapper, spec.Args)
	spec.Env = append(spec.Env, "PGDATA="+dir)
	for _, setting := range append(settings, p.Settings...) {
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
func Show(ctx context.Context, h machine.Host, i cluster.Instance, name string, options ...string) (string, error) {
	own, private := splitOptions(ctx, h, i)
	if s, set := (pgconf.Config{Settings: private}).Lookup(name); set && options == nil {
		return s.Value, nil
	}
	// -C must come first, or 15 and later refuse it.
	args := slices.Concat([]string{"-C", name}, own,
		[]string{"-D", i.Home, "-c", "config_file=" + i.ConfigFile, "-c", "lc_messages=C"}, options)
	result, err := h.Run.Run(ctx, i.Command("postgres", args...))
	if err != nil {
		return "", censor.For(ctx, h, i).WithComplaint(err, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout), nil
}
