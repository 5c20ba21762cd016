package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/gate"
	"github.com/pghuge/pghuge/policies/state"
)

// GiveAnotherWindow is the fix for a window of one date that has passed.
const GiveAnotherWindow = "Run the same command with another --window, or with --window any to restart it now."

// inWindow declines the stop of a server whose maintenance window is closed.
func inWindow(f Facts, g goal, c *ClusterGoal) gate.Verdict {
	w := f.State.WindowFor(g.request.Options, c.DataDir)
	if w.Passed(f.Now) {
		return gate.Declined(w.Closed(f.Now), GiveAnotherWindow)
	}
	if closed := w.Closed(f.Now); closed != "" {
		return gate.Declined(closed, "")
	}
	return gate.Pass()
}

// schedule makes a decision for now, and leaves the restarts that only the moment forbids for their windows.
// asked says what is being asked, and stays which of the servers that are scheduled already this run leaves so.
func schedule(
	f Facts, asked state.Scheduled, decide func(Facts, config.Options) Decision, stays func(Decision, state.Scheduled, string) bool,
) Decision {
	d := decide(f, asked.Options)
	whole := d
	before := f.State.Scheduled
	waits := func(c ClusterPlan) bool {
		w := f.State.WindowFor(asked.Options, c.DataDir)
		return c.RestartPending && w.Limits() && !w.Passed(f.Now)
	}
	if slices.ContainsFunc(d.Clusters, waits) && (f.Postponed == nil || f.Shown != nil) {
		open := f
		options := asked.Options
		open.Postponed = map[string]string{}
		for _, c := range d.Clusters {
			if !waits(c) {
				open.Postponed[c.DataDir] = f.Postponed[c.DataDir]
			}
		}
		options.Flags.Window = window.Any
		whole = decide(open, options)
	}
	if d.Blocked() && whole.Blocked() {
		return whole // the advice of the whole plan counts on the restarts
	}
	if d.Blocked() && slices.ContainsFunc(d.Clusters, func(c ClusterPlan) bool { return d.Stops(c.DataDir) }) {
		// The servers fit only if they restart together, and their windows differ.
		showDue(f, asked.Options.Policy, before, &d)
		return d
	}

	var later []ClusterPlan
	for i, c := range d.Clusters {
		if c.RestartPending && whole.Stops(c.DataDir) {
			later = append(later, c)
			d.Clusters[i].Gate = whole.Clusters[i].Gate
			d.Clusters[i].Clients = whole.Clusters[i].Clients
		}
	}
	if later != nil && d.Blocked() {
		// The pool fits only once the server has stopped, so nothing is safe now.
		d.Steps = nil
		d.State = f.State
		d.Findings = finding.List(d.Findings).Of(finding.Warning)
	}
	d.Findings = append(laterFindings(whole, later), d.Findings...).Sorted()

	wanted := jobsFor(f, asked, later)
	for i, job := range wanted {
		wanted[i].Steps = remaining(stepsOf(job, whole.Steps), d.Steps)
	}
	jobs := state.KeepJobs(before, func(s state.Scheduled, dir string) bool {
		if job := state.JobFor(wanted, dir); job != nil {
			return s.Approves(*job, dir)
		}
		if s.Restart != "" { // any stop settles a job of `pghuge restart`
			return !d.Stops(dir)
		}
		return stays(d, s, dir)
	})
	added := state.KeepJobs(wanted, func(_ state.Scheduled, dir string) bool { return state.JobFor(jobs, dir) == nil })
	jobs = append(jobs, added...)
	if added != nil {
		slices.SortFunc(jobs, func(a, b state.Scheduled) int { return cmp.Compare(a.DataDirs[0], b.DataDirs[0]) })
	}

	step := f.Timer.Follow(jobs)
	if !state.SameJobs(jobs, before) {
		step = f.Timer.step(jobs)
		describeSchedule(step, added, later)
	}
	if step != nil {
		d.Steps = append(slices.Clip(d.Steps), step)
	}
	d.State.Scheduled = jobs
	d.whole = &whole
	showDue(f, asked.Options.Policy, jobs, &d)
	return d
}

