package check

import (
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
)

// checkSettings finds what would stop the next start whatever the pool.
func checkSettings(f policies.Facts, c *policies.ClusterGoal) (findings finding.List) {
	correct := "Correct that before it stops."
	if c.Server == nil {
		correct = "Correct that."
	}
	fails := func(fix, format string, args ...any) {
		findings.Block(finding.StartWouldFail, c.Name, fix+thenStart(c), "its next start would fail: "+format, args...)
	}
	if c.LastResort {
		// With no setting to put back, only a start by its launcher can show that the cause is gone.
		severity := finding.Warning
		if len(c.Overrides) == 0 {
			severity = finding.Blocker
		}
		findings.Add(severity, finding.LastResort, c.Name,
			"Correct the cause, then stop it with pg_ctl and start it in the usual way. To stop it: `"+
				cluster.StopCommand(c.Cluster)+"`.",
			"it did not start in the usual way, and pghuge has started it with pg_ctl as a last resort")
	}
	switch {
	case c.ConfigErr != nil && !c.TooLarge && !c.Closed:
		fails(correct, "%v", c.ConfigErr)
	case c.Need.Rejected:
		fails(correct, "%v", c.Need.Err)
	case c.Need.Err != nil:
		findings.Warn(finding.SizingFailed, c.Name, "",
			"cannot measure it, so cannot tell whether its next start would work: %v", c.Need.Err)
	default:
		for _, fault := range c.StartCheck.Faults {
			fails(correct, "%v", fault)
		}
		if s, other := c.OtherMemoryType(); other && c.Mode == pgconf.On {
			fails(policies.UseMmap, "huge_pages = on needs shared_memory_type = mmap, and %s sets another type", c.Where(s))
		}
		if _, offered := f.Kernel.Pool(c.ConfiguredSize); !offered && c.Mode == pgconf.On {
			fails("Set huge_pages = try.", "huge_pages is on, and this kernel has no pages of the size that it asks for")
		}
	}
	return findings
}

// checkRecovery covers the crash of a backend: the postmaster then frees its segment and maps it anew, and no hook runs.
func checkRecovery(f policies.Facts, policy config.Policy, c *policies.ClusterGoal, remedy remedy) (findings finding.List) {
	if c.Server == nil || !c.Server.Huge {
		return nil
	}
	p, _ := f.Kernel.Pool(c.Server.Segment.PageSize)
	why := fmt.Sprintf("the %s pool was shrunk to %d pages while %d are in use", p.Size, p.Pages(), p.Held())
	pins := size.Pages(min(c.RingSets, 1)) * c.Need.Pinned(p.Size)
	spare := policies.Spare(p)
	if spare >= pins {
		return nil
	}
	fix := remedy.pages(c, p.Size, ", which grows the pool")
	if spare+f.Safeguards.Overcommit[p.Size] >= pins {
		findings.Warn(finding.OnDemand, c.Name, fix, "a crash recovery %s: %d pages are in use, the pool has %d%s",
			reliesOnDemand(pins-spare), p.Held(), p.Pages(), otherWriter(f, p))
		return findings
	}
	if spare >= 0 {
		why = fmt.Sprintf("with io_uring each keeps up to %s from the pool, whose margin is down to %d",
			p.Size.Count(pins), spare)
	} else {
		why += otherWriter(f, p)
		fix = fix + " Find out what shrank it."
	}
	startedWithOurOn := c.Recorded && c.MayEdit(policy) && !c.Degraded
	switch {
	// The server goes by the value that it started with, which for one of ours was on, whatever the file says by now.
	case c.Mode == pgconf.On || startedWithOurOn:
		findings.Block(finding.RecoveryWouldFail, c.Name, fix, "a crash recovery would fail: %s", why)
	default:
		findings.Warn(finding.WouldFallBack, c.Name, fix, "a crash recovery would put it on small pages: %s", why)
	}
	return findings
}

func reliesOnDemand(pages size.Pages) string {
	return fmt.Sprintf("relies on the kernel to add %s on demand, which it may not find", plural.Of(pages, "page"))
}

// otherWriter names the line, if any, that has given a pool its count: a tool that writes one also applies it.
func otherWriter(f policies.Facts, p kernel.Pool) string {
	for _, a := range slices.Backward(f.Sysctl) {
		setsThatCount := a.PageSize(f.Kernel) == p.Size && a.Pages == p.Pages()
		if setsThatCount && !policies.IsOurLine(a) && a.Stage != kernel.Initramfs {
			return fmt.Sprintf(", and %s:%d sets that count", a.Path, a.Line)
		}
	}
	return ""
}

// wants is what the cluster's settings, as they stand, ask of a pool.
func wants(c *policies.ClusterGoal, p *sizing.Pool) size.Pages {
	if c.ConfigErr != nil || c.Mode == pgconf.Off || c.ConfiguredSize != p.Size {
		return 0
	}
	return p.Size.Cover(c.Bytes)
}

