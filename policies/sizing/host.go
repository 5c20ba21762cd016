// Package sizing works out how large each pool of huge pages must be, and whether the host's memory can bear that.
package sizing

import (
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/state"
)

// Host is all that the pools are sized by.
type Host struct {
	Kernel   kernel.Facts
	Clusters []Cluster
	// Unseen are the managed clusters that were not found, and keep their pages.
	Unseen   []state.Managed
	Restarts Restarts
	// Policy gives the headroom and other programs' share.
	Policy config.Policy
	// Today has every pool as it is now. First has those that pghuge sizes already, as it first found them.
	Today, First map[size.PageSize]state.FirstPool
	// Deferred has the pools that wait for a boot.
	Deferred map[size.PageSize]bool
	// Converted is the pool, if any, that has its pages from pghuge's count for another kernel's default size.
	Converted size.PageSize
}

// Cluster is one cluster's claim on the pools.
type Cluster struct {
	*cluster.Cluster
	// Managed is whether pghuge looks after it, and Counted whether the pool has room for it.
	Managed, Counted bool
	// Bytes is its shared memory, and Size the page size that it is to run on.
	Bytes size.Bytes
	Size  size.PageSize
	// FormerSize, if set, is the page size that it insists on until a deferred move happens.
	FormerSize size.PageSize
	// Enters says that its server is to move onto huge pages.
	Enters bool
}

// Needs is the cluster's need in one pool.
func (c Cluster) Needs(pageSize size.PageSize) size.Pages {
	usesPool := pageSize == c.Size || pageSize == c.FormerSize
	if !c.Counted || !usesPool {
		return 0
	}
	return pageSize.Cover(c.Bytes) + Margin(c.Cluster, pageSize)
}

// Restart is a server that a run starts. Stops is false for one that is down already.
type Restart struct {
	*cluster.Cluster
	Stops bool
}

// Restarts is in the order in which they happen.
type Restarts []Restart

func (rs Restarts) stop(c Cluster) bool {
	return slices.Contains(rs, Restart{Cluster: c.Cluster, Stops: true})
}

// survivedCrashes is how many crash recoveries in a row a pool has room for, where each keeps pages from it.
const survivedCrashes = 3

// Margin is the pages that a cluster gets beside those of its segment, for its crash recoveries.
func Margin(c *cluster.Cluster, pageSize size.PageSize) size.Pages {
	return survivedCrashes * c.Need.Pinned(pageSize)
}

// Pinned is the most that a server's past crash recoveries keep from a pool until it stops.
func Pinned(c *cluster.Cluster, pageSize size.PageSize) size.Pages {
	if c.Server.Holds(pageSize) == 0 {
		return 0
	}
	return size.Pages(max(c.RingSets-1, 0)) * c.Need.Pinned(pageSize)
}
