package agent_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

// reword gives every approved step in a stored file another summary, as if today's had all been reworded.
// With migrate, the steps are first read as the release's.
func (h *upgradedHost) reword(path string, migrate bool) {
	var file map[string]any
	decoder := json.NewDecoder(strings.NewReader(h.Read(path)))
	decoder.UseNumber()
	rig.Must(h.t, decoder.Decode(&file))
	approvals := []any{file}
	if state, isState := file["state"].(map[string]any); isState {
		approvals = state["scheduled"].([]any)
	}
	for _, each := range approvals {
		approval := each.(map[string]any)
		var steps []plan.Fingerprint
		rig.Must(h.t, stored.Unmarshal(stored.Marshal(approval["steps"]), &steps))
		rig.Equal(h.t, "there being steps", len(steps) > 0, true)
		if migrate {
			review.Migrate(steps)
		}
		for i := range steps {
			steps[i].Summary = "in other words"
		}
		approval["steps"] = steps
	}
	data, err := json.Marshal(file)
	rig.Must(h.t, err)
	h.Write(path, string(data))
}

const stateFile = "/var/lib/pghuge/state.json"

func releasedLeaderSpec() sim.Spec {
	leader := releasedSpec(sim.Patroni)
	leader.Clusters[0].Leader = true
	return leader
}

func TestAReleasedScheduleRunsWhateverTheWordsOfItsSteps(t *testing.T) {
	for host, spec := range map[string]sim.Spec{
		"scheduled-apply-debian-unit": releasedSpec(sim.DebianUnit),
		"scheduled-apply-pg_ctl":      releasedSpec(sim.PgCtl),
		"scheduled-apply-patroni":     releasedSpec(sim.Patroni),
		"scheduled-switchover":        releasedLeaderSpec(),
		"scheduled-stop-and-start":    releasedTightSpec(),
	} {
		onUpgradedHost(t, host, spec, func(h *upgradedHost) {
			h.restoreAll()
			h.reword(stateFile, true)
			h.timerFires(2).Want(0, "applied")
			rig.Equal(h.t, "the pages held", h.main.Holds(), 26)
		})
	}
}

func TestAReleasedPlanRunsWhateverTheWordsOfItsSteps(t *testing.T) {
	hosts := releasedApplies()
	hosts["scheduled-stop-and-start"] = releasedTightSpec()
	if os.Geteuid() != 0 {
		delete(hosts, "applied-patroni") // as in TestAReleasedPlanIsApplied
	}
	for host, spec := range hosts {
		onUpgradedHost(t, host, spec, func(h *upgradedHost) {
			h.restore("/plan.json")
			h.reword("/plan.json", true)
			h.timerFires(2)
			h.run("apply", "--yes", "/plan.json").Want(0, "applied")
		})
	}
}

func TestAScheduleOfThisReleaseIsNotReadFromItsWords(t *testing.T) {
	onUpgradedHost(t, "scheduled-apply-debian-unit", releasedSpec(sim.DebianUnit), func(h *upgradedHost) {
		h.run("apply", "--yes", "--window", "Sun 02:00-04:00").Want(0, "applied")
		h.reword(stateFile, false)
		h.run("apply", "--yes").Want(0, "unchanged")
		h.timerFires(2).Want(0, "applied")
		rig.Equal(h.t, "the stops", h.stops, 1)
	})
}

func TestARestartThatWasReleasedForAReplicaDoesNotRunAsASwitchover(t *testing.T) {
	const approved = "switch over from ha/a, which restarts it as a replica (pauses writes)"
	for _, instead := range []string{"restart the replica ha/a through Patroni (drops its connections)", "do anything"} {
		onUpgradedHost(t, "scheduled-switchover", releasedLeaderSpec(), func(h *upgradedHost) {
			h.restoreAll()
			h.Write(stateFile, strings.ReplaceAll(h.Read(stateFile), approved, instead))
			h.timerFires(2).Want(1, "refused").WantError("restart-held", "switch over")
			rig.Equal(h.t, "the stops", h.stops, 0)
		})
	}
}

func TestAReleasedScheduleOfAPlanOfTheFirstReleaseRuns(t *testing.T) {
	onUpgradedHost(t, "scheduled-apply-debian-unit", releasedSpec(sim.DebianUnit), func(h *upgradedHost) {
		h.restoreAll()
		h.Write(stateFile, strings.Replace(h.Read(stateFile), `"data_dirs":`, `"bare": true, "data_dirs":`, 1))
		rig.Equal(h.t, "the key being stored", strings.Contains(h.Read(stateFile), `"bare"`), true)
		h.timerFires(2).Want(0, "applied")
		rig.Equal(h.t, "the pages held", h.main.Holds(), 26)
	})
}
