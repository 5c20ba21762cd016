package policies

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/state"
)

// Cancel plans `pghuge cancel`: no restart is to be scheduled for the chosen clusters, and all else stays as it is.
func Cancel(f Facts, flags config.Flags) Decision {
	var names []string
	d := Decision{State: f.State}
	d.State.Scheduled = state.KeepJobs(f.State.Scheduled, func(job state.Scheduled, dataDir string) bool {
		chosen := !flags.NamesClusters()
		if c := f.Cluster(dataDir); c != nil {
			chosen, _ = flags.Selects(f.Found, c)
		}
		if chosen {
			names = append(names, fmt.Sprintf("%s in the window %s", f.NameOf(dataDir), job.Window))
		}
		return !chosen
	})
	step := f.Timer.Follow(d.State.Scheduled)
	if names != nil {
		step = f.Timer.step(d.State.Scheduled)
		step.Summary = "cancel the restart of " + strings.Join(names, ", and of ")
	}
	if step != nil {
		d.Steps = []actions.Step{step}
	}
	return d
}
