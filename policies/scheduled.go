package policies

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/shell"
	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/state"
)

// Timer is what runs the scheduled restarts.
type Timer struct {
	// Command is the words to run. Quoted has them for a unit, and is nil without systemd.
	Command, Quoted []string
	// Err says why no unit may run them.
	Err error
	// Unit and Service are the files that are there, and Runs says that the timer is enabled and started.
	Unit, Service []byte
	Runs          bool
}

func (t Timer) Usable() bool { return t.Quoted != nil && t.Err == nil }

// Covers reports whether the timer's file has every try of a job.
func (t Timer) Covers(job state.Scheduled) bool {
	return !slices.ContainsFunc(job.Window.Calendar(), func(line string) bool {
		return !bytes.Contains(t.Unit, []byte("="+line+"\n"))
	})
}

// Digests has one of each setting's value by name, and of each AuthFile by path. Either may hold a password.
func (c ClusterPlan) Digests() map[string]string {
	values := map[string]string{}
	for _, s := range c.Config.Settings {
		values[s.Name] = plan.Digest([]byte(s.Value))[:16]
	}
	for path, file := range c.Activity.AuthFiles {
		values[path] = plan.Digest(file.Content)[:16]
	}
	return values
}

// Whole is the decision as it would be inside the window. That is what an approval covers.
func (d Decision) Whole() Decision { return *cmp.Or(d.whole, &d) }

// Stops reports whether a step stops the server in dataDir.
func (d Decision) Stops(dataDir string) bool {
	return slices.ContainsFunc(d.Steps, func(step actions.Step) bool {
		service, ok := step.(*actions.Service)
		return ok && service.Verb != actions.Start && service.Instance.DataDir == dataDir
	})
}

func (d Decision) clusterIn(dataDir string) *ClusterPlan {
	if i := slices.IndexFunc(d.Clusters, func(c ClusterPlan) bool { return c.DataDir == dataDir }); i >= 0 {
		return &d.Clusters[i]
	}
	return nil
}

// Observed reports whether the decision was made on a host's facts. An empty decision says nothing of any server.
func (d Decision) Observed() bool { return len(d.Clusters)+len(d.Pools) > 0 }

// HoldBack refuses the decision of a scheduled run, if there is a reason why.
func HoldBack(job state.Scheduled, d Decision, why error) Decision {
	if why == nil {
		return d
	}
	findings := finding.List(d.Findings)
	findings.Block(finding.RestartHeld, "", ApproveAgain(job), "this is not what was approved: %v", why)
	d.Findings = findings.Sorted()
	return d
}

// ApproveAgain is the fix for a scheduled restart that is held back.
func ApproveAgain(s state.Scheduled) string {
	return fmt.Sprintf("Run `%s` to see the plan and approve it again. It restarts only inside the window.", scheduledCommand(s))
}

// AskAgain is the fix for a scheduled restart whose one date has passed.
func AskAgain(s state.Scheduled) string {
	return fmt.Sprintf("Drop it with `%s`, give it another --window, or restart it now with `%s --window any`.",
		cancelCommand(s), scheduledCommand(s))
}

func cancelCommand(s state.Scheduled) string {
	chosen := config.Flags{Clusters: s.Options.Flags.Clusters, PGData: s.Options.Flags.PGData}
	return commandLine("cancel", Request{Options: config.Options{Flags: chosen}})
}

// Needs reports whether any of the job's servers still has a restart to come. A reboot, say, makes that needless.
func (d Decision) Needs(s state.Scheduled) bool {
	return slices.ContainsFunc(d.Clusters, func(c ClusterPlan) bool {
		return s.Covers(c.DataDir) && (c.RestartPending || d.Stops(c.DataDir))
	})
}

// Try is how a scheduled run went.
type Try struct {
	// Host is how the host stands afterwards, and WhyPending is that of the run's decision.
	Host       Decision
	WhyPending map[string]string
	// Failure says why the run was refused or has failed, and is "" if it was neither.
	Failure string
	// Outage says that the run has cost one.
	Outage bool
}

// Tried is the state after a try of job. The job stays, with the reason, for each server that is not known to be done.
// One that has cost an outage and failed is not tried again, since that would cost another.
func Tried(s state.State, job state.Scheduled, try Try) state.State {
	failed := try.Failure != ""
	var reasons []string
	s.Scheduled = state.KeepJobs(s.Scheduled, func(_ state.Scheduled, dir string) bool {
		if !job.Covers(dir) || failed || !try.Host.Observed() {
			return true
		}
		c := try.Host.clusterIn(dir)
		_, managed := s.Managed(dir)
		switch {
		case c == nil && !managed:
			return false
		case c == nil || c.MayRun || c.ConfigErr != nil:
			reasons = append(reasons, "cannot see whether the server in "+dir+" needs it")
			return true
		}
		if why, known := try.WhyPending[dir]; known && c.RestartPending {
			reasons = append(reasons, why)
		}
		return c.RestartPending
	})
	if failed {
		reasons = []string{try.Failure}
	}
	for i, left := range s.Scheduled {
		if job.Covers(left.DataDirs[0]) {
			s.Scheduled[i].Held = strings.Join(state.Union(reasons, nil), "; ")
			s.Scheduled[i].Failed = failed && try.Outage
		}
	}
	return s
}

