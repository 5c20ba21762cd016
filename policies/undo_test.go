package policies

import (
	"maps"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/policies/internal/testhost"
)

// applied is the host after an apply that has moved the main cluster, and the reversal of that apply.
func applied(t *testing.T) (*model, *Reversal) {
	m := newModel()
	r := &Reversal{Options: m.Options, Before: m.Snapshot()}
	d := Decide(m.Facts, m.Request)
	wantDecision(t, d, "2MB:2100 sysctl:2100 huge_pages=on restart", "")
	m.settle(2100)
	m.State = d.State
	for _, step := range d.Steps {
		r.Steps = append(r.Steps, actions.Past{Step: step, Done: true})
		switch step := step.(type) {
		case *actions.File:
			m.Files[step.Path] = File{Content: step.After}
		case *actions.Setting:
			testhost.Configure(m.main, string(step.Edit.After)+"\n")
		}
	}
	return m, r
}

func leftStopped(m *model) {
	m.main.Server, m.Stopped = nil, []cluster.Instance{m.main.Instance}
	m.setPool(2100, 0)
}

func TestUndo(t *testing.T) {
	// In an outline, the step that takes a setting back reads like the one that made it.
	const whole, owed = "huge_pages=on stop 2MB:0 start file", "huge_pages=on file"
	for _, test := range []struct {
		name           string
		given          func(m *model, r *Reversal)
		steps, finding string
		unfinished     bool
	}{
		{"the pool shrinks while the server is down", func(*model, *Reversal) {}, whole, "", false},
		{"without a restart the pages stay", func(_ *model, r *Reversal) { r.NoRestart = true },
			owed, "restart-owed: --no-restart", true},
		{"as under restart.mode = never", func(_ *model, r *Reversal) { r.Options.Policy.NeverRestart = true },
			owed, "restart-owed: never", true},
		{"and in the undo of `boot`", func(_ *model, r *Reversal) { r.Failed, r.Scope = true, BootMode() },
			owed, "restart-owed: restarts nothing", true},
		{"a rollback waits for work", func(m *model, _ *Reversal) { backingUp(m) },
			whole, "backup-running: the restart waits", false},
		{"the undo of a failure does not", func(m *model, r *Reversal) { backingUp(m); r.Failed = true },
			owed, "restart-owed: a base backup", true},
		{"and restarts if told to proceed", func(m *model, r *Reversal) {
			backingUp(m)
			r.Failed, r.Options.Flags.WhenBusy = true, "proceed"
		}, whole, "", false},
		{"a rollback stops no server that would stay down", func(m *model, _ *Reversal) { wouldNotStart(m) },
			"refused", "start-would-fail: pg_hba.conf", false},
		{"the undo of a failure puts back the rest", func(m *model, r *Reversal) { wouldNotStart(m); r.Failed = true },
			owed, "restart-owed: pg_hba.conf", true},
		{"a server that was left stopped is started", func(m *model, _ *Reversal) { leftStopped(m) },
			"huge_pages=on 2MB:0 start file", "left-stopped: this one starts it", false},
		{"one that its operator stopped is not", func(m *model, _ *Reversal) { leftStopped(m); m.Stopped = nil },
			"huge_pages=on 2MB:0 file", "", false},
		{"one that was never restarted stays up", func(m *model, _ *Reversal) {
			m.main.Server = newModel().main.Server
			m.setPool(2100, 0)
		}, "huge_pages=on 2MB:0 file", "", false},
		{"an operator's off stays", func(m *model, _ *Reversal) { testhost.Configure(m.main, "huge_pages = off\n") },
			"stop 2MB:0 start file", "", false},
		{"a server that a failed run has proved stays", func(m *model, r *Reversal) {
			r.Failed, r.Keep = true, []string{m.main.DataDir}
		}, "", "", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			m, r := applied(t)
			test.given(m, r)
			d := Undo(m.Facts, *r)
			if wantDecision(t, d, test.steps, test.finding); d.Unfinished != test.unfinished {
				t.Errorf("unfinished is %t, want %t", d.Unfinished, test.unfinished)
			}
		})
	}
}

func TestTheLastResortHasTheValuesThatTheServerRanWith(t *testing.T) {
	ran := map[string]string{"shared_preload_libraries": ""}
	for name, given := range map[string]func(m *model){
		"from the server":  func(m *model) { m.main.Activity.Running = ran },
		"from the journal": func(m *model) { leftStopped(m); m.Running = map[string]map[string]string{"/main": ran} },
	} {
		m, r := applied(t)
		given(m)
		var start actions.Service
		for _, step := range Undo(m.Facts, *r).Steps {
			if service, ok := step.(*actions.Service); ok && service.Verb == actions.Start {
				start = *service
			}
		}
		if !start.LastResort || !maps.Equal(start.Overrides, ran) {
			t.Errorf("%s: the start has the last resort %t with %v, want %v", name, start.LastResort, start.Overrides, ran)
		}
	}
}

func TestAPoolThatTheGuardConvertedIsNotTakenForSomeoneElses(t *testing.T) {
	m, _ := applied(t)
	m.Kernel.DefaultSize, m.main.Server = oneGB, nil
	m.setPool(0, 0)
	m.Kernel.Pools[1].Total, m.Kernel.Pools[1].Free = 5, 5
	m.main.Unit, m.State.Clusters[0].Unit = "main.service", "main.service"
	if first, known := Refit(m.Facts, "main.service", Whole).State.Pools[oneGB]; !known || first.Pages != 0 {
		t.Errorf("the pool is remembered (%v) as found with %d pages, want 0", known, first.Pages)
	}
}
