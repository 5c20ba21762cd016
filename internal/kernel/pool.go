package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

const poolsDir = "/sys/kernel/mm/hugepages"

// Node numbers a NUMA node.
type Node int

// Pool is the huge pages of one size.
type Pool struct {
	Size size.PageSize `json:"Size"`
	Counts
	// Reserved pages are promised to a mapping but not yet touched, so Free includes them.
	Reserved size.Pages `json:"Reserved"`
	// Nodes has the NUMA nodes that have memory.
	Nodes map[Node]Counts `json:"Nodes"`
	// Barred lists those on which this process can add no page, since its cpuset lacks them.
	Barred []Node `json:"Barred"`
}

// Counts is what the kernel keeps both for a pool and for each node's part of it.
type Counts struct {
	Total   size.Pages `json:"Total"`
	Free    size.Pages `json:"Free"`
	Surplus size.Pages `json:"Surplus"`
}

// Pages is the count that was asked for. Surplus pages go away once they are freed.
func (c Counts) Pages() size.Pages { return c.Total - c.Surplus }

// Available is what a new mapping can get.
func (p Pool) Available() size.Pages { return p.Free - p.Reserved }

// Held is what existing mappings have touched or been promised.
func (p Pool) Held() size.Pages { return p.Total - p.Available() }

// Layout is the count on each node.
func (p Pool) Layout() map[Node]size.Pages {
	layout := map[Node]size.Pages{}
	for node, counts := range p.Nodes {
		layout[node] = counts.Pages()
	}
	return layout
}

func dirName(pageSize size.PageSize) string { return fmt.Sprintf("hugepages-%dkB", pageSize>>10) }

func nodeDir(node Node, pageSize size.PageSize) string {
	return fmt.Sprintf("/sys/devices/system/node/node%d/hugepages/%s", node, dirName(pageSize))
}

// ReadPools reads every pool. The sizes on offer depend on the processor and the base page.
func ReadPools(root safefile.Root) ([]Pool, error) {
	var pools []Pool
	for _, dir := range root.Glob(poolsDir + "/hugepages-*kB") {
		var kB size.PageSize
		if _, err := fmt.Sscanf(filepath.Base(dir), "hugepages-%dkB", &kB); err != nil {
			continue
		}
		pool, err := ReadPool(root, kB<<10)
		if err != nil {
			return nil, err
		}
		pools = append(pools, pool)
	}
	slices.SortFunc(pools, func(a, b Pool) int { return cmp.Compare(a.Size, b.Size) })
	return pools, nil
}

// ReadPool reads the pool of one size.
func ReadPool(root safefile.Root, pageSize size.PageSize) (Pool, error) {
	dir := filepath.Join(poolsDir, dirName(pageSize))
	counts, err := readCounts(root, dir)
	reserved, reservedErr := number(root, dir+"/resv_hugepages")
	nodes, nodesErr := readNodes(root, pageSize)
	pool := Pool{Size: pageSize, Counts: counts, Reserved: size.Pages(reserved), Nodes: nodes}
	pool.Barred = barredNodes(root, slices.Sorted(maps.Keys(nodes)))
	return pool, errors.Join(err, reservedErr, nodesErr)
}

// readNodes reads each NUMA node's part of a pool. A node for which the kernel shows no directory has none.
func readNodes(root safefile.Root, pageSize size.PageSize) (map[Node]Counts, error) {
	nodes := map[Node]Counts{}
	for _, node := range ParseNodes(root.Text("/sys/devices/system/node/has_memory")) {
		dir := nodeDir(node, pageSize)
		if !root.Exists(dir) {
			continue
		}
		counts, err := readCounts(root, dir)
		if err != nil {
			return nodes, err
		}
		nodes[node] = counts
	}
	return nodes, nil
}

func readCounts(root safefile.Root, dir string) (Counts, error) {
	total, err1 := number(root, dir+"/nr_hugepages")
	free, err2 := number(root, dir+"/free_hugepages")
	surplus, err3 := number(root, dir+"/surplus_hugepages")
	return Counts{size.Pages(total), size.Pages(free), size.Pages(surplus)}, cmp.Or(err1, err2, err3)
}

func readOnly(root safefile.Root) bool {
	for _, path := range []string{poolsDir, "/proc/sys/vm"} {
		var fs unix.Statfs_t
		if unix.Statfs(root.Path(path), &fs) == nil && fs.Flags&unix.ST_RDONLY != 0 {
			return true
		}
	}
	return false
}
