package policies

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/sizing"
)

// Layout is a pool's count on each NUMA node.
type Layout = map[kernel.Node]size.Pages

// resizer plans the resizes of a run, each from where the one before has left its pool.
type resizer struct {
	readOnly bool
	clusters []*ClusterGoal
	pools    []*plannedPool
	findings finding.List
}

type plannedPool struct {
	*sizing.Pool
	now    size.Pages
	layout Layout
}

func newResizer(k kernel.Facts, clusters []*ClusterGoal, pools sizing.Pools) *resizer {
	r := &resizer{readOnly: k.ReadOnly, clusters: clusters}
	for _, p := range pools {
		if p.Resizable() {
			r.pools = append(r.pools, &plannedPool{p, p.Pages(), p.Layout()})
		}
	}
	return r
}

// resize takes each pool to a count. Those that shrink go first, which may be what makes room for the others.
func (r *resizer) resize(count func(*sizing.Pool) size.Pages) []actions.Step {
	var shrinks, others []actions.Step
	for _, p := range r.pools {
		to := count(p.Pool)
		step := &actions.Pool{Size: p.Size, Before: p.now, After: to, Nodes: r.place(p, to)}
		switch {
		case to < p.now:
			shrinks = append(shrinks, step)
		case to > p.now || step.Nodes != nil:
			others = append(others, step)
		default:
			continue
		}
		p.now = to
		if step.Nodes != nil {
			p.layout = step.Nodes
		}
		if r.readOnly {
			r.findings.Block(finding.PoolReadOnly, "", "Run pghuge on the host itself.",
				"cannot resize the %s pool: /proc/sys or /sys is read-only, as in a container, and the pool is the host's", p.Size)
		}
	}
	return append(shrinks, others...)
}

// place divides a count among the NUMA nodes. It returns nil where the kernel's
// own even spread will do, or where the pool has that count and lies well already.
func (r *resizer) place(p *plannedPool, count size.Pages) Layout {
	if len(p.Nodes) < 2 {
		return nil
	}
	nodes := NodesOf(p.layout)
	bound := r.boundNeeds(p)
	if len(bound) == 0 {
		givesBack := !p.InUse && count == p.First.Pages && count != p.now
		sameNodes := slices.Equal(NodesOf(p.First.Nodes), nodes)
		growsBarredNode := slices.ContainsFunc(p.Barred, func(n kernel.Node) bool { return p.First.Nodes[n] > p.layout[n] })
		// Giving a pool back restores each node's part, which may have been placed for someone.
		if givesBack && sameNodes &&
			!growsBarredNode {
			return p.First.Nodes
		}
		return nil
	}
	if count == p.now && !slices.ContainsFunc(nodes, func(n kernel.Node) bool { return p.layout[n] < bound[n] }) {
		return nil
	}
	placed := Layout{}
	rest := count
	for _, n := range nodes {
		placed[n] = bound[n]
		if count >= p.Total { // when shrinking, the pages in use now are about to be freed
			placed[n] = max(bound[n], p.Nodes[n].Total-p.Nodes[n].Free)
		}
		rest -= placed[n]
	}
	if rest < 0 {
		r.findings.Block(finding.NumaBinding, "", "Stop the programs that use them, or raise pool.headroom.",
			"cannot move %d pages of %s to the node that a cluster is bound to: they are in use on another", -rest,
			p.Size)
		return nil
	}
	// What nobody is bound to is spread evenly.
	byUnbound := func(a, b kernel.Node) int { return int(placed[a] - bound[a] - placed[b] + bound[b]) }
	for rest > 0 {
		n := slices.MinFunc(nodes, byUnbound)
		share := max(rest/size.Pages(len(nodes))/2, 1)
		// A start hook runs in its unit's cpuset, and the kernel gives it no page on any other node.
		if room := max(p.layout[n]-placed[n], 0); room < share && len(nodes) > 1 && slices.Contains(p.Barred, n) {
			nodes = slices.DeleteFunc(nodes, func(other kernel.Node) bool { return other == n })
			share = room
		}
		placed[n] += share
		rest -= share
	}
	return placed
}

// boundNeeds is the pages that must be on each node for the clusters that may not use them all.
func (r *resizer) boundNeeds(p *plannedPool) Layout {
	bound := Layout{}
	for _, c := range r.clusters {
		need := c.Needs(p.Size)
		nodes := slices.DeleteFunc(NodesOf(p.layout), func(n kernel.Node) bool { return !slices.Contains(c.Nodes, n) })
		mayUseAll := c.Nodes == nil || len(nodes) == len(p.layout)
		switch {
		case need == 0 || mayUseAll || !p.InUse:
		case len(nodes) == 0:
			r.findings.Block(finding.NumaBinding, c.Name, "Correct NUMAMask or AllowedMemoryNodes in its unit.",
				"it is bound to NUMA nodes %v, which have no memory", c.Nodes)
		default:
			for n, share := range Spread(need, nodes) {
				bound[n] += share
			}
		}
	}
	for _, n := range p.Barred {
		if bound[n] > p.layout[n] {
			r.findings.Warn(finding.NumaBinding, "", "Run `pghuge apply`, or leave it to that cluster's own start hook.",
				"a cluster is bound to NUMA node %d, which lacks %s, and this run's cpuset keeps it from adding any there",
				n, p.Size.Count(bound[n]-p.layout[n]))
			bound[n] = p.layout[n]
		}
	}
	return bound
}

// Spread divides pages evenly among nodes.
func Spread(pages size.Pages, nodes []kernel.Node) Layout {
	shares := Layout{}
	for i, n := range nodes {
		shares[n] = (pages + size.Pages(len(nodes)-1-i)) / size.Pages(len(nodes))
	}
	return shares
}

func NodesOf(l Layout) []kernel.Node { return slices.Sorted(maps.Keys(l)) }
