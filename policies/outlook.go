package policies

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/systemd"
)

// HookProgram is the program that a unit's start hook runs, or "" if it has no hook.
func HookProgram(f Facts, unit string) string {
	for line := range strings.Lines(string(f.Files[hookFile(unit)].Content)) {
		if command, ok := strings.CutPrefix(line, "ExecStartPre=-+"); ok && strings.HasSuffix(command, " --unit %n\n") {
			return systemd.Words(command)[0]
		}
	}
	return ""
}

// spare is what a pool has left once the present mappings are served. It is negative for
// a pool that was shrunk under them: their pages are surplus then, and go when they are freed.
func (k *checker) spare(p kernel.Pool) size.Pages { return p.Pages() + k.Overcommit[p.Size] - p.Held() }

// checkRecovery covers the crash of a backend: the postmaster then frees its segment and maps it anew, and no hook runs.
func (k *checker) checkRecovery(m *member) {
	if m.Server == nil || !m.Server.Huge {
		return
	}
	p, _ := k.Kernel.Pool(m.Server.Segment.PageSize)
	if k.spare(p) >= 0 {
		return
	}
	const fix = "Run `pghuge apply`, which grows the pool without a restart, and find out what shrank it."
	why := fmt.Sprintf("the %s pool was shrunk to %d pages while %d are in use", p.Size, p.Pages(), p.Held())
	// The server goes by the value that it started with, which for one of ours was on, whatever the file says by now.
	if m.Mode == pgconf.On || m.known && k.policy.EditConfig && !m.degraded {
		k.note(Blocker, recoveryWouldFail, m, fix, "a crash recovery would fail: %s", why)
	} else {
		k.note(Warning, wouldFallBack, m, fix, "a crash recovery would put it on small pages: %s", why)
	}
}

// wants is what the cluster's settings, as they stand, ask of a pool.
func (k *checker) wants(m *member, p *pool) size.Pages {
	if m.ConfigErr != nil || m.Mode == pgconf.Off || k.configuredSize(m.Cluster) != p.Size {
		return 0
	}
	return p.Size.Cover(m.bytes)
}

// checkStarts restarts each cluster in thought. What one takes of the spare pages, the next cannot have.
func (k *checker) checkStarts(p *pool) {
	spare := k.spare(p.Pool)
	for _, m := range k.judged {
		need, holds := k.wants(m, p), m.Server.Holds(p.Size)
		// A cluster on try that has no huge pages now has none to lose.
		if need == 0 || m.Mode != pgconf.On && holds == 0 {
			continue
		}
		if need <= spare+holds {
			spare -= max(need-holds, 0)
			continue
		}
		lack := fmt.Sprintf("it needs %s and could get %d", p.Size.Count(need), max(spare+holds, 0))
		fix, obstacle := "Run `pghuge apply --no-restart` before it restarts.", "no start hook refits the pool"
		if k.hooked(m) {
			fix, obstacle = lessMemory+"run `pghuge plan` for the ways out.", k.refitObstacle(m, p)
		}
		switch {
		case obstacle == "":
			k.note(Info, hookRefits, m, "", "the start hook will grow the pool at its next start: %s", lack)
		case m.Mode != pgconf.On || k.degrades(m):
			k.note(Warning, wouldFallBack, m, fix, "its next start would be on small pages: %s, and %s", lack, obstacle)
		default:
			k.note(Blocker, startWouldFail, m, fix, "its next start would fail: %s, and %s", lack, obstacle)
		}
	}
}

// refitObstacle asks the hook's own decision what would keep it from making room, and is "" if nothing would.
func (k *checker) refitObstacle(m *member, p *pool) string {
	if blockers := Refit(k.afterStop(m.Cluster), m.Unit, Barely).Blockers(); len(blockers) > 0 {
		return "the start hook would refuse: " + blockers[0].Message
	}
	if p.Size > k.Kernel.DefaultSize {
		return fmt.Sprintf("the start hook cannot count on finding %s pages on a running host", p.Size)
	}
	return ""
}

// afterStop is the host as the start hook would find it.
func (f Facts) afterStop(c *postgres.Cluster) Facts {
	if c.Server == nil {
		return f
	}
	stopped := *c
	stopped.Server = nil
	f.Clusters, f.Kernel.Pools = slices.Clone(f.Clusters), slices.Clone(f.Kernel.Pools)
	f.Clusters[slices.IndexFunc(f.Clusters, func(other *postgres.Cluster) bool { return other.DataDir == c.DataDir })] = &stopped
	memory := &f.Kernel.Memory
	if !c.Server.Huge {
		memory.Available, memory.Committed = memory.Available+c.Server.Segment.Resident, memory.Committed-c.Server.Segment.Length
	}
	for i := range f.Kernel.Pools {
		p := &f.Kernel.Pools[i]
		freed := c.Server.Holds(p.Size)
		gone := min(freed, p.Surplus)
		p.Total, p.Surplus, p.Free = p.Total-gone, p.Surplus-gone, p.Free+freed-gone
		memory.Available += p.Size.Times(gone)
	}
	return f
}
