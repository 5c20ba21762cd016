package history

import (
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/hold/outage"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/state"
)

// migrateStops adds to the outages the servers that an earlier release left stopped, which only its steps tell of.
func (h *History) migrateStops() {
	if slices.ContainsFunc(h.Runs, func(run *Run) bool { return run.StopsInDebts }) {
		return
	}
	for _, instance := range stoppedBySteps(h.Runs) {
		at := slices.IndexFunc(h.Outages, func(d outage.Record) bool { return d.Instance.DataDir == instance.DataDir })
		if at < 0 {
			at = len(h.Outages)
			h.Outages = append(h.Outages, outage.Record{Instance: instance})
		}
		h.Outages[at].Stop = &outage.Stop{}
		h.Migrated = true
	}
}

func stoppedBySteps(runs []*Run) (stopped []cluster.Instance) {
	// A run that ended in order has taken over what earlier ones left.
	for i, run := range slices.Backward(runs) {
		inOrder := run.Outcome == plan.Applied || run.Outcome == plan.Undone
		if inOrder && run.Role != plan.Refit {
			stopped = slices.Clone(run.Before.Stopped)
			runs = runs[i:]
			break
		}
	}
	for _, past := range Steps(runs...) {
		service, isService := past.Step.(*actions.Service)
		if !isService {
			continue
		}
		stopped = slices.DeleteFunc(stopped, func(i cluster.Instance) bool { return i.DataDir == service.Instance.DataDir })
		if service.Verb == actions.Stop || !past.Done {
			stopped = append(stopped, service.Instance)
		}
	}
	return stopped
}

// migrateSchedule completes, in place, the approved steps that an earlier release stored.
func migrateSchedule(s state.State) {
	for _, job := range s.Scheduled {
		review.Migrate(job.Steps)
	}
}