// jobsFor has one job, still without steps, for each window that the clusters wait for.
func jobsFor(f Facts, asked state.Scheduled, clusters []ClusterPlan) (jobs []state.Scheduled) {
	for _, c := range clusters {
		job := asked
		job.Window = f.State.WindowFor(asked.Options, c.DataDir)
		if earlier := state.JobFor(f.State.Scheduled, c.DataDir); earlier != nil {
			// A window that a flag gave goes on beating the policy's.
			job.Options.Flags.Window = cmp.Or(job.Options.Flags.Window, earlier.Options.Flags.Window)
		}
		i := slices.IndexFunc(jobs, func(s state.Scheduled) bool {
			return s.Window == job.Window && s.Options.Flags.Window == job.Options.Flags.Window
		})
		if i < 0 {
			i = len(jobs)
			job.Settings = map[string]map[string]string{}
			job.Servers = map[string]cluster.ServerID{}
			jobs = append(jobs, job)
		}
		settings, shown := f.Shown[c.DataDir]
		if !shown {
			settings = c.Digests()
		}
		// This run changes these two settings itself. Someone else's change of them would show as a step.
		delete(settings, "huge_pages")
		delete(settings, "huge_page_size")
		jobs[i].Settings[c.DataDir] = settings
		if job.Restart != "" {
			jobs[i].Servers[c.DataDir] = c.Server.ID()
		}
		jobs[i].DataDirs = append(jobs[i].DataDirs, c.DataDir)
	}
	return jobs
}

// stepsOf leaves out the stops and starts of the servers that are not the job's.
func stepsOf(job state.Scheduled, steps []actions.Step) []actions.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(step actions.Step) bool {
		service, ok := step.(*actions.Service)
		return ok && !job.Covers(service.Instance.DataDir)
	})
}

// describeSchedule says what a step adds to the schedule. One that adds nothing cancels.
func describeSchedule(step *actions.Schedule, added []state.Scheduled, clusters []ClusterPlan) {
	var parts []string
	for _, job := range added {
		var names []string
		for _, c := range clusters {
			if job.Covers(c.DataDir) {
				names = append(names, c.Name)
			}
		}
		parts = append(parts, fmt.Sprintf("of %s for the window %s", strings.Join(names, ", "), job.Window))
		step.DataDirs = append(step.DataDirs, job.DataDirs...)
	}
	step.Summary = "cancel the scheduled restart"
	if parts != nil {
		step.Summary = "schedule the restart " + strings.Join(parts, ", and ")
	}
}

// laterFindings is what the gate says of restarts that are left for the window, for the operator to approve.
// Today's work in progress will be over by then, and a blocker may be.
func laterFindings(whole Decision, later []ClusterPlan) (findings finding.List) {
	if later == nil {
		return nil
	}
	for _, f := range whole.Findings {
		passing := slices.Contains([]finding.ID{
			finding.BackupRunning, finding.WorkRunning, finding.WorkUnknown, finding.WorkCut,
			finding.ReplayPaused, finding.StopWouldStall,
		}, f.ID)
		ofLater := slices.ContainsFunc(later, func(c ClusterPlan) bool { return c.Name == f.Cluster })
		if !passing && (ofLater || f.ID == finding.MemoryOverlap) {
			if f.Severity == finding.Blocker {
				f.Severity = finding.Warning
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
		i := slices.IndexFunc(done, func(f plan.Fingerprint) bool { return f.Same(step) && f.Diff == step.Diff })
		if i >= 0 {
			done = slices.Delete(done, i, i+1)
			continue
		}
		step.Digest = ""
		step.Diff = ""
		rest = append(rest, step)
	}
	return rest
}
