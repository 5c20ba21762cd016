package kernel

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// compactions bounds how often memory is compacted for one resize that makes no headway.
const compactions = 3

// ShortError says that the kernel granted fewer pages than were asked for.
type ShortError struct {
	Size           size.PageSize
	Asked, Granted size.Pages
}

func (e *ShortError) Error() string {
	return fmt.Sprintf(
		"cannot reserve %d pages of %s: the kernel granted %d after compacting (memory is fragmented or full)",
		e.Asked, e.Size, e.Granted)
}

// Resize sets a pool's count, which the kernel spreads evenly over the NUMA nodes, and reads it back.
func Resize(ctx context.Context, root safefile.Root, pageSize size.PageSize, want size.Pages) error {
	return resize(ctx, root, filepath.Join(poolsDir, dirName(pageSize)), pageSize, want)
}

// Place sets the count on each node. Nodes that grow go first, so that the pool is never smaller than at either end.
func Place(ctx context.Context, root safefile.Root, pool Pool, want map[Node]size.Pages) error {
	for _, growing := range []bool{true, false} {
		for _, node := range slices.Sorted(maps.Keys(want)) {
			now := pool.Nodes[node].Pages()
			grows := want[node] > now
			if want[node] == now || grows != growing {
				continue
			}
			if err := resize(ctx, root, nodeDir(node, pool.Size), pool.Size, want[node]); err != nil {
				return fmt.Errorf("on NUMA node %d: %w", node, err)
			}
		}
	}
	return nil
}

// resize repeats the write: a short allocation reports success, and any pending signal also cuts one short.
func resize(ctx context.Context, root safefile.Root, dir string, pageSize size.PageSize, want size.Pages) error {
	var best size.Pages
	for compacted := 0; ; {
		if err := root.Poke(dir+"/nr_hugepages", strconv.FormatInt(int64(want), 10)); err != nil {
			return fmt.Errorf("cannot resize the %s pool: %w", pageSize, err)
		}
		counts, err := readCounts(root, dir)
		switch got := counts.Pages(); {
		case err != nil || got == want:
			return err
		case got > want:
			return fmt.Errorf("cannot shrink the %s pool to %d pages: the kernel kept %d", pageSize, want, got)
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case got > best+(want-best)/20:
			best = got
		case compacted == compactions:
			return &ShortError{Size: pageSize, Asked: want, Granted: got}
		default:
			// Dropping the page cache would help more, but the database is reading from it.
			best = got
			compacted++
			_ = root.Poke("/proc/sys/vm/compact_memory", "1") // absent without CONFIG_COMPACTION
			time.Sleep(time.Duration(compacted) * 100 * time.Millisecond)
		}
	}
}
