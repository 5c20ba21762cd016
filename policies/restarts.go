package policies

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/plan"
)

// chooseRestarts picks the servers that are not on the right pages yet. One that
// is already is never restarted, whatever else is pending: that is for its operator.
func (d *decider) chooseRestarts() {
	for _, m := range d.members {
		ready := d.policy.EditConfig || m.Mode != pgconf.Off && m.Size == d.configuredSize(m.Cluster)
		if m.target && m.Counted && m.moving() && !m.deferred && ready {
			d.wantRestart(m, "Run `pghuge apply` when it may restart, or restart it yourself.")
		} else if m.target {
			d.noteFaults(m, Warning)
		}
	}
	d.sizePools()
	for _, m := range d.members {
		if p := d.pool(m.Size); p.Managed && m.Counted && !m.restart && m.Server.Holds(m.Size) > m.Pages {
			d.note(Info, pagesStillHeld, m, "Restart it, and the start hook or the next apply gives them back.",
				"it holds %d pages and its next start needs %d; the rest stay until it lets go", m.Server.Holds(m.Size), m.Pages)
		}
	}
}

// wantRestart restarts a member, or leaves that owed and says why.
func (d *decider) wantRestart(m *member, fix string) {
	var why string
	switch {
	case d.Unattended:
		why = "`pghuge boot` restarts nothing"
	case d.NoRestart:
		why = "--no-restart was given"
	case d.policy.NeverRestart:
		why = `restart.mode is "never"`
	case m.Supervisor != "":
		why, fix = m.Supervisor+" runs it", "Restart it through "+m.Supervisor+"."
	case d.System.TooEarly[m.Unit]:
		why = "the system is too early in its boot for a restart to finish"
	case m.Patroni != nil:
		var help string
		why, help = d.chooseBounce(m)
		fix = cmp.Or(help, fix)
	}
	if why == "" {
		m.restart = true
		d.vetRestart(m)
		return
	}
	m.RestartPending = true
	d.note(Warning, restartOwed, m, fix, "a restart is still owed: %s", why)
	d.noteFaults(m, Warning)
}

func (d *decider) noteFaults(m *member, severity Severity) {
	for _, fault := range m.Restart.Faults {
		// A start that fails early fails the measurement too, which has said so.
		if m.Need.Err == nil || fault.Error() != m.Need.Err.Error() {
			d.note(severity, startWouldFail, m, "Correct that first: once stopped, the server would stay down whatever pghuge undid.",
				"its next start would fail, with or without huge pages: %v", fault)
		}
	}
}

func (d *decider) vetRestart(m *member) {
	d.noteFaults(m, Blocker)
	if !m.Server.Ready() {
		d.note(Blocker, serverBusy, m, "Wait until it takes connections.", "it is starting, stopping or replaying WAL, and is not to be restarted over")
	}
	r := m.Impact
	if len(r.Pending) > 0 {
		d.note(Warning, pendingSettings, m, "", "the restart also activates: %s", strings.Join(r.Pending, ", "))
	}
	if len(r.Unlisted) > 0 {
		d.note(Warning, pendingSettings, m, "For a list, let "+m.Owner.Name+" log in locally without a password.",
			"the restart also activates whatever has changed since the start in %s", strings.Join(r.Unlisted, ", "))
	}
	if r.Backups > 0 {
		d.note(Warning, backupRunning, m, "Wait for it, or use --no-restart.", "a base backup is running, and the restart will make it fail")
	}
	if r.Standby {
		d.note(Warning, standby, m, "See synchronous_standby_names on the primary.",
			"it is a standby: if it is a synchronous one, commits on the primary wait while it restarts")
	}
	switch {
	case m.ByHand && m.Launcher == postgres.BySystemd:
		d.note(Warning, startedByHand, m, "", "it was started by hand, outside systemd; it will be stopped with pg_ctl and started as %s", m.Unit)
	case m.ByHand:
		d.note(Warning, startedByHand, m, "Give it a unit, so that it gets the start hook and starts at boot.",
			"it was started by hand, outside systemd; it will be started again with the same options, in a scope of its own")
	}
	if m.Launcher == postgres.ByPgCtl && m.LogFile == "" {
		d.note(Info, startedByHand, m, "", "its output goes to a terminal or a pipe; after the restart it goes to %s", postgres.FallbackLog)
	}
}

// inRestartOrder lists the members that restart. Patroni's leaders come last, to hand over to a replica that is done.
func (d *decider) inRestartOrder() []*member {
	var first, last []*member
	for _, m := range d.members {
		switch {
		case !m.restart:
		case m.Patroni != nil && m.Patroni.Status.Leads:
			last = append(last, m)
		default:
			first = append(first, m)
		}
	}
	return append(first, last...)
}

// services plans one verb for each member that restarts. Patroni has only Restart.
func (d *decider) services(verb actions.Verb) (steps []actions.Step) {
	for _, m := range d.inRestartOrder() {
		if m.Patroni == nil || verb == actions.Restart {
			steps = append(steps, d.service(m, verb))
		}
	}
	return steps
}

func (d *decider) service(m *member, verb actions.Verb) actions.Step {
	settings, _ := json.Marshal(m.Config.Settings)
	step := &actions.Service{Verb: verb, Instance: m.Instance, Timeout: d.policy.Timeout, Bounce: m.bounce, Settings: plan.Digest(settings)}
	if verb != actions.Stop && m.target {
		step.Prove = m.Size
	}
	// The budget has room for the pool beside the old pages. A cgroup that counts both may not.
	countsBoth := slices.ContainsFunc(m.Limits, func(l kernel.Limit) bool { return l.Binding && l.PageSize == 0 })
	step.FreeLate = verb == actions.Restart && m.Server != nil && !m.Server.Huge && !countsBoth
	return step
}

// revive starts the servers that a run stopped before it broke off.
func (d *decider) revive() (steps []actions.Step) {
	for _, instance := range d.Stopped {
		if d.Unattended || !slices.ContainsFunc(d.Clusters, func(c *postgres.Cluster) bool { return c.DataDir == instance.DataDir }) {
			continue
		}
		step := &actions.Service{Verb: actions.Start, Instance: instance, Timeout: d.policy.Timeout}
		if i := slices.IndexFunc(d.members, func(m *member) bool { return m.DataDir == instance.DataDir }); i >= 0 {
			m := d.members[i]
			// Only a running Patroni starts its server, and one that is paused does not.
			if m.restart || m.Patroni != nil && (m.Patroni.Err != nil || m.Patroni.Status.Paused) {
				continue
			}
			if m.Server == nil {
				d.note(Warning, leftStopped, m, "", "a run that broke off left it stopped, so this one starts it")
				if m.target && !m.deferred && d.policy.EditConfig {
					step.Prove = m.Size
				}
			}
		}
		steps = append(steps, step)
	}
	return steps
}
