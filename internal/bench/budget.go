package bench

import (
	"errors"
	"fmt"
	"os"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
)

// ErrNoRoom marks a benchmark that the host's memory or disk cannot bear.
var ErrNoRoom = errors.New("no room for the benchmark")

const (
	smaller = "Lower --shared-buffers or --clients"
	// backendMemory is what a pgbench backend needs of its own, with room to spare.
	backendMemory = 4 * size.MB
	// loadMemory is maintenance_work_mem, for building the index.
	loadMemory = 64 * size.MB
)

// Budget is what the benchmark must leave to the rest of the host.
type Budget struct {
	kernel.Budget
	// Untouched is what running servers have mapped and have yet to fault in.
	Untouched size.Bytes
}

// check refuses a run whose worst moment does not fit. That is a round on
// small pages, beside the added pages, with every backend having touched every buffer.
func (b Budget) check(facts kernel.Facts, limits []kernel.Limit, s Settings, segment size.Bytes) error {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s", ErrNoRoom, fmt.Sprintf(format, args...))
	}
	const entry = 8 // bytes in a page table for each page
	memory := facts.Memory
	added := s.PageSize.Times(s.PageSize.Cover(segment))
	committed := segment + size.Bytes(s.Clients)*backendMemory + loadMemory
	server := committed + size.Bytes(s.Clients)*(segment/size.Bytes(os.Getpagesize()))*entry

	inPools := added
	for _, pool := range facts.Pools {
		inPools += pool.Size.Times(pool.Total)
	}
	if !b.AllowsShare(inPools, memory.Total) {
		return refuse("the pools would take %s, %d%% of %s RAM, and the limit is %d%%. "+
			"Lower --shared-buffers, or raise pool.max_memory_percent",
			inPools, inPools*100/memory.Total, memory.Total, b.MaxPercent)
	}
	if available := memory.Available - b.Untouched; !b.AllowsTaking(added+server, available) {
		return refuse("it needs %s of huge pages and up to %s beside them, %s is available, and %s must stay. "+
			"%s, or lower pool.min_free_memory",
			added, server, max(available, 0), b.MinFree, smaller)
	}
	limit := memory.CommitLimitAfter(added)
	if !b.AllowsCommit(memory, memory.Committed+committed, added) {
		return refuse("with vm.overcommit_memory = 2 the commit limit would be %s, with %s committed, "+
			"and %s must stay. %s, or raise vm.overcommit_ratio",
			limit, memory.Committed+committed, b.MinFree, smaller)
	}
	for _, limit := range limits {
		need := added
		if limit.PageSize == 0 {
			need = server
		}
		room := limit.Max - limit.Used
		applies := limit.Nodes == nil && (limit.PageSize == 0 || limit.PageSize == s.PageSize)
		if applies && need > room {
			return refuse("%s leaves %s, and %s is needed. %s, or raise that limit", limit.File, max(room, 0),
				need, smaller)
		}
	}
	return nil
}
