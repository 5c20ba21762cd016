package policies

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/gate"
	"github.com/pghuge/pghuge/policies/internal/testhost"
)

func backingUp(m *model) {
	m.main.Activity.Busy = []cluster.Work{{ID: finding.BackupRunning, What: "a base backup is running"}}
}

func wouldNotStart(m *model) {
	m.main.StartCheck.Faults = []error{errors.New("could not load pg_hba.conf")}
}

// addStandby adds a streaming standby of the main cluster. Both run with max_connections = 100.
func (m *model) addStandby(name string) *cluster.Cluster {
	standby := m.addCluster(name, 100)
	standby.Replication = cluster.Replication{SystemID: 7, Standby: true, Receives: true}
	m.main.Replication.SystemID, m.main.Activity.Standbys = 7, append(m.main.Activity.Standbys, name)
	limits := map[string]int64{"max_connections": 100}
	m.main.Activity.Limits, standby.Activity.Limits = limits, limits
	return standby
}

// raise makes max_connections = 200 pending.
func raise(c *cluster.Cluster) { c.Activity.NextLimits = map[string]int64{"max_connections": 200} }

func pending(change cluster.Change) func(*model) {
	return func(m *model) { m.main.Changes.Settings.Found = append(m.main.Changes.Settings.Found, change) }
}

var (
	noFsync    = pending(cluster.Change{Name: "fsync", What: "fsync = off", Harm: "corruption"})
	unseenEdit = pending(cluster.Change{Name: "postgresql.conf", What: "an edit", Harm: "who knows", Unknown: true})
)

// services is the steps that stop or start a server, each with its cluster.
func services(d Decision) string {
	var words []string
	for _, step := range d.Steps {
		if service, ok := step.(*actions.Service); ok {
			words = append(words, string(service.Verb)+" "+service.Instance.Name)
		}
	}
	return strings.Join(words, ", ")
}

func TestTheGateInAPlan(t *testing.T) {
	const (
		owed = "2MB:2100 sysctl:2100 huge_pages=on"
		one  = owed + " restart"
		two  = "2MB:2200 sysctl:2200 huge_pages=on huge_pages=on restart restart"
	)
	for _, test := range []struct {
		name           string
		given          func(m *model)
		steps, finding string
	}{
		{"work is waited for", backingUp, one, "backup-running: the restart waits: a base backup is running"},
		{"unless the flag says proceed", func(m *model) { backingUp(m); m.Options.Flags.WhenBusy = "proceed" },
			one, "backup-running: does not wait, as asked"},
		{"or the policy does", func(m *model) { backingUp(m); m.Options.Policy.ProceedWhenBusy = true },
			one, "backup-running: does not wait, as asked"},
		{"and the flag beats the policy", func(m *model) {
			backingUp(m)
			m.Options.Policy.ProceedWhenBusy, m.Options.Flags.WhenBusy = true, "wait"
		}, one, "backup-running: the restart waits"},
		{"a wait that has timed out leaves the restart owed",
			func(m *model) { m.Postponed = map[string]string{m.main.DataDir: "it has waited"} },
			owed, "restart-owed: it has waited"},
		{"a start that would fail is refused", wouldNotStart, "refused", "start-would-fail: pg_hba.conf"},
		{"whatever --when-busy says", func(m *model) { wouldNotStart(m); m.Options.Flags.WhenBusy = "proceed" },
			"refused", "start-would-fail: pg_hba.conf"},
		{"and is a warning where nothing stops", func(m *model) { wouldNotStart(m); m.NoRestart = true },
			owed, "start-would-fail: pg_hba.conf"},
		{"a server in crash recovery is left alone", func(m *model) { m.main.Server.Phase = cluster.Starting },
			"refused", "server-busy: replaying WAL"},
		{"a harmless change is named", pending(cluster.Change{Name: "work_mem", What: "work_mem = 8MB"}),
			one, "pending-settings: work_mem = 8MB"},
		{"also where nothing stops", func(m *model) { noFsync(m); m.NoRestart = true }, owed, "pending-settings: fsync = off"},
		{"a harmful one leaves the restart pending", noFsync, owed, "not-accepted: `pghuge apply --accept fsync`"},
		{"whatever --when-busy says of it", func(m *model) { noFsync(m); m.Options.Flags.WhenBusy = "proceed" },
			owed, "not-accepted: fsync = off: corruption"},
		{"until it is accepted", func(m *model) { noFsync(m); m.Options.Flags.Accept = []string{"fsync", "port"} },
			one, "pending-settings: fsync = off"},
		{"by its right name", func(m *model) { noFsync(m); m.Options.Flags.Accept = []string{"fsnyc"} },
			owed, "not-accepted: accepted as fsnyc matches no pending change"},
		{"the advice keeps what was accepted", func(m *model) { noFsync(m); unseenEdit(m); m.Options.Flags.Accept = []string{"fsync"} },
			owed, "not-accepted: `pghuge apply --accept fsync --accept postgresql.conf`"},
		{"--when-busy proceed overrides what is only unknown", func(m *model) { unseenEdit(m); m.Options.Flags.WhenBusy = "proceed" },
			one, "pending-settings: an edit"},
		{"a primary may not outgrow its standby", func(m *model) { m.addStandby("copy"); raise(m.main) },
			"refused", "standby-would-fail: Set max_connections = 200 on copy"},
		{"unless that restarts first with as much", func(m *model) {
			raise(m.addStandby("copy"))
			raise(m.main)
		}, two, "standby: a standby of main, which has no synchronous one"},
		{"which a postponed one does not", func(m *model) {
			raise(m.addStandby("copy"))
			raise(m.main)
			m.Postponed = map[string]string{"/copy": "it has waited"}
		}, "refused", "standby-would-fail: copy, which has 100"},
		{"a standby elsewhere is a risk", func(m *model) {
			m.addStandby("far")
			m.Clusters = m.Clusters[:1]
			m.main.Activity.Elsewhere = []string{"far"}
			raise(m.main)
		}, one, "standby-would-fail: from 100 to 200"},
		{"a synchronous standby holds up commits", func(m *model) {
			m.addStandby("copy")
			testhost.Configure(m.main, "synchronous_standby_names = '*'\n")
		}, two, "standby: whose commits will wait"},
		{"and one whose primary is elsewhere may", func(m *model) { m.main.Replication.Standby = true },
			one, "standby: if it is a synchronous one"},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel()
			test.given(m)
			wantDecision(t, Decide(m.Facts, m.Request), test.steps, test.finding)
		})
	}
}

