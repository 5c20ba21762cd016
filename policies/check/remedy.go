package check

import (
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/sizing"
)

// remedy finds the fixes of a checkup. It plans the apply that it would name, so as to name none that would not help.
type remedy struct {
	facts   policies.Facts
	options config.Options
	// plans has those that have been made, by their command line.
	plans map[string]policies.Decision
}

func newRemedy(f policies.Facts, o config.Options) remedy {
	return remedy{f, o, map[string]policies.Decision{}}
}

// plan is the apply for a cluster's pages. A monitor's alarm is no reason to restart a server, or to take in another.
func (r remedy) plan(c *policies.ClusterGoal) (command string, d policies.Decision) {
	request := policies.Request{Options: r.options, NoRestart: true, Managed: c.Recorded}
	if !c.Recorded && len(r.facts.Clusters) > 1 {
		request.Options.Flags.Clusters = []string{c.Name}
		request.Options.Flags.PGData = nil
	}
	command = policies.ApplyCommand(request)
	if _, made := r.plans[command]; !made {
		r.plans[command] = policies.Decide(r.facts, request)
	}
	return command, r.plans[command]
}

// pages is the fix for a pool that is short. purpose ends the sentence that names the apply.
func (r remedy) pages(c *policies.ClusterGoal, pageSize size.PageSize, purpose string) string {
	command, d := r.plan(c)
	apply := fmt.Sprintf("`%s`%s.", command, purpose)
	if i := slices.IndexFunc(d.Findings, sizing.LacksRAM); i >= 0 {
		return d.Findings[i].Fix
	}
	if blockers := d.Blockers(); len(blockers) > 0 {
		return fmt.Sprintf("An apply would be refused: %s. %s Then run %s", blockers[0].Text(), blockers[0].Fix, apply)
	}
	if !slices.ContainsFunc(d.Pools, func(p sizing.PoolPlan) bool { return p.Size == pageSize && p.Managed }) {
		return fmt.Sprintf("No apply sizes this pool while the policy skips %s. Remove skip = true, then run %s", c.Name, apply)
	}
	return "Run " + apply
}

// boot is the fix for a next boot that would not bring the pages.
func (r remedy) boot(c *policies.ClusterGoal, pageSize size.PageSize) string {
	_, d := r.plan(c)
	i := slices.IndexFunc(d.Findings, func(f finding.Finding) bool { return f.ID == finding.NotPersisted })
	if i < 0 || d.Blocked() {
		return r.pages(c, pageSize, "")
	}
	return d.Findings[i].Fix
}

// thenStart ends the fix for a server that is down already with the command that starts it.
func thenStart(c *policies.ClusterGoal) string {
	start := launchers.StartCommand(c.Cluster)
	if c.Server != nil || c.MayRun || start == "" {
		return ""
	}
	return " Then start it: `" + start + "`."
}

// starts reports whether the fix for a pool that is short has the command that starts the cluster already.
func (r remedy) starts(c *policies.ClusterGoal) bool {
	_, d := r.plan(c)
	return d.AdvisesStart(c.DataDir)
}
