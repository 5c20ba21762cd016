package postgres

import (
	"context"
	"slices"

	"github.com/prometheus/procfs"

	"github.com/pghuge/pghuge/internal/size"
)

// With io_method = io_uring the segment holds a queue for each process that the server may have. After a backend's
// crash the postmaster makes a new segment with new queues and never closes the old ones, whose pages the kernel keeps.

// rings is the size of the queues, or 0 for a build or a kernel that keeps them outside the segment.
func (h Host) rings(ctx context.Context, c *Cluster) size.Bytes {
	if c.Config.Enum("io_method", "") != "io_uring" {
		return 0
	}
	with, errWith := h.segment(ctx, c, "shared_preload_libraries=")
	without, err := h.segment(ctx, c, "shared_preload_libraries=", "io_method=sync")
	if errWith != nil || err != nil || with-without < size.Bytes(c.Config.Int("max_connections", 100))*4*size.KB {
		return 0
	}
	return with - without
}

// Pinned is the most pages that one crash recovery keeps from the pool. The queues need not begin where a page does.
func (n Need) Pinned(pageSize size.PageSize) size.Pages {
	if n.Rings == 0 {
		return 0
	}
	return pageSize.Cover(n.Rings) + 1
}

// ringSets counts the running server's sets of queues: 1 after its start, and one more for each crash recovery.
func (h Host) ringSets(c *Cluster) int {
	proc, err := procfs.NewFS(h.Root.Path("/proc"))
	if c.Need.Rings == 0 || c.Server == nil || err != nil {
		return 0
	}
	postmaster, err := proc.Proc(c.Server.PID)
	if err != nil {
		return 0
	}
	files, _ := postmaster.FileDescriptorTargets()
	queues := len(slices.DeleteFunc(files, func(name string) bool { return name != "anon_inode:[io_uring]" }))
	const auxiliary = 8
	each := int(c.Config.Int("max_connections", 100) + c.Config.Int("autovacuum_worker_slots", 16) +
		c.Config.Int("max_worker_processes", 8) + c.Config.Int("max_wal_senders", 10) + auxiliary)
	return max((queues+each/2)/max(each, 1), min(queues, 1))
}