func TestEachServerRestartsBeforeTheOneThatItFollows(t *testing.T) {
	m := newModel()
	m.addStandby("middle").Activity.Standbys = []string{"last"}
	m.addStandby("last")
	if got, want := services(Decide(m.Facts, m.Request)), "restart last, restart middle, restart main"; got != want {
		t.Errorf("the order is %q, want %q", got, want)
	}
}

func TestThePlanListsWhatTheGateCouldNotCheck(t *testing.T) {
	m := newModel()
	m.main.StartCheck.Unchecked = []string{"its slots"}
	m.main.Activity = cluster.ActivityReport{NoLogin: errors.New("no password"), Unchecked: []string{"paused replay"}}
	m.main.Changes.Settings.Unchecked = []string{"which settings are pending (no SQL login)"}
	got := Decide(m.Facts, m.Request).Clusters[0].Gate.NotChecked
	if want := []string{"its slots", "paused replay", "which settings are pending (no SQL login)"}; !slices.Equal(got, want) {
		t.Errorf("not checked are %q, want %q", got, want)
	}
}

func TestTheGateJustBeforeTheStop(t *testing.T) {
	for _, test := range []struct {
		name    string
		since   func(m *model)
		busy    string
		blocker finding.ID
	}{
		{"nothing has changed", func(*model) {}, "", ""},
		{"a backup has begun", backingUp, "a base backup is running", ""},
		{"and is not waited for", func(m *model) { backingUp(m); m.Options.Flags.WhenBusy = "proceed" }, "", ""},
		{"its start has been broken", wouldNotStart, "", finding.StartWouldFail},
		{"it can no longer be measured", func(m *model) { m.main.Need.Err = errors.New("no such library") },
			"", finding.StartWouldFail},
		{"it needs more", func(m *model) { m.main.Need.Bytes += size.GB; m.setPool(9000, 0) }, "", finding.Drift},
		{"it needs less", func(m *model) { m.main.Need.Bytes -= size.GB }, "", ""},
		{"another program has taken a page", func(m *model) { m.setPool(2100, 1) }, "", finding.Drift},
		{"it has stopped by itself", func(m *model) { wouldNotStart(m); m.main.Server = nil }, "", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel()
			testhost.Configure(m.main, "huge_pages = on\n")
			m.setPool(2100, 0)
			test.since(m)
			step := &actions.Service{Verb: actions.Restart, Instance: m.main.Instance}
			v := Regate(newModel().Facts, m.Facts, m.Request, step)
			var busy string
			if v.Waits() {
				busy = v.Why
			}
			passes := test.busy == "" && test.blocker == ""
			if first := append(v.Blockers, finding.Finding{})[0]; busy != test.busy || first.ID != test.blocker || v.Passes() != passes {
				t.Errorf("the verdict is %+v, want to wait for %q with the blocker %q", v, test.busy, test.blocker)
			}
		})
	}
}

func TestAHarmfulEditSinceThePlanIsNotWaitedOut(t *testing.T) {
	m := newModel()
	noFsync(m)
	v := Regate(newModel().Facts, m.Facts, m.Request, &actions.Service{Verb: actions.Restart, Instance: m.main.Instance})
	if v.Answer != gate.Decline || !strings.Contains(v.Why, "--accept fsync") {
		t.Errorf("the verdict is %+v, want it declined", v)
	}
}

func TestTheGateDoesNotPassAServerThatItCannotFind(t *testing.T) {
	m := newModel()
	step := &actions.Service{Verb: actions.Restart, Instance: m.main.Instance}
	m.Clusters = nil
	if v := Regate(newModel().Facts, m.Facts, m.Request, step); v.Answer != gate.Unknown {
		t.Errorf("the verdict is %+v, want unknown", v)
	}
}
