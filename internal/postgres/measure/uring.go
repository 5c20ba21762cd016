package measure

import (
	"context"
	"maps"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/probe"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/size"
)

// With io_method = io_uring the segment holds a queue for each process that the server may have. After a backend's
// crash the postmaster makes a new segment with new queues and never closes the old ones, whose pages the kernel keeps.

// rings is the size of the queues, or 0 for a build or a kernel that keeps them outside the segment.
func rings(ctx context.Context, h probe.Prober, c *cluster.Cluster) size.Bytes {
	if h.Settings(ctx, c).Enum("io_method", "") != "io_uring" {
		return 0
	}
	with, errWith := segment(ctx, h, c, "shared_preload_libraries=")
	without, err := segment(ctx, h, c, "shared_preload_libraries=", "io_method=sync")
	if errWith != nil || err != nil || with-without < size.Bytes(c.Config.Int("max_connections", 100))*4*size.KB {
		return 0
	}
	return with - without
}

// RingSets counts the running server's sets of queues: 1 after its start, and one more for each crash recovery.
func RingSets(h machine.Host, c *cluster.Cluster) int {
	if c.Need.Rings == 0 || c.Server == nil {
		return 0
	}
	files, _ := proc.Of(h.Root, c.Server.PID).OpenFiles()
	maps.DeleteFunc(files, func(_ int, name string) bool { return name != "anon_inode:[io_uring]" })
	queues := len(files)
	const auxiliary = 8
	each := int(c.Config.Int("max_connections", 100) + c.Config.Int("autovacuum_worker_slots", 16) +
		c.Config.Int("max_worker_processes", 8) + c.Config.Int("max_wal_senders", 10) + auxiliary)
	return max((queues+each/2)/max(each, 1), min(queues, 1))
}
