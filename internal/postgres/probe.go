package postgres

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/size"
)

// oldestVersion is the first that has shared_memory_type, which the probe relies on.
const oldestVersion = 12

// Need is the size of the shared memory segment at the next start.
type Need struct {
	Bytes size.Bytes
	// Buffers is the part of it that is shared_buffers.
	Buffers size.Bytes
	// Err says why Bytes is only an estimate. It is nil if the cluster's own binary gave the size.
	Err error
	// Rejected says that Err is the server's own refusal of its settings, so that a start would fail too.
	Rejected bool
}

var segmentSize = regexp.MustCompile(`invoking IpcMemoryCreate\(size=(\d{1,18})\)`)

// measure starts the binary on a scratch directory with the cluster's settings, and
// with two that make it log the segment's size and then give up before allocating.
// Unlike `postgres -C`, that works beside the running server and before version 15.
func (h Host) measure(ctx context.Context, c *Cluster) Need {
	need := Estimate(c.Config)
	settings := []string{"ssl=off", "log_min_messages=debug3", "shared_memory_type=sysv", "huge_pages=on"}
	var wrapper []string
	if c.Version == 12 {
		// Early minors of 12 accept that pair and allocate, so deny them the address space instead.
		settings = append(settings, "shared_memory_type=mmap", "huge_pages=off")
		wrapper = []string{"/bin/sh", "-c", `ulimit -v 131072 && exec "$@"`, "sh"}
	}
	log, err := h.inScratch(ctx, c, wrapper, settings)
	if m := segmentSize.FindStringSubmatch(log); m != nil {
		bytes, _ := strconv.ParseInt(m[1], 10, 64)
		need.Bytes = size.Bytes(bytes)
	} else {
		need.Err = withComplaint(err, log)
		_, need.Rejected = errors.AsType[fatalError](need.Err)
	}
	return need
}

// inScratch runs the postmaster with the next start's settings and the given overrides,
// on a directory that has no data in it, and returns its log. It always fails in the end.
func (h Host) inScratch(ctx context.Context, c *Cluster, wrapper, overrides []string) (log string, err error) {
	switch {
	case !canActAs(c.Owner):
		return "", fmt.Errorf("only root or %s can run its postgres", c.Owner.Name)
	case c.ConfigErr != nil:
		return "", c.ConfigErr
	case c.Version < oldestVersion:
		return "", fmt.Errorf("PostgreSQL %d is too old: %d is the first that can be measured", c.Version, oldestVersion)
	case c.BinDir == "":
		return "", fmt.Errorf("cannot find the programs of PostgreSQL %d: name their directory with --bindir", c.Version)
	}
	// A copy of pg_control taken during a checkpoint can be torn.
	for range 3 {
		if log, err = h.inScratchOnce(ctx, c, wrapper, overrides); !strings.Contains(log,
			"incorrect checksum in control file") {
			break
		}
	}
	return log, err
}

func (h Host) inScratchOnce(ctx context.Context, c *Cluster, wrapper, overrides []string) (string, error) {
	files := h.files(c.Instance)
	control, err := files.ReadFile(filepath.Join(c.DataDir, "global/pg_control"))
	if err != nil {
		return "", err
	}
	dir, remove, err := files.Scratch(map[string][]byte{
		"PG_VERSION":           fmt.Appendf(nil, "%d\n", c.Version),
		"global/pg_control":    control,
		"postgresql.auto.conf": c.Config.Files[filepath.Join(c.DataDir, "postgresql.auto.conf")],
		"pg_dynshmem/":         nil,
		"pg_notify/":           nil,
	})
	if err != nil {
		return "", err
	}
	defer remove()

	// Each of these keeps the run away from something that the real server uses.
	settings := []string{
		"config_file=" + c.ConfigFile, "data_directory=" + dir, "listen_addresses=", "unix_socket_directories=" + dir,
		"unix_socket_group=", "external_pid_file=" + dir + "/probe.pid", "logging_collector=off",
		"log_destination=stderr", "log_line_prefix=", "log_error_verbosity=default", "lc_messages=C",
	}
	if c.Version < 15 {
		settings = append(settings, "stats_temp_directory="+dir)
	}
	spec := c.command("postgres", c.Options...)
	spec.Args = slices.Concat(wrapper, spec.Args, []string{"-D", dir})
	for _, setting := range append(settings, overrides...) {
		spec.Args = append(spec.Args, "-c", setting)
	}
	result, err := h.Run.Run(ctx, spec)
	if err == nil {
		err = errors.New("postgres ended without an answer")
	}
	return strings.ReplaceAll(result.Stderr, dir, c.DataDir), err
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
