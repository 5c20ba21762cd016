// Package review keeps what an operator was shown, and tells whether a later plan is still that.
package review

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// Settings has a digest of each setting's value, by data directory and name. A value may be a password.
type Settings map[string]map[string]string

// Review is a plan as it was shown. Settings is nil for one of the first format, whose steps' digests cover them.
type Review struct {
	Steps    []plan.Fingerprint
	Settings Settings

	// firstRelease marks a plan that release 2807f47 saved. See first_release.go.
	firstRelease bool
}

// Load is the review of a saved plan, whichever release saved it.
func Load(steps []plan.Fingerprint, settings Settings) Review {
	Migrate(steps)
	return Review{Steps: steps, Settings: settings, firstRelease: len(steps) > 0 && steps[0].Kind == ""}
}

// Of records a decision, with the restarts that it leaves for a window: the hour makes no plan stale.
func Of(d policies.Decision) Review {
	d = d.Whole()
	r := Review{Steps: plan.Fingerprints(d.Steps), Settings: Settings{}}
	for _, c := range d.Clusters {
		r.Settings[c.DataDir] = c.Digests()
	}
	return r
}

// Stale says how a decision differs from what was shown: in its steps, or in what a restart would activate.
// A setting that was changed and reloaded is in effect with or without the plan, and makes no difference.
func (r Review) Stale(d policies.Decision) error {
	now := Of(d)
	if r.firstRelease {
		now.Steps = firstReleaseFingerprints(d.Whole().Steps)
	}
	err := plan.Stale(r.Steps, now.Steps)
	for _, c := range d.Clusters {
		then, known := r.Settings[c.DataDir]
		changed := differing(then, now.Settings[c.DataDir])
		switch {
		case !known || len(changed) == 0:
		case err != nil:
			err = fmt.Errorf("%w; in %s, %s changed", err, c.Name, list(changed))
		case restarts(d.Whole(), c.DataDir):
			if err := activated(c.Cluster, changed); err != nil {
				return err
			}
		}
	}
	return err
}

// activated names those of the changed settings that only a restart would put into effect.
func activated(c *cluster.Cluster, changed []string) error {
	inEffect := func(name string) bool { return c.InEffect(name) && !isListed(c.Changes, name) }
	if changed = slices.DeleteFunc(changed, inEffect); len(changed) > 0 {
		return fmt.Errorf("the restart of %s would also activate the change of %s", c.Name, list(changed))
	}
	return nil
}

// isListed reports whether a setting, or the file of rules for logins at a path, is among a server's changes.
func isListed(changes cluster.Changes, name string) bool {
	if filepath.IsAbs(name) {
		return len(changes.Auth.Found) > 0
	}
	return slices.ContainsFunc(changes.Settings.Found, func(c cluster.Change) bool { return strings.EqualFold(c.Name, name) })
}

func differing(a, b map[string]string) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return a[name] == b[name] })
}

func list(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func restarts(d policies.Decision, dataDir string) bool {
	return slices.ContainsFunc(d.Steps, func(step actions.Step) bool {
		service, ok := step.(*actions.Service)
		return ok && service.Instance.DataDir == dataDir
	})
}

// Shown is the steps as they were shown, which cannot be run.
func (r Review) Shown() (steps []actions.Step) {
	for _, f := range r.Steps {
		steps = append(steps, shown{fingerprint: f})
	}
	return steps
}

type shown struct {
	actions.Step
	fingerprint plan.Fingerprint
}

func (s shown) Describe() plan.Description {
	f := s.fingerprint
	return plan.Description{Kind: f.Kind, Target: f.Target, Summary: f.Summary, Diff: f.Diff}
}
