package policies

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// remedy finds the fixes of a checkup. It plans the apply that it would name, so as to name none that would not help.
type remedy struct {
	request Request
	plan    func() Decision
}

// newRemedy plans only once a fix is asked for. The apply restarts nothing: a monitor's alarm is no reason for that.
func newRemedy(f Facts, o Options) remedy {
	r := Request{Options: o, NoRestart: true}
	return remedy{r, sync.OnceValue(func() Decision { return Decide(f, r) })}
}

// pages is the fix for a pool that is short. purpose ends the sentence that names the apply.
func (r remedy) pages(c *cluster, pageSize size.PageSize, purpose string) string {
	d, apply := r.plan(), fmt.Sprintf("run `%s`%s.", applyCommand(r.request), purpose)
	if i := slices.IndexFunc(d.Findings, lacksRAM); i >= 0 {
		return d.Findings[i].Fix
	}
	if blockers := d.Blockers(); len(blockers) > 0 {
		return fmt.Sprintf("An apply would be refused: %s. %s Then %s", blockers[0].Text(), blockers[0].Fix, apply)
	}
	if !slices.ContainsFunc(d.Pools, func(p PoolPlan) bool { return p.Size == pageSize && p.Managed }) {
		return fmt.Sprintf("No apply sizes this pool while the policy skips %s. Remove skip = true, then %s", c.Name, apply)
	}
	return "R" + apply[1:]
}

// boot is the fix for a next boot that would not bring the pages.
func (r remedy) boot(c *cluster, pageSize size.PageSize) string {
	d := r.plan()
	i := slices.IndexFunc(d.Findings, func(f Finding) bool { return f.ID == finding.NotPersisted })
	if i < 0 || d.Blocked() {
		return r.pages(c, pageSize, "")
	}
	return d.Findings[i].Fix
}

// withStarts ends the fixes for a server that is down already with the command that starts it.
func withStarts(judged []*cluster, findings finding.List) finding.List {
	for _, c := range judged {
		start := postgres.StartCommand(c.Cluster)
		for i, f := range findings {
			if f.ID == finding.StartWouldFail && f.Cluster == c.Name && c.Server == nil && !c.MayRun && start != "" &&
				!strings.Contains(f.Fix, start) {
				findings[i].Fix += " Then start it: `" + start + "`."
			}
		}
	}
	return findings
}
