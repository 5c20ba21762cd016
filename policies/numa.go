package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
)

// place divides a count among the NUMA nodes. It returns nil where the kernel's
// own even spread will do, or where the pool has that count and lies well already.
func (d *decider) place(p *pool, count size.Pages) map[kernel.Node]size.Pages {
	if len(p.Nodes) < 2 {
		return nil
	}
	bound := d.boundNeeds(p)
	if len(bound) == 0 {
		// Giving a pool back restores each node's part, which may have been placed for someone.
		if !p.inUse && count == p.first.Pages && count != p.now && slices.Equal(nodesOf(p.first.Nodes), nodesOf(p.layout)) {
			return p.first.Nodes
		}
		return nil
	}

	nodes := nodesOf(p.layout)
	if count == p.now && !slices.ContainsFunc(nodes, func(n kernel.Node) bool { return p.layout[n] < bound[n] }) {
		return nil
	}
	layout, rest := map[kernel.Node]size.Pages{}, count
	for _, n := range nodes {
		layout[n] = bound[n]
		if count >= p.Total { // when shrinking, the pages in use now are about to be freed
			layout[n] = max(bound[n], p.Nodes[n].Total-p.Nodes[n].Free)
		}
		rest -= layout[n]
	}
	if rest < 0 {
		d.note(Blocker, numaBinding, nil, "Stop the programs that use them, or raise pool.headroom.",
			"cannot move %d pages of %s to the node that a cluster is bound to: they are in use on another", -rest, p.Size)
		return nil
	}
	// What nobody is bound to is spread evenly.
	for rest > 0 {
		share := max(rest/size.Pages(len(nodes))/2, 1)
		layout[slices.MinFunc(nodes, func(a, b kernel.Node) int { return int(layout[a] - bound[a] - layout[b] + bound[b]) })] += share
		rest -= share
	}
	return layout
}

// boundNeeds is the pages that must be on each node for the clusters that may not use them all.
func (d *decider) boundNeeds(p *pool) map[kernel.Node]size.Pages {
	bound := map[kernel.Node]size.Pages{}
	for _, m := range d.members {
		need := d.needs(m, p.Size)
		nodes := slices.DeleteFunc(nodesOf(p.layout), func(n kernel.Node) bool { return !slices.Contains(m.Nodes, n) })
		switch {
		case need == 0 || m.Nodes == nil || len(nodes) == len(p.layout) || !p.inUse:
		case len(nodes) == 0:
			d.note(Blocker, numaBinding, m, "Correct NUMAMask or AllowedMemoryNodes in its unit.", "it is bound to NUMA nodes %v, which have no memory", m.Nodes)
		default:
			for i, n := range nodes {
				bound[n] += (need + size.Pages(len(nodes)-1-i)) / size.Pages(len(nodes))
			}
		}
	}
	return bound
}

func nodesOf(layout map[kernel.Node]size.Pages) []kernel.Node {
	return slices.Sorted(maps.Keys(layout))
}
