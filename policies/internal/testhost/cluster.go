// Package testhost makes up the kernel, the clusters and the state of table tests.
package testhost

import (
	"fmt"
	"io/fs"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/state"
)

// The page sizes of x86.
const (
	TwoMB = size.PageSize(2 * size.MB)
	OneGB = size.PageSize(size.GB)
)

// NewCluster runs on small pages, and needs this many of 2MB.
func NewCluster(name string, pages size.Pages) *cluster.Cluster {
	bytes := TwoMB.Times(pages) - 8192
	c := &cluster.Cluster{
		Instance: cluster.Instance{Name: name, DataDir: "/" + name, ConfigFile: "/" + name + "/postgresql.conf",
			Version: 17, Launcher: cluster.ByPgCtl, LogFile: "/log"},
		Server: &cluster.Server{PID: 1, Phase: "ready",
			Segment: cluster.Segment{Length: bytes, Resident: bytes, PageSize: 4096}},
		Need: cluster.Need{Bytes: bytes},
	}
	Configure(c, "")
	return c
}

// Configure gives a cluster's postgresql.conf this content.
func Configure(c *cluster.Cluster, content string) {
	c.Configure(pgconf.Load(oneFile{c.ConfigFile, content}, c.ConfigFile, ""))
}

type oneFile struct{ path, content string }

func (f oneFile) ReadFile(path string) ([]byte, error) {
	if path != f.path {
		return nil, fs.ErrNotExist
	}
	return []byte(f.content), nil
}

func (oneFile) ListFiles(string) ([]string, error) { return nil, nil }

// Kernel has 64 GiB and empty pools.
func Kernel() kernel.Facts {
	return kernel.Facts{
		BootID: "first", DefaultSize: TwoMB, Pools: []kernel.Pool{{Size: TwoMB}, {Size: OneGB}},
		Memory: kernel.Memory{Total: 64 * size.GB, Available: 58 * size.GB},
	}
}

// SetPool gives the pool of 2MB pages a count, of which some are held.
func SetPool(k kernel.Facts, pages, held size.Pages) {
	k.Pools[0].Counts = kernel.Counts{Total: pages, Free: pages - held}
}

// Settle puts a cluster on this many pages as an apply would have, and returns the state that it would have left.
func Settle(k kernel.Facts, c *cluster.Cluster, options config.Options, pages size.Pages) state.State {
	Configure(c, "huge_pages = on\n")
	c.Server.Huge = true
	c.Server.Segment = cluster.Segment{Length: TwoMB.Times(pages), PageSize: TwoMB}
	SetPool(k, pages, pages)
	return state.State{
		Options: &options, Pools: map[size.PageSize]state.FirstPool{TwoMB: {}},
		Clusters: []state.Managed{{Known: c.Known(), PageSize: TwoMB, Need: TwoMB.Times(pages)}},
	}
}

// CapAt2000 puts a cluster under a cgroup limit of 2,000 pages.
func CapAt2000(c *cluster.Cluster) {
	c.Limits = []kernel.Limit{{File: "slice", PageSize: TwoMB, Max: TwoMB.Times(2000), Binding: true}}
}

// GuardedFile is our sysctl file. The comment is spelled out, since files from earlier releases stay on disk.
func GuardedFile(least string, fallback, count int64) string {
	return fmt.Sprintf("# pghuge-guard: with less than %s of RAM, reserve %d instead\nvm.nr_hugepages = %d\n", least,
		fallback, count)
}
