// Package kernel reads what Linux says about memory and huge pages, and resizes its pools.
package kernel

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Facts is the running kernel at one moment.
type Facts struct {
	Release string `json:"Release"`
	// BootID changes with every boot.
	BootID  string `json:"BootID"`
	Cmdline string `json:"Cmdline"`
	Memory  Memory `json:"Memory"`
	// DefaultSize is the page size that vm.nr_hugepages counts; 0 without hugetlb support.
	DefaultSize size.PageSize `json:"DefaultSize"`
	// Pools has one pool for each size on offer, smallest first.
	Pools []Pool `json:"Pools"`
	// ReadOnly is set where not even root may resize a pool, as in a container.
	ReadOnly bool `json:"ReadOnly"`
	// Claims are the signs that other programs count on idle pages.
	Claims []Claim `json:"Claims,omitempty"`
}

// Memory is the host's RAM and its commit accounting.
type Memory struct {
	Total size.Bytes `json:"Total"`
	// Available includes the cache that ZFS would give up.
	Available  size.Bytes `json:"Available"`
	PageTables size.Bytes `json:"PageTables"`
	// Strict is vm.overcommit_memory = 2: allocations fail once Committed passes CommitLimit.
	Strict      bool       `json:"Strict"`
	Committed   size.Bytes `json:"Committed"`
	CommitLimit size.Bytes `json:"CommitLimit"`
	// CommitRatio is the percentage of a growing pool that comes off CommitLimit.
	CommitRatio int64 `json:"CommitRatio"`
}

// Read observes the kernel.
func Read(root safefile.Root) (Facts, error) {
	proc, err := procfs.NewFS(root.Path("/proc"))
	if err != nil {
		return Facts{}, fmt.Errorf("cannot read /proc: %w", err)
	}
	info, err := proc.Meminfo()
	if err != nil {
		return Facts{}, fmt.Errorf("cannot read /proc/meminfo: %w", err)
	}
	if info.MemTotalBytes == nil || info.MemAvailableBytes == nil {
		return Facts{}, fmt.Errorf("cannot read /proc/meminfo: it lacks MemTotal or MemAvailable")
	}
	f := Facts{
		Release:     root.Text("/proc/sys/kernel/osrelease"),
		BootID:      root.Text("/proc/sys/kernel/random/boot_id"),
		Cmdline:     root.Text("/proc/cmdline"),
		DefaultSize: size.PageSize(bytesOf(info.HugepagesizeBytes)),
		Memory: Memory{
			Total:       bytesOf(info.MemTotalBytes),
			Available:   bytesOf(info.MemAvailableBytes),
			PageTables:  bytesOf(info.PageTablesBytes),
			Strict:      root.Text("/proc/sys/vm/overcommit_memory") == "2",
			Committed:   bytesOf(info.CommittedASBytes),
			CommitLimit: bytesOf(info.CommitLimitBytes),
		},
	}
	f.Memory.Available += reclaimableARC(root)
	// A limit given in kilobytes does not move with the pool.
	if fixed, _ := number(root, "/proc/sys/vm/overcommit_kbytes"); fixed == 0 {
		f.Memory.CommitRatio, _ = number(root, "/proc/sys/vm/overcommit_ratio")
	}
	f.ReadOnly = readOnly(root)
	f.Pools, err = ReadPools(root)
	f.Claims = readClaims(root, f)
	return f, err
}

// Pool returns the pool of one page size, if the kernel offers that size.
func (f Facts) Pool(pageSize size.PageSize) (Pool, bool) {
	i := slices.IndexFunc(f.Pools, func(p Pool) bool { return p.Size == pageSize })
	if i < 0 {
		return Pool{Size: pageSize}, false
	}
	return f.Pools[i], true
}

// reclaimableARC is ZFS's cache above its floor. The kernel takes that back as it does the page cache,
// but leaves it out of MemAvailable.
func reclaimableARC(root safefile.Root) size.Bytes {
	stats := map[string]size.Bytes{}
	for line := range strings.Lines(root.Text("/proc/spl/kstat/zfs/arcstats")) {
		var name string
		var kind, value size.Bytes
		if _, err := fmt.Sscan(line, &name, &kind, &value); err == nil {
			stats[name] = value
		}
	}
	return max(stats["size"]-stats["c_min"], 0)
}

func bytesOf(n *uint64) size.Bytes {
	if n == nil {
		return 0
	}
	return size.Bytes(*n)
}

func number(root safefile.Root, path string) (int64, error) {
	n, err := strconv.ParseInt(root.Text(path), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("cannot read a number from %s", path)
	}
	return n, nil
}
