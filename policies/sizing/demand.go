package sizing

import "github.com/pghuge/pghuge/internal/size"

// demand is what a plan asks of memory, all in bytes.
type demand struct {
	// peak is the growth of the pools while the old servers still run, and net the growth in the end.
	peak, net size.Bytes
	// atBoot is the growth that waits for a reboot, and inPools the size of all pools after that.
	atBoot, inPools size.Bytes
	// small is the servers that are to leave small pages, now or later, and staying those that do so later.
	small, staying smallPages
	// taken and charged are the worst moment of a run that stops each server before it grows the pool for it:
	// the growth so far, less the pages and the commit charge that have gone with the servers.
	taken, charged size.Bytes
}

// smallPages is the shared memory of servers on small pages: what they have touched, and what they have mapped.
type smallPages struct{ resident, length size.Bytes }

func (h Host) onSmallPages(among func(Cluster) bool) (sum smallPages) {
	for _, c := range h.Clusters {
		runsSmall := c.Server != nil && !c.Server.Huge
		if runsSmall && c.Counted && among(c) {
			sum.resident += c.Server.Segment.Resident
			sum.length += c.Server.Segment.Length
		}
	}
	return sum
}

func (h Host) demand(pools Pools) (need demand) {
	for _, p := range pools {
		if p.Deferred {
			need.atBoot += p.Growth(p.Target)
			need.inPools += p.Size.Times(p.Target)
			continue
		}
		need.inPools += p.Size.Times(p.After)
		if p.Peak != p.Pages() || p.After != p.Pages() {
			need.peak += max(p.Growth(p.Peak), 0)
			need.net += p.Growth(p.After)
		}
	}
	need.small = h.onSmallPages(func(Cluster) bool { return true })
	need.staying = h.onSmallPages(func(c Cluster) bool { return !h.Restarts.stop(c) })

	need.taken, need.charged = h.costOf(need.net, h.Restarts)
	for i := range h.Restarts {
		var growth size.Bytes
		for _, p := range pools {
			if p.Resizable() {
				growth += p.Growth(p.During(i, true))
			}
		}
		taken, charged := h.costOf(growth, h.Restarts[:i+1])
		need.taken = max(need.taken, taken)
		need.charged = max(need.charged, charged)
	}
	return need
}

// costOf is the RAM and the commit charge that the pools' growth takes, once some restarts have freed their small pages.
func (h Host) costOf(growth size.Bytes, done Restarts) (taken, charged size.Bytes) {
	memory := h.Kernel.Memory
	freed := h.onSmallPages(done.stop)
	return growth - freed.resident, memory.CommitLimit - memory.CommitLimitAfter(growth) - freed.length
}
