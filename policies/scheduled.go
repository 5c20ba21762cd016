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
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/plan"
)

// Scheduled is the rest of an apply or a rollback, approved and left for a maintenance window.
type Scheduled struct {
	Window window.Window `json:"window"`
	// DataDirs has the servers that it may stop. No two have one in common.
	DataDirs []string `json:"data_dirs"`
	Options  Options  `json:"options"`
	Rollback bool     `json:"rollback,omitempty"`
	All      bool     `json:"all,omitempty"`
	Bare     bool     `json:"bare,omitempty"`
	// Steps and Settings are what was approved: the steps that remain, and each server's Digests.
	Steps    []plan.Fingerprint           `json:"steps"`
	Settings map[string]map[string]string `json:"settings"`
	// Held says why the last try left a restart owed, and Failed that there is to be no other.
	Held   string `json:"held,omitempty"`
	Failed bool   `json:"failed,omitempty"`
}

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

func (t Timer) usable() bool { return t.Quoted != nil && t.Err == nil }

// Window is the one in force.
func (o Options) Window() window.Window { return cmp.Or(o.Flags.Window, o.Policy.Window) }

// Digests has one of each setting's value by name, and of each AuthFile by path. Either may hold a password.
func (c ClusterPlan) Digests() map[string]string {
	values := map[string]string{}
	for _, s := range c.Config.Settings {
		values[s.Name] = plan.Digest([]byte(s.Value))[:16]
	}
	for path, file := range c.Impact.AuthFiles {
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

// Due reports whether it is to be tried now.
func (s Scheduled) Due(now time.Time) bool { return !s.Failed && s.Window.Open(now) }

func (s Scheduled) covers(dataDir string) bool { return slices.Contains(s.DataDirs, dataDir) }

// Outdated says why today's options no longer allow the window that was approved.
func (s Scheduled) Outdated(today Policy) error {
	if w := cmp.Or(s.Options.Flags.Window, today.Window); w.Limits() && w != s.Window {
		return fmt.Errorf("it was approved for the window %s, and restart.window is now %s", s.Window, w)
	}
	return nil
}

// HoldBack refuses its decision, if there is a reason why.
func (s Scheduled) HoldBack(d Decision, why error) Decision {
	if findings := finding.List(d.Findings); why != nil {
		findings.Block(finding.RestartHeld, "", s.again(), "this is not what was approved: %v", why)
		d.Findings = findings.Sorted()
	}
	return d
}

func (s Scheduled) again() string {
	return fmt.Sprintf("Run `pghuge %s` to see the plan, and to approve it for the next window.", s.command())
}

// Needed reports whether any of its servers still has a restart to come. A reboot, say, makes that needless.
func (s Scheduled) Needed(d Decision) bool {
	return slices.ContainsFunc(d.Clusters, func(c ClusterPlan) bool {
		return s.covers(c.DataDir) && (c.RestartPending || d.Stops(c.DataDir))
	})
}

func scheduledFor(jobs []Scheduled, dataDir string) *Scheduled {
	if i := slices.IndexFunc(jobs, func(s Scheduled) bool { return s.covers(dataDir) }); i >= 0 {
		return &jobs[i]
	}
	return nil
}

// keeping leaves each with the servers that keep accepts, and drops one that has none left.
func keeping(jobs []Scheduled, keep func(s Scheduled, dataDir string) bool) (kept []Scheduled) {
	for _, s := range jobs {
		s.DataDirs = slices.DeleteFunc(slices.Clone(s.DataDirs), func(dir string) bool { return !keep(s, dir) })
		if len(s.DataDirs) > 0 {
			kept = append(kept, s)
		}
	}
	return kept
}

// Tried is the state after a try of job. It stays for the servers that still owe a restart, with the reason.
// One that has cost an outage and failed is not tried again, since that would cost another.
func (s State) Tried(job Scheduled, host Decision, findings []Finding, err error, outage bool) State {
	var reasons []string
	s.Scheduled = keeping(s.Scheduled, func(_ Scheduled, dir string) bool {
		i := slices.IndexFunc(host.Clusters, func(c ClusterPlan) bool { return c.DataDir == dir })
		if !job.covers(dir) || err != nil {
			return true
		}
		if i < 0 || !host.Clusters[i].RestartPending {
			return false
		}
		for _, f := range findings {
			if f.ID == finding.RestartOwed && f.Cluster == host.Clusters[i].Name {
				reasons = append(reasons, strings.TrimPrefix(f.Message, "a restart is still owed: "))
			}
		}
		return true
	})
	if err != nil {
		reasons = []string{strings.TrimPrefix(err.Error(), "refused: ")}
	}
	for i, left := range s.Scheduled {
		if job.covers(left.DataDirs[0]) {
			s.Scheduled[i].Held, s.Scheduled[i].Failed = strings.Join(union(reasons, nil), "; "), err != nil && outage
		}
	}
	return s
}

// Follow is the step that makes the timer fire for these and no others, and is nil if it does so already.
func (t Timer) Follow(jobs []Scheduled) *actions.Schedule {
	if step := t.step(jobs); !step.Timer.Same(t.Unit) || step.Timer != nil && (!step.Service.Same(t.Service) || !t.Runs) {
		return step
	}
	return nil
}

func (t Timer) step(jobs []Scheduled) *actions.Schedule {
	var calendar []string
	for _, s := range jobs {
		if !s.Failed {
			calendar = union(calendar, s.Window.Calendar())
		}
	}
	step := &actions.Schedule{Summary: "remove " + systemd.WindowTimer}
	if calendar != nil && t.usable() {
		step.Timer, step.Service = systemd.WindowUnits(calendar, t.Quoted)
		step.Summary = "set " + systemd.WindowTimer
	}
	return step
}

func sameJobs(a, b []Scheduled) bool {
	return len(a) == len(b) && (len(a) == 0 || bytes.Equal(stored.Marshal(a), stored.Marshal(b)))
}

// showDue gives each restart that is owed and scheduled its time, and says what will make it happen.
func showDue(f Facts, jobs []Scheduled, d *Decision) {
	for i, c := range d.Clusters {
		s := scheduledFor(jobs, c.DataDir)
		if s == nil || s.Failed || !c.RestartPending {
			continue
		}
		d.Clusters[i].Window, d.Clusters[i].Due = s.Window, s.Window.Next(f.Now)
		fix := fmt.Sprintf("It is due on %s. `pghuge %s --window any` restarts it now.",
			d.Clusters[i].Due.Format(window.Layout), s.command())
		if !f.Timer.usable() {
			why := "there is no systemd"
			if f.Timer.Err != nil {
				why = f.Timer.Err.Error()
			}
			fix += fmt.Sprintf(" No timer is set, since %s. Put this in root's crontab (`crontab -e`): %s", why,
				s.Window.Cron(f.Timer.Command))
		}
		for j, found := range d.Findings {
			if found.ID == finding.RestartOwed && found.Cluster == c.Name {
				d.Findings[j].Fix = fix
			}
		}
	}
}

func (s Scheduled) command() string {
	switch {
	case s.All:
		return "rollback --all"
	case s.Rollback:
		return "rollback"
	}
	return "apply"
}

// checkScheduled says why a scheduled restart has not happened, or will not.
func checkScheduled(f Facts, o Options, judged []*cluster) (findings finding.List) {
	for _, c := range judged {
		s := scheduledFor(f.State.Scheduled, c.DataDir)
		if s == nil || !c.offItsPages() && !c.leaves || s.Rollback && !c.leaves {
			continue
		}
		again := s.again()
		switch outdated := s.Outdated(o.Policy); {
		case s.Failed:
			findings.Warn(finding.RestartHeld, c.Name, again,
				"its scheduled restart has failed, and is not tried again: %s", s.Held)
		case outdated != nil:
			findings.Warn(finding.RestartHeld, c.Name, again, "its scheduled restart is held back: %v", outdated)
		case f.Timer.usable() && !f.Timer.Runs:
			findings.Warn(finding.RestartHeld, c.Name, again,
				"its scheduled restart will not happen: %s is not there, not enabled or not started", systemd.WindowTimer)
		case s.Held != "":
			findings.Warn(finding.RestartHeld, c.Name, "It is tried again. If the cause is to stay: "+again,
				"its scheduled restart was held back: %s", s.Held)
		}
	}
	return findings
}
