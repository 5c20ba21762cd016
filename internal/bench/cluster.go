package bench

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/postgres/measure"
	"github.com/pghuge/pghuge/internal/postgres/probe"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

const (
	// role is the superuser. Only root and the owner can reach the socket, so it needs no password.
	role = "bench"
	// patience bounds each program, beyond the time that it is asked to run for.
	patience = 12 * time.Hour
	// maxDirLength leaves room for the scratch directory and the socket in a socket address.
	maxDirLength = 60
)

// scratch is the throwaway cluster. Its data directory is a scratch directory, which discovery ignores.
type scratch struct {
	Host
	cluster.Instance
	settings Settings
}

// checkDir refuses a place where the cluster would not work, or would fill the disk.
func checkDir(dir string, s Settings) error {
	if len(dir) > maxDirLength || strings.ContainsAny(dir, ",'\"\\\n") {
		return fmt.Errorf("%w: a socket cannot be in %q: "+
			"give --dir at most %d characters, without commas, quotes or backslashes", ErrUnsupported,
			dir, maxDirLength)
	}
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return fmt.Errorf("%w: %s: %w. Name a directory with --dir", ErrUnsupported, dir, err)
	}
	if fs.Type == unix.TMPFS_MAGIC {
		return fmt.Errorf("%w: %s is in memory, which the benchmark needs for itself. "+
			"Name a directory on disk with --dir", ErrUnsupported, dir)
	}
	// The file system may hold a real cluster's WAL, so half of what is free stays free.
	if free := size.Bytes(fs.Bavail) * size.Bytes(fs.Bsize); s.diskNeed() > free/2 {
		return fmt.Errorf("%w: it needs up to %s in %s, more than half of the %s free there. "+
			"Lower --shared-buffers, or name another directory with --dir",
			ErrNoRoom, s.diskNeed(), dir, free)
	}
	return nil
}

// create makes an empty cluster in a new directory below parent.
func (h Host) create(ctx context.Context, parent string, user safefile.User, p programs, s Settings) (*scratch, error) {
	files := h.Root.As(&user)
	dir, err := files.ScratchIn(parent, scratchLabel)
	if err != nil {
		return nil, fmt.Errorf("%w: %w. Give --dir a directory that user %s can write", ErrUnsupported, err, user.Name)
	}
	c := &scratch{h, cluster.Instance{
		Name: "the benchmark's server", DataDir: dir, Home: dir, ConfigFile: dir + "/postgresql.conf",
		BinDir: p.dir, Version: p.version.Major, Owner: user,
	}, s}
	// Killed, initdb would leave its shared memory behind, and it takes only a moment.
	initdb := []string{"--no-sync", "--auth=trust", "--locale=C", "--username=" + role}
	if _, err := c.run(context.WithoutCancel(ctx), "initdb", initdb...); err != nil {
		return nil, err
	}
	return c, files.Replace(c.ConfigFile, []byte(c.config()))
}

func (c *scratch) config() string {
	return strings.Join([]string{
		"listen_addresses = ''",
		"unix_socket_directories = '" + c.DataDir + "'",
		fmt.Sprintf("shared_buffers = %dkB", c.settings.SharedBuffers/size.KB),
		fmt.Sprintf("max_connections = %d", c.settings.Clients+10),
		fmt.Sprintf("maintenance_work_mem = %dkB", loadMemory/size.KB),
		// The subject is memory, so the disk and background work stay out of the figures.
		"fsync = off", "synchronous_commit = off", "full_page_writes = off", "wal_level = minimal", "max_wal_senders = 0",
		fmt.Sprintf("max_wal_size = %dMB", c.settings.walSize()/size.MB), "checkpoint_timeout = 1d",
		"autovacuum = off", "jit = off",
		// These segments are then files in the data directory, and go with it.
		"dynamic_shared_memory_type = mmap",
		"restart_after_crash = off", "log_checkpoints = off", "log_min_messages = fatal", "",
	}, "\n")
}

// measure asks the binary for the size of the segment, and finds the cgroup limits on it.
func (c *scratch) measure(ctx context.Context, pools []kernel.Pool) (*cluster.Cluster, error) {
	// The server will be our child, whatever manages the host's services.
	host := machine.Host{Root: c.Root, Run: c.Run}
	observed := &cluster.Cluster{Instance: c.Instance}
	configfiles.Load(host, observed)
	observed.Need = measure.Need(ctx, probe.Prober{Host: host}, observed)
	placement := launcher.InOwnScope(host, pools)
	observed.Limits = placement.Limits
	observed.Nodes = placement.Nodes
	if observed.Need.Err != nil {
		return nil, fmt.Errorf("cannot measure the shared memory of %s: %w", c.Name, observed.Need.Err)
	}
	return observed, nil
}

func (c *scratch) spec(program string, args ...string) command.Spec {
	return command.Spec{
		Args: append([]string{filepath.Join(c.BinDir, program)}, args...), User: &c.Owner,
		Env: []string{"PGDATA=" + c.DataDir, "PGHOST=" + c.DataDir, "PGUSER=" + role,
			"PGDATABASE=postgres", "LC_ALL=C"},
		Timeout: patience + time.Duration(c.settings.Seconds)*time.Second,
	}
}

func (c *scratch) run(ctx context.Context, program string, args ...string) (string, error) {
	result, err := c.Run.Run(ctx, c.spec(program, args...))
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	return result.Stdout, result.Explain(err)
}