// Follow is the step that makes the timer fire for these and no others, and is nil if it does so already.
func (t Timer) Follow(jobs []state.Scheduled) *actions.Schedule {
	step := t.step(jobs)
	wouldNotFire := step.Timer != nil && (!step.Service.Same(t.Service) || !t.Runs)
	if !step.Timer.Same(t.Unit) || wouldNotFire {
		return step
	}
	return nil
}

func (t Timer) step(jobs []state.Scheduled) *actions.Schedule {
	var calendar []string
	for _, s := range jobs {
		if !s.Failed {
			calendar = state.Union(calendar, s.Window.Calendar())
		}
	}
	step := &actions.Schedule{Summary: "remove " + systemd.WindowTimer}
	if calendar != nil && t.Usable() {
		step.Timer, step.Service = systemd.WindowUnits(calendar, t.Quoted)
		step.Summary = "set " + systemd.WindowTimer
	}
	return step
}

// DropDue takes back the next window that was promised to the servers of a job which has just failed.
func (d *Decision) DropDue(job state.Scheduled) {
	for i, c := range d.Clusters {
		if job.Covers(c.DataDir) {
			d.Clusters[i].Window = ""
			d.Clusters[i].Due = time.Time{}
		}
	}
}

// showDue gives each restart that is pending and scheduled its time, and says what will make it happen.
func showDue(f Facts, today config.Policy, jobs []state.Scheduled, d *Decision) {
	for i, c := range d.Clusters {
		s := state.JobFor(jobs, c.DataDir)
		if s == nil || !c.RestartPending {
			continue
		}
		if !s.Failed && !s.Window.Passed(f.Now) {
			d.Clusters[i].Window = s.Window
			d.Clusters[i].Due = s.Window.Next(f.Now)
		}
		own := *s
		if len(jobs) > 1 && !s.Rollback {
			// The advice must not lift the windows of the others.
			own.Options.Flags.Clusters = []string{c.Name}
			own.Options.Flags.PGData = nil
		}
		for j, found := range d.Findings {
			if found.ID == finding.RestartOwed && found.Cluster == c.Name {
				d.Findings[j].Fix = dueAdvice(f, today, own)
			}
		}
	}
}

// dueAdvice says when the restart comes, and how to have it now.
func dueAdvice(f Facts, today config.Policy, s state.Scheduled) string {
	now := fmt.Sprintf("`%s --window any` restarts it now.", scheduledCommand(s))
	switch {
	case today.NeverRestart:
		return `Its scheduled restart cannot happen while restart.mode is "never". Change that, or restart it yourself.`
	case s.Window.Passed(f.Now):
		return AskAgain(s)
	case s.Failed || s.Outdated(today) != nil:
		return ApproveAgain(s) + " " + now
	}
	advice := fmt.Sprintf("It is due on %s, unless `%s` drops it. %s", s.Window.Next(f.Now).Format(window.Layout), cancelCommand(s), now)
	if f.Timer.Usable() {
		return advice
	}
	why := "there is no systemd"
	if f.Timer.Err != nil {
		why = f.Timer.Err.Error()
	}
	return fmt.Sprintf("%s No timer is set, since %s. Put this in root's crontab (`crontab -e`): %s", advice, why,
		s.Window.Cron(f.Timer.Command))
}

// scheduledCommand asks for the same again: for the same clusters, and with the flags that allowed their restart.
func scheduledCommand(s state.Scheduled) string {
	flags := s.Options.Flags
	verb := "apply"
	if s.Rollback {
		verb = "rollback"
	}
	var more []string
	if s.All {
		more = append(more, "--all")
	}
	if flags.PatroniLeader != "" {
		more = append(more, "--patroni-leader", string(flags.PatroniLeader))
	}
	if flags.Repmgr != "" {
		more = append(more, "--repmgr", string(flags.Repmgr))
	}
	if flags.WhenBusy != "" {
		more = append(more, "--when-busy", string(flags.WhenBusy))
	}
	for _, name := range flags.Accept {
		more = append(more, "--accept", shell.Word(name))
	}
	return commandLine(verb, Request{Options: s.Options, Restart: s.Restart}, more...)
}
