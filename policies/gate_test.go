package policies

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

func backingUp(m *model) {
	m.main.Impact.Busy = []postgres.Work{{ID: finding.BackupRunning, What: "a base backup is running"}}
}

func wouldNotStart(m *model) {
	m.main.Restart.Faults = []error{errors.New("could not load pg_hba.conf")}
}

// addStandby adds a streaming standby of the main cluster. Both run with max_connections = 100.
func (m *model) addStandby(name string) *postgres.Cluster {
	standby := m.addCluster(name, 100)
	standby.Replication = postgres.Replication{SystemID: 7, Standby: true, Receives: true}
	m.main.Replication.SystemID, m.main.Impact.Standbys = 7, append(m.main.Impact.Standbys, name)
	limits := map[string]int64{"max_connections": 100}
	m.main.Impact.Limits, standby.Impact.Limits = limits, limits
	return standby
}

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
		owed   = "2MB:2100 sysctl:2100 huge_pages=on"
		one    = owed + " restart"
		two    = "2MB:2200 sysctl:2200 huge_pages=on huge_pages=on restart restart"
		raised = "max_connections = 200\n"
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
		{"a server in crash recovery is left alone", func(m *model) { m.main.Server.Phase = postgres.Starting },
			"refused", "server-busy: replaying WAL"},
		{"pending settings are named", func(m *model) { m.main.Impact.Pending = []string{"port = 5433"} },
			one, "pending-settings: port = 5433"},
		{"or their files, without a login", func(m *model) { m.main.Impact.Unlisted = []string{"/main/extra.conf"} },
			one, "pending-settings: /main/extra.conf"},
		{"a primary may not outgrow its standby", func(m *model) { m.addStandby("copy"); configure(m.main, raised) },
			"refused", "standby-would-fail: Set max_connections = 200 on copy"},
		{"unless that restarts first with as much", func(m *model) {
			configure(m.addStandby("copy"), raised)
			configure(m.main, raised)
		}, two, "standby: a standby of main, which has no synchronous one"},
		{"which a postponed one does not", func(m *model) {
			configure(m.addStandby("copy"), raised)
			configure(m.main, raised)
			m.Postponed = map[string]string{"/copy": "it has waited"}
		}, "refused", "standby-would-fail: copy, which has 100"},
		{"a standby elsewhere is a risk", func(m *model) {
			m.addStandby("far")
			m.Clusters = m.Clusters[:1]
			configure(m.main, raised)
		}, one, "standby-would-fail: from 100 to 200"},
		{"a synchronous standby holds up commits", func(m *model) {
			m.addStandby("copy")
			configure(m.main, "synchronous_standby_names = '*'\n")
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
	m.addStandby("middle").Impact.Standbys = []string{"last"}
	m.addStandby("last")
	if got, want := services(Decide(m.Facts, m.Request)), "restart last, restart middle, restart main"; got != want {
		t.Errorf("the order is %q, want %q", got, want)
	}
}

func TestThePlanListsWhatTheGateCouldNotCheck(t *testing.T) {
	m := newModel()
	m.main.Restart.Unchecked = []string{"its slots"}
	m.main.Impact = postgres.Impact{NoLogin: errors.New("no password"), Unchecked: []string{"paused replay"}}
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
		blocker ID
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
			configure(m.main, "huge_pages = on\n")
			m.setPool(2100, 0)
			test.since(m)
			step := &actions.Service{Verb: actions.Restart, Instance: m.main.Instance}
			busy, blockers := Regate(newModel().Facts, m.Facts, m.Request, step)
			if first := append(blockers, Finding{})[0]; busy != test.busy || first.ID != test.blocker {
				t.Errorf("it waits for %q with the blockers %v, want %q and %q", busy, blockers, test.busy, test.blocker)
			}
		})
	}
}
