package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// member is a cluster with what has been decided about it so far.
type member struct {
	ClusterPlan
	// past is its record in the state, if known is set.
	past  Managed
	known bool
	named bool
	// target says that this run sets it up.
	target bool
	// deferred and degraded are what the next state says.
	deferred, degraded bool
	// restart says that this run stops and starts it.
	restart bool
	bounce  postgres.Bounce
	// bytes is the size that it counts with.
	bytes size.Bytes
}

func (d *decider) newMember(c *postgres.Cluster) *member {
	clone := *c // a decision may plan edits into its own copy
	m := &member{ClusterPlan: ClusterPlan{Cluster: &clone}}
	m.past, m.known = d.State.Managed(c.DataDir)
	m.Managed, m.named, m.degraded, m.deferred = m.known, m.past.Named, m.past.Degraded, m.past.DeferredIn != ""
	m.Size = d.configuredSize(c)
	if m.deferred {
		m.Size = m.past.PageSize
	}
	d.members = append(d.members, m)
	return m
}

func (d *decider) configuredSize(c *postgres.Cluster) size.PageSize {
	return cmp.Or(c.PageSize, d.Kernel.DefaultSize)
}

// live reports whether the cluster runs, starts at boot or is being started.
func (m *member) live() bool {
	return m.Server != nil || m.AtBoot || m.Service.Busy || m.Service.Active == "activating"
}

// leftStopped reports whether a run stopped the cluster and did not see it start again.
func (d *decider) leftStopped(m *member) bool {
	return slices.ContainsFunc(d.Stopped, func(i postgres.Instance) bool { return i.DataDir == m.DataDir })
}

// moving reports whether the cluster runs, and not on the pages that it should.
func (m *member) moving() bool { return m.Server != nil && m.Server.Holds(m.Size) == 0 }

// enrol decides which clusters are set up and which only count.
func (d *decider) enrol() {
	for _, c := range d.Clusters {
		m := d.newMember(c)
		entry, listed := d.policy.entry(d.Found, c)
		selected, named := d.Options.Flags.Selects(d.Found, c)
		m.Selected = selected
		wanted := selected && !entry.Skip
		named = wanted && (named || listed)

		switch {
		case !wanted:
		case d.Unattended && slices.Contains(d.State.RolledBack, c.DataDir):
		case d.Unattended && m.known && c.Mode != pgconf.On && !m.deferred && (!m.degraded || c.Mode != pgconf.Try):
		case !m.live() && !named && !m.named && !d.leftStopped(m):
			if !m.known {
				d.note(Info, clusterIdle, m, "To set it up anyway, name it with --cluster.", "it is stopped and does not start at boot, so it gets no pages")
			}
		default:
			m.target, m.Managed, m.degraded = true, true, false
			m.named = m.named || named && c.Launcher != postgres.BySystemd
			m.Size = cmp.Or(d.Options.AskedPageSize(d.Found, c), m.Size)
		}
		d.count(m, named)
		if m.target {
			d.vet(m)
		}
		d.noteFallback(m)
	}
}

// count decides whether a cluster needs room in a pool, and how much.
func (d *decider) count(m *member, named bool) {
	// Without a start hook, nothing would bring a stopped cluster's pages back in time.
	expected := named || m.live() || m.known && (m.named || m.Launcher != postgres.BySystemd && m.Debian == "")
	takes := m.Mode != pgconf.Off && m.Config.Value("shared_memory_type", "mmap") == "mmap"
	_, offered := d.Kernel.Pool(m.Size)
	m.Counted = offered && (m.target || expected && (takes || m.known && (m.deferred || !d.policy.EditConfig)))

	m.bytes = m.Need.Bytes
	if m.Need.Err != nil && !m.target && m.Counted {
		// No estimate goes into a pool: only a size that was once true.
		if m.bytes = m.past.Need; m.Server != nil {
			m.bytes = max(m.bytes, m.Server.Segment.Length)
		}
		d.note(Warning, sizingFailed, m, "Correct the cause: its next start may fail the same way.",
			"cannot measure it, so it counts with its last known size of %s: %v", m.bytes, m.Need.Err)
	}
	if m.Size != 0 {
		m.Pages = m.Size.Cover(m.bytes)
	}
}

// vet finds what would keep a cluster off huge pages whatever the pool.
func (d *decider) vet(m *member) {
	if m.Need.Err != nil {
		d.note(Blocker, sizingFailed, m, "Correct the cause, which may stop its next start too; an estimate is never applied.",
			"cannot measure it: %v", m.Need.Err)
	}
	if s, ok := m.Config.Lookup("shared_memory_type"); ok && !strings.EqualFold(s.Value, "mmap") {
		d.note(Blocker, sysvMemory, m, "Set shared_memory_type = mmap, the default.",
			"huge pages need shared_memory_type = mmap, and %s sets another type", m.Where(s))
	}

	var sizes []string
	for _, p := range d.Kernel.Pools {
		sizes = append(sizes, p.Size.String())
	}
	_, offered := d.Kernel.Pool(m.Size)
	other := fmt.Sprintf("Use --page-size %s.", d.Kernel.DefaultSize)
	switch {
	case len(sizes) == 0:
		d.note(Blocker, noHugePages, nil, "Boot a kernel with CONFIG_HUGETLBFS, or run pghuge on the host and not in a container.",
			"the kernel offers no huge pages")
	case !offered:
		d.note(Blocker, pageSizeUnusable, m, "Choose one of them with --page-size.",
			"this kernel has no %s pages; it offers %s", m.Size, strings.Join(sizes, ", "))
	case m.Size == d.configuredSize(m.Cluster):
	case m.Version < 14:
		d.note(Blocker, pageSizeUnusable, m, other, "PostgreSQL %d uses only the default page size: huge_page_size came with 14", m.Version)
	case m.Restart.PageSizeErr != nil:
		d.note(Blocker, pageSizeUnusable, m, other, "its postgres rejects %s pages: %v", m.Size, m.Restart.PageSizeErr)
	}
}

func (d *decider) noteFallback(m *member) {
	if m.Server == nil || m.Server.Huge || m.Mode != pgconf.Try || !m.Selected || m.ConfigErr != nil {
		return
	}
	if m.past.Degraded {
		d.note(Warning, degraded, m, "Free memory or lower shared_buffers, then restart it.",
			"its pages could not be had at its last start, so it runs on small pages (on_shortfall = degrade)")
		return
	}
	pool, _ := d.Kernel.Pool(d.configuredSize(m.Cluster))
	if pool.Size != 0 {
		d.note(Warning, silentFallback, m, "`pghuge apply` moves it to huge pages.",
			"huge_pages = try fell back to small pages without a word: it needs %s and %d are free",
			pool.Size.Count(pool.Size.Cover(m.Need.Bytes)), pool.Available())
	}
}

// record is the member's entry in the next state.
func (m *member) record(bootID string) Managed {
	entry := Managed{Known: m.Known(), PageSize: m.Size, Need: m.bytes, Named: m.named, Degraded: m.degraded}
	if m.deferred {
		entry.DeferredIn = cmp.Or(m.past.DeferredIn, bootID)
		if m.target {
			entry.DeferredIn = bootID
		}
	}
	return entry
}
