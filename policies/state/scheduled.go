package state

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/config"
)

// Occasion is what makes `pghuge restart` restart a server. It is "" for every other command.
type Occasion string

const (
	// WhenNeeded is anything that only a restart activates.
	WhenNeeded Occasion = "needed"
	// WhenReplaced is a replaced program or library.
	WhenReplaced Occasion = "replaced"
	// Always is the operator's word.
	Always Occasion = "always"
)

// Scheduled is the rest of an apply, a rollback or a restart, approved and left for a maintenance window.
type Scheduled struct {
	Window window.Window `json:"window"`
	// DataDirs has the servers that it may stop. No two have one in common.
	DataDirs []string       `json:"data_dirs"`
	Options  config.Options `json:"options"`
	Rollback bool           `json:"rollback,omitempty"`
	All      bool           `json:"all,omitempty"`
	// Restart marks the job of `pghuge restart`, and Servers has the postmasters that it is for, by data directory.
	Restart Occasion                    `json:"restart,omitempty"`
	Servers map[string]cluster.ServerID `json:"servers,omitempty"`
	// Steps and Settings are what was approved: the steps that remain, and each server's Digests.
	Steps    []plan.Fingerprint           `json:"steps"`
	Settings map[string]map[string]string `json:"settings"`
	// Held says why the last try left a restart pending, and Failed that there is to be no other.
	Held   string `json:"held,omitempty"`
	Failed bool   `json:"failed,omitempty"`
}

// Due reports whether the job is to be tried now.
func (s Scheduled) Due(now time.Time) bool { return !s.Failed && s.Window.Open(now) }

// Awaits reports whether the job is that of `pghuge restart`, and the cluster has not been restarted since.
func (s Scheduled) Awaits(c *cluster.Cluster) bool {
	return c.Server != nil && s.Servers[c.DataDir] == c.Server.ID()
}

// Covers reports whether the job may stop the server in dataDir.
func (s Scheduled) Covers(dataDir string) bool { return slices.Contains(s.DataDirs, dataDir) }

// Approves reports whether s has all that a later run would schedule for one of its servers. It then stays as it is,
// with the flags and the reason that it was approved with.
func (s Scheduled) Approves(wanted Scheduled, dataDir string) bool {
	if s.Failed || s.Held != "" {
		return false
	}
	flags := wanted.Options.Flags
	flags.Clusters = nil
	flags.PGData = nil
	sameServer := s.Restart == "" || s.Servers[dataDir] == wanted.Servers[dataDir]
	sameTerms := s.Window == wanted.Window && reflect.DeepEqual(flags.Over(s.Options.Flags), s.Options.Flags)
	if !sameServer || !sameTerms || !maps.Equal(s.Settings[dataDir], wanted.Settings[dataDir]) {
		return false
	}
	// Whatever a restart is for, it activates all that is pending.
	if wanted.Restart == WhenReplaced || wanted.Restart == WhenNeeded && s.Restart == "" {
		return true
	}
	sameKind := s.Rollback == wanted.Rollback && s.All == wanted.All && s.Restart == wanted.Restart
	return sameKind && !slices.ContainsFunc(wanted.Steps, func(step plan.Fingerprint) bool {
		return !slices.ContainsFunc(s.Steps, step.Same)
	})
}

// Outdated says why today's options no longer allow the window that was approved.
func (s Scheduled) Outdated(today config.Policy) error {
	if w := cmp.Or(s.Options.Flags.Window, today.Window); w.Limits() && w != s.Window {
		return fmt.Errorf("it was approved for the window %s, and restart.window is now %s", s.Window, w)
	}
	return nil
}

// JobFor is the job that covers the server in dataDir, or nil.
func JobFor(jobs []Scheduled, dataDir string) *Scheduled {
	if i := slices.IndexFunc(jobs, func(s Scheduled) bool { return s.Covers(dataDir) }); i >= 0 {
		return &jobs[i]
	}
	return nil
}

// KeepJobs leaves each job with the servers that keep accepts, and drops one that has none left.
func KeepJobs(jobs []Scheduled, keep func(s Scheduled, dataDir string) bool) (kept []Scheduled) {
	for _, s := range jobs {
		s.DataDirs = slices.DeleteFunc(slices.Clone(s.DataDirs), func(dir string) bool { return !keep(s, dir) })
		if len(s.DataDirs) > 0 {
			kept = append(kept, s)
		}
	}
	return kept
}

// SameJobs reports whether two schedules would be stored alike.
func SameJobs(a, b []Scheduled) bool {
	return len(a) == len(b) && (len(a) == 0 || bytes.Equal(stored.Marshal(a), stored.Marshal(b)))
}

// WindowFor is the maintenance window in force for the server in dataDir: that of --window, else the one that its
// restart is scheduled for, else restart.window. A window that came from the policy gives way to another one there,
// but not to "any": only the flag lifts it.
func (s State) WindowFor(o config.Options, dataDir string) window.Window {
	job := JobFor(s.Scheduled, dataDir)
	if o.Flags.Window == "" && job != nil && job.Outdated(o.Policy) == nil {
		return job.Window
	}
	return o.Window()
}
