package policies

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// ContainerNeed is a server in a container, with what it needs of the pool and of its limits.
type ContainerNeed struct {
	cluster.Container
	// Size is the huge page size that it has, or would get. Pages is 0 where its mapping cannot be read.
	Size  size.PageSize
	Pages size.Pages
}

// ContainerNeeds sizes each by its own mapping, which is as long on small pages as the one that it would ask for.
func ContainerNeeds(f Facts) (needs []ContainerNeed) {
	for _, c := range f.Containers {
		need := ContainerNeed{Container: c, Size: f.Kernel.DefaultSize}
		if c.Huge && c.Segment.PageSize != 0 {
			need.Size = c.Segment.PageSize
		}
		need.Pages = need.Size.Cover(c.Segment.Length)
		needs = append(needs, need)
	}
	return needs
}

// Limit is the least that its cgroups must allow.
func (c ContainerNeed) Limit() size.Bytes { return c.Size.Times(c.Pages) }

// KubernetesLimit is the line for its resources.limits.
func (c ContainerNeed) KubernetesLimit() string {
	quantity := strings.NewReplacer("kB", "Ki", "MB", "Mi", "GB", "Gi", "TB", "Ti")
	return quantity.Replace(fmt.Sprintf("hugepages-%s: %s", c.Size, c.Limit().Exact()))
}

// PodmanLimit is the options that limit both what it reserves and what it touches.
func (c ContainerNeed) PodmanLimit() string {
	return fmt.Sprintf("--cgroup-conf hugetlb.%[1]s.max=%[2]d --cgroup-conf hugetlb.%[1]s.rsvd.max=%[2]d",
		strings.ToUpper(c.Size.String()), int64(c.Limit()))
}

// tooLow finds a limit below its need, among those on reservations or those on faults.
func (c ContainerNeed) tooLow(onReservations bool) (limit kernel.Limit, found bool) {
	for _, limit := range c.Limits {
		if limit.PageSize == c.Size && limit.OnReservations() == onReservations && limit.Max < c.Limit() {
			return limit, true
		}
	}
	return limit, false
}

// Diagnose warns of a fallback to small pages, and of a limit that would end in a bus error.
func (c ContainerNeed) Diagnose(k kernel.Facts) (findings finding.List) {
	if c.Pages == 0 || !c.Huge && c.Mode == pgconf.Off {
		return nil
	}
	raise := fmt.Sprintf("Raise its limit to %s: in Kubernetes `%s`, in podman `%s`.", c.Limit().Exact(), c.KubernetesLimit(), c.PodmanLimit())
	const orOff = " Or set huge_pages = off in it."
	onFaults, shortOfFaults := c.tooLow(false)
	onReservations, shortOfReservations := c.tooLow(true)
	if shortOfFaults && (c.Huge || !shortOfReservations) {
		when := "once it has touched that much"
		if !c.Huge {
			when = "after any start at which the pool has its pages"
		}
		findings.Warn(finding.ContainerBusError, c.Name, raise+orOff,
			"its server would die of a bus error %s: %s allows %s, and it maps %s", when, onFaults.File, onFaults.Max, c.Limit())
	}
	if c.Huge {
		return findings
	}
	pool, _ := k.Pool(c.Size)
	lead := "huge_pages = try has fallen back to small pages"
	if c.Mode != pgconf.Try {
		lead = "its server runs on small pages"
	}
	switch {
	case shortOfReservations:
		findings.Warn(finding.ContainerFallback, c.Name, raise+orOff,
			"%s: it needs %s, and %s allows %s", lead, c.Limit(), onReservations.File, onReservations.Max)
	case c.Pages > pool.Available():
		findings.Warn(finding.ContainerFallback, c.Name,
			"Add its pages to the host's pool, with pool.other_users where pghuge sizes that, and restart it."+orOff,
			"%s: it needs %s, and the host has %d free", lead, c.Size.Count(c.Pages), max(pool.Available(), 0))
	default:
		findings.Warn(finding.ContainerFallback, c.Name, "The host has its pages now, so restart it."+orOff,
			"%s: it needs %s", lead, c.Size.Count(c.Pages))
	}
	return findings
}