// fallsBack reports whether a start without its pages would be on small ones, through try or through the hook.
func fallsBack(f policies.Facts, c *policies.ClusterGoal) bool {
	return c.Mode != pgconf.On || c.Hooked && c.MayDegrade(f)
}

// checkStarts restarts each cluster in thought. What one takes of the spare pages, the next cannot have.
func checkStarts(f policies.Facts, judged []*policies.ClusterGoal, p *sizing.Pool, remedy remedy) (findings finding.List) {
	spare := policies.Spare(p.Pool)
	for _, c := range judged {
		need := wants(c, p)
		holds := c.Server.Holds(p.Size)
		holds += min(sizing.Pinned(c.Cluster, p.Size), max(p.Held()-policies.Holdings(judged, p.Size), 0))
		hasNoneToLose := c.Mode != pgconf.On && holds == 0
		// A cluster on try that has no huge pages now has none to lose.
		if need == 0 || hasNoneToLose || c.Closed {
			continue
		}
		if need <= spare+holds {
			spare -= max(need-holds, 0)
			continue
		}
		lack := fmt.Sprintf("it needs %s and could get %d", p.Size.Count(need), max(spare+holds, 0))
		obstacle := "no start hook refits the pool"
		when := " before it restarts"
		if c.Hooked {
			obstacle = refitObstacle(f, c, p)
		}
		if obstacle == "" {
			findings.Note(finding.HookRefits, c.Name, "", "the start hook will grow the pool at its next start: %s", lack)
			continue
		}
		if c.Server == nil {
			when = ""
		}
		switch fix := remedy.pages(c, p.Size, when); {
		case need <= spare+holds+f.Safeguards.Overcommit[p.Size]:
			findings.Warn(finding.OnDemand, c.Name, fix, "its next start %s: %s", reliesOnDemand(need-holds-spare), lack)
			spare -= max(need-holds, 0)
		case fallsBack(f, c):
			findings.Warn(finding.WouldFallBack, c.Name, fix,
				"its next start would be on small pages: %s, and %s", lack, obstacle)
		default:
			if !remedy.starts(c) {
				fix += thenStart(c)
			}
			findings.Block(finding.StartWouldFail, c.Name, fix, "its next start would fail: %s, and %s", lack, obstacle)
		}
	}
	return findings
}

// checkCgroups holds the clusters that insist on huge pages to the limits that an apply would.
func checkCgroups(f policies.Facts, all, judged []*policies.ClusterGoal) (findings finding.List) {
	for _, c := range judged {
		for _, found := range policies.FitCgroups(all, func(other *policies.ClusterGoal) bool { return other == c && c.Mode == pgconf.On }) {
			switch {
			case found.Severity != finding.Blocker:
				findings = append(findings, found)
			case fallsBack(f, c):
				findings.Warn(finding.WouldFallBack, c.Name, found.Fix,
					"its next start would be on small pages: %s", found.Message)
			default:
				findings.Block(finding.StartWouldFail, c.Name, found.Fix+thenStart(c),
					"its next start would fail: %s", found.Message)
			}
		}
	}
	return findings
}

// refitObstacle asks the hook's own decision what would keep it from making room, and is "" if nothing would.
func refitObstacle(f policies.Facts, c *policies.ClusterGoal, p *sizing.Pool) string {
	if blockers := policies.Refit(afterStop(f, c), c.Unit, policies.Barely).Blockers(); len(blockers) > 0 {
		return "the start hook would refuse: " + blockers[0].Message
	}
	if p.Size > f.Kernel.DefaultSize {
		return fmt.Sprintf("the start hook cannot count on finding %s pages on a running host", p.Size)
	}
	return ""
}

// afterStop is the host as the start hook would find it.
func afterStop(f policies.Facts, c *policies.ClusterGoal) policies.Facts {
	if c.Server == nil {
		return f
	}
	stopped := *c.Observed
	stopped.Server = nil
	f.Clusters = slices.Clone(f.Clusters)
	f.Kernel.Pools = slices.Clone(f.Kernel.Pools)
	f.Clusters[slices.Index(f.Clusters, c.Observed)] = &stopped
	memory := &f.Kernel.Memory
	if segment := c.Server.Segment; !c.Server.Huge {
		memory.Available += segment.Resident
		memory.Committed -= segment.Length
	}
	for i := range f.Kernel.Pools {
		p := &f.Kernel.Pools[i]
		freed := c.Server.Holds(p.Size)
		gone := min(freed, p.Surplus)
		p.Total -= gone
		p.Surplus -= gone
		p.Free = p.Free + freed - gone
		memory.Available += p.Size.Times(gone)
	}
	return f
}
