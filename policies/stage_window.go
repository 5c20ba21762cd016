package policies

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/plan"
)

// outsideWindow says why a stop has to wait for the window, or is "". The undo of a failure never does.
func outsideWindow(f Facts, g goal) string {
	if g.urgent {
		return ""
	}
	return g.request.Options.Window().Closed(f.Now)
}

// schedule makes a decision for now, and leaves the restarts that only the moment forbids for the window.
// job says what is being asked, and stays which of the servers that are scheduled already this run leaves so.
func schedule(
	f Facts, job Scheduled, decide func(Facts, Options) Decision, stays func(Decision, Scheduled, string) bool,
) Decision {
	d := decide(f, job.Options)
	whole, before := d, f.State.Scheduled
	if job.Window = job.Options.Window(); job.Window.Limits() && d.RestartPending && (f.Postponed == nil || f.Shown != nil) {
		open, options := f, job.Options
		open.Postponed, options.Flags.Window = nil, window.Any
		whole = decide(open, options)
	}
	if d.Blocked() && whole.Blocked() {
		return whole // its advice counts on the restarts
	}
	job.DataDirs, job.Settings = nil, map[string]map[string]string{}
	var names []string
	for i, c := range d.Clusters {
		if c.RestartPending && whole.Stops(c.DataDir) {
			job.DataDirs, names = append(job.DataDirs, c.DataDir), append(names, c.Name)
			job.Settings[c.DataDir] = c.Digests()
			if shown, has := f.Shown[c.DataDir]; has {
				job.Settings[c.DataDir] = shown
			}
			// These two are this run's own to change, and a step would show another's change of them.
			delete(job.Settings[c.DataDir], "huge_pages")
			delete(job.Settings[c.DataDir], "huge_page_size")
			d.Clusters[i].Gate, d.Clusters[i].Clients = whole.Clusters[i].Gate, whole.Clusters[i].Clients
		}
	}
	jobs := keeping(before, func(s Scheduled, dir string) bool { return !job.covers(dir) && stays(d, s, dir) })
	summary := "cancel the scheduled restart"
	if names != nil {
		if d.Blocked() {
			// The pool fits only once the server has stopped, so nothing is safe now.
			d.Steps, d.State, d.Findings = nil, f.State, finding.List(d.Findings).Of(Warning)
		}
		d.Findings = append(laterFindings(whole, names), d.Findings...).Sorted()
		job.Steps = remaining(whole.Steps, d.Steps)
		at := slices.IndexFunc(jobs, func(s Scheduled) bool { return s.DataDirs[0] > job.DataDirs[0] })
		jobs = slices.Insert(jobs, (at+len(jobs)+1)%(len(jobs)+1), job)
		summary = fmt.Sprintf("schedule the restart of %s for the window %s", strings.Join(names, ", "), job.Window)
	}

	step := f.Timer.Follow(jobs)
	if !sameJobs(jobs, before) {
		step = f.Timer.step(jobs)
		step.Summary, step.DataDirs = summary, job.DataDirs
	}
	if d.State.Scheduled, d.whole = jobs, &whole; step != nil {
		d.Steps = append(slices.Clip(d.Steps), step)
	}
	showDue(f, jobs, &d)
	return d
}

// laterFindings is what the gate says of restarts that are left for the window, for the operator to approve.
// Today's work in progress will be over by then, and a blocker may be.
func laterFindings(whole Decision, names []string) (findings finding.List) {
	for _, f := range whole.Findings {
		passing := slices.Contains([]ID{
			finding.BackupRunning, finding.WorkRunning, finding.ReplayPaused, finding.StopWouldStall,
		}, f.ID)
		if !passing && (slices.Contains(names, f.Cluster) || f.ID == finding.MemoryOverlap) {
			if f.Severity == Blocker {
				f.Severity = Warning
			}
			findings = append(findings, f)
		}
	}
	return findings
}

// remaining identifies the steps of the whole that are not among those of now. It keeps no content of a file.
func remaining(whole, now []actions.Step) (rest []plan.Fingerprint) {
	done := plan.Fingerprints(now)
	for _, step := range plan.Fingerprints(whole) {
		i := slices.IndexFunc(done, func(f plan.Fingerprint) bool { return f.Summary == step.Summary && f.Diff == step.Diff })
		if i >= 0 {
			done = slices.Delete(done, i, i+1)
			continue
		}
		rest = append(rest, plan.Fingerprint{Kind: step.Kind, Target: step.Target, Summary: step.Summary, Intent: step.Intent})
	}
	return rest
}

// Decide plans an apply: every chosen cluster is to be on huge pages, now and after a boot.
func Decide(f Facts, r Request) Decision {
	if r.Unattended || r.Only != nil {
		return decideApply(f, r)
	}
	return schedule(f, Scheduled{Options: r.Options, Bare: r.Bare},
		func(f Facts, o Options) Decision {
			r.Options = o
			return decideApply(f, r)
		},
		func(d Decision, s Scheduled, dataDir string) bool {
			return slices.ContainsFunc(d.Clusters, func(c ClusterPlan) bool {
				return c.DataDir == dataDir && (!c.Selected || c.RestartPending && !s.Rollback)
			})
		})
}

// Undo plans the way back: the host is to be as it was. That is not the steps reversed, but a plan from today's facts.
func Undo(f Facts, r Reversal) Decision {
	if r.Failed || r.Only != nil {
		d := decideUndo(f, r)
		if d.State.Scheduled = f.State.Scheduled; r.Failed {
			d.State.Scheduled = r.Before.State.Scheduled
			if step := f.Timer.Follow(d.State.Scheduled); step != nil && !r.Unattended {
				d.Steps = append(d.Steps, step)
			}
		}
		return d
	}
	return schedule(f, Scheduled{Options: r.Options, Rollback: true, All: r.All},
		func(f Facts, o Options) Decision {
			r.Options = o
			return decideUndo(f, r)
		},
		func(d Decision, s Scheduled, dataDir string) bool {
			if s.Rollback {
				return slices.Contains(d.State.Leaving, dataDir)
			}
			// What an earlier apply has scheduled is not this rollback's to take back.
			_, managed := d.State.Managed(dataDir)
			return managed && scheduledFor(r.Before.State.Scheduled, dataDir) != nil && !actions.Touch(r.Steps, dataDir)
		})
}
