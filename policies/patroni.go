package policies

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/plan"
)

// LeaderChoice is what may be done to a Patroni leader.
type LeaderChoice string

// ParseLeaderChoice reads --patroni-leader.
func ParseLeaderChoice(value string) (LeaderChoice, error) { return leaderChoice(value) }

var leaderChoice = oneOf(LeaderChoice("wait"), LeaderChoice(postgres.AsLeader), LeaderChoice(postgres.Switchover))

// outOfReach reports whether a member's settings cannot be made to take: it runs, and its Patroni does not answer.
func (m *member) outOfReach() bool {
	p := m.Patroni
	return p != nil && p.Err != nil && (p.Runs || m.Server != nil || p.Config.Path == "")
}

// noteUnreachable spells out the steps that are left to the operator.
func (d *decider) noteUnreachable(m *member) {
	p := m.Patroni
	setting := `huge_pages: "on"`
	if m.Size != d.configuredSize(m.Cluster) {
		setting += fmt.Sprintf(" and huge_page_size: %q", m.Size)
	}
	who := cmp.Or(p.Config.Scope, "SCOPE") + " " + cmp.Or(p.Config.Name, "MEMBER")
	d.note(Warning, patroniUnreachable, m,
		fmt.Sprintf("Apply again once it answers, or: put %s under postgresql.parameters in %s (not in the DCS); run `patronictl reload %s`, then `patronictl restart %[3]s`.",
			setting, cmp.Or(p.Config.Path, "the member's own YAML"), who),
		"only the pool is set up: %v", p.Err)
}

// chooseBounce decides how a member may be restarted now. If it may not, it says why and what would help.
func (d *decider) chooseBounce(m *member) (why, fix string) {
	status, choice := m.Patroni.Status, postgres.Bounce(cmp.Or(d.Options.Flags.PatroniLeader, d.Options.Policy.PatroniLeader))
	switch {
	case m.outOfReach():
		return "its Patroni does not answer", ""
	case status.Paused:
		d.note(Warning, patroniPaused, m, "Run `patronictl resume` first.", "its Patroni cluster is paused, so nothing is restarted")
		return "its Patroni cluster is paused", ""
	case status.Leader == "":
		d.note(Blocker, patroniNoLeader, m, "Wait for a leader, or use --no-restart.", "its Patroni cluster has no healthy leader, and this member may be needed as one")
	case !status.Leads:
		m.bounce = postgres.AsReplica
	case choice != postgres.AsLeader && choice != postgres.Switchover:
		return "it is the Patroni leader", "Do the replicas first, then run this again with --patroni-leader switchover, or restart."
	case choice == postgres.Switchover && status.Candidates == 0:
		d.note(Blocker, patroniNoCandidate, m, "Bring a replica back, or use --patroni-leader restart.", "no replica is streaming that could take the lead")
	default:
		m.bounce = choice
	}
	return "", ""
}

// memberSettings plans the edits of a member's own YAML. The DCS would reach members that have no pool,
// and postgresql.base.conf would be copied to new replicas.
func (d *decider) memberSettings(m *member, name, value string) []actions.Step {
	if winner, _ := m.Config.Lookup(name); filepath.Base(winner.File) == "postgresql.auto.conf" {
		d.note(Blocker, settingOverridden, m, "Run ALTER SYSTEM RESET "+name+".", "%s is set in %s, which beats Patroni's configuration", name, m.Where(winner))
		return nil
	}
	step, err := d.editMember(m, name, func(content []byte) ([]byte, patroni.Edit, error) { return patroni.Set(content, name, value) })
	if err != nil {
		d.note(Blocker, configReadOnly, m, "Or set postgres.edit_config = false.", "%v", err)
		return nil
	}
	return []actions.Step{step}
}

// editMember plans one change of the YAML, and has the member reflect it from here on.
func (d *decider) editMember(m *member, name string, change func([]byte) ([]byte, patroni.Edit, error)) (*actions.MemberSetting, error) {
	p := *m.Patroni
	file, found := p.Config.FileFor(name)
	if !found {
		return nil, fmt.Errorf("%s has no postgresql section", p.Config.Path)
	}
	if err := m.ReadOnly[file.Path]; err != nil && !p.RootsFiles[file.Path] {
		return nil, fmt.Errorf("%s cannot edit %s, and it is not root's alone: %w", m.Owner.Name, file.Path, err)
	}
	after, edit, err := change(file.Content)
	if err != nil {
		return nil, fmt.Errorf("cannot edit %s: %w", file.Path, err)
	}
	p.Config = p.Config.With(file.Path, after)
	m.Patroni = &p
	return &actions.MemberSetting{
		Instance: m.Instance, Path: file.Path, AsRoot: p.RootsFiles[file.Path], Edit: edit, Before: plan.Digest(file.Content), After: plan.Digest(after),
		Reload: p.Runs, Written: patroni.Merge(p.Dynamic, p.Config.Parameters)[name], Timeout: d.policy.Timeout,
	}, nil
}

// catchUp plans the reloads that a run which broke off after editing the YAML did not get to.
func (d *decider) catchUp(m *member, planned []actions.Step) (steps []actions.Step) {
	for _, name := range []string{"huge_page_size", "huge_pages"} {
		edited := slices.ContainsFunc(planned, func(s actions.Step) bool { edit, ok := s.(*actions.MemberSetting); return ok && edit.Edit.Name == name })
		p := m.Patroni
		if edited || p.Err != nil || postgres.SameValue(p.Written[name], patroni.Merge(p.Dynamic, p.Config.Parameters)[name]) {
			continue
		}
		if step, err := d.editMember(m, name, func(content []byte) ([]byte, patroni.Edit, error) { return content, patroni.Edit{Name: name}, nil }); err == nil {
			steps = append(steps, step)
		}
	}
	return steps
}

// revertMember takes our parameters back out of a member's YAML, newest first.
func (d *decider) revertMember(m *member, past []actions.Past) (steps []actions.Step) {
	touched := false
	for _, record := range slices.Backward(past) {
		old, ok := record.Step.(*actions.MemberSetting)
		if !ok || old.Instance.DataDir != m.DataDir || old.Revert || old.Before == old.After {
			continue
		}
		if touched = true; m.outOfReach() {
			d.note(Blocker, patroniUnreachable, m, "Roll back once it answers, or once both it and the server are stopped.",
				"its Patroni would go on with huge_pages = on: %v", m.Patroni.Err)
			return nil
		}
		step, err := d.editMember(m, old.Edit.Name, func(content []byte) ([]byte, patroni.Edit, error) {
			after, _ := patroni.Revert(content, old.Edit)
			return after, old.Edit, nil
		})
		if err != nil {
			d.note(Blocker, fileUnusable, m, "Correct that, then roll back.", "%v", err)
		} else if step.Revert = true; step.Before != step.After {
			steps = append(steps, step)
		}
	}
	if touched {
		steps = append(steps, d.catchUp(m, steps)...)
	}
	return steps
}

// leaveByPatroni plans the restarts that take members off huge pages. Patroni has no stop that would let the
// pool shrink before the start, so one that returns to try passes through off, and gets try back after the shrinking.
func (d *decider) leaveByPatroni() (before, after []actions.Step) {
	for _, m := range d.inRestartOrder() {
		if m.Patroni == nil {
			continue
		}
		if m.Mode != pgconf.Try {
			before = append(before, d.service(m, actions.Restart))
			continue
		}
		off, err := d.editMember(m, "huge_pages", func(content []byte) ([]byte, patroni.Edit, error) {
			return patroni.Set(content, "huge_pages", patroni.Interim)
		})
		if err != nil {
			d.note(Blocker, fileUnusable, m, "Correct that, then roll back.", "%v", err)
			continue
		}
		back, _ := d.editMember(m, "huge_pages", func(content []byte) ([]byte, patroni.Edit, error) {
			reverted, _ := patroni.Revert(content, off.Edit)
			return reverted, off.Edit, nil
		})
		back.Revert = true
		before, after = append(before, off, d.service(m, actions.Restart)), append(after, back)
	}
	return before, after
}

// Role is "leader" or "replica" for a Patroni member that has answered, and otherwise "".
func (c ClusterPlan) Role() string {
	switch {
	case c.Patroni == nil || c.Patroni.Err != nil:
		return ""
	case c.Patroni.Status.Leads:
		return "leader"
	}
	return "replica"
}
