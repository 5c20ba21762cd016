package policies

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies/sizing"
)

// patroniYAML is a Patroni member's own configuration. The DCS would reach members
// that have no pool, and postgresql.base.conf would be copied to new replicas.
type patroniYAML struct{ *settingsEditor }

// member is the cluster's Patroni side after the edits so far.
func (e patroniYAML) member(c *ClusterGoal) *cluster.Member { return cmp.Or(e.members[c], c.Patroni) }

// unreachable reports whether a member runs while its Patroni does not answer.
func unreachable(c *ClusterGoal) bool {
	p := c.Patroni
	knownStopped := !p.Runs && c.Server == nil && p.Config.Path != ""
	return p.Err != nil && !knownStopped
}

func (e patroniYAML) writable(c *ClusterGoal) bool {
	if unreachable(c) && (c.Mode != pgconf.On || c.OffItsPages()) {
		yaml := c.Patroni.Config
		setting := `huge_pages: "on"`
		if c.Size != c.ConfiguredSize {
			setting += fmt.Sprintf(" and huge_page_size: %q", c.Size)
		}
		fix := fmt.Sprintf("Apply again once it answers, or: put %s under postgresql.parameters in %s (not in the DCS); "+
			"run `patronictl reload %s`, then `patronictl restart %[3]s`.",
			setting, cmp.Or(yaml.Path, "the member's own YAML"),
			operands(cmp.Or(yaml.Scope, "SCOPE"), cmp.Or(yaml.Name, "MEMBER")))
		e.findings.Warn(finding.PatroniUnreachable, c.Name, fix, "only the pool is set up: %v", c.Patroni.Err)
	}
	return !unreachable(c)
}

func (e patroniYAML) set(c *ClusterGoal, name, value, _ string) {
	merged := patroni.Merge(c.Patroni.Dynamic, c.Patroni.Config.Parameters)
	if i := slices.IndexFunc(patroni.Roles, func(role string) bool {
		own, isSet := merged[patroni.OfRole(role, name)]
		return isSet && !cluster.SameValue(own, value)
	}); i >= 0 {
		e.findings.Block(finding.SettingOverridden, c.Name, "Remove it there.",
			"%s is set in Patroni's parameters_%s, which beats postgresql.parameters", name, patroni.Roles[i])
	} else if winner, _ := c.Config.Lookup(name); filepath.Base(winner.File) == "postgresql.auto.conf" {
		e.findings.Block(finding.SettingOverridden, c.Name, "Run ALTER SYSTEM RESET "+name+".",
			"%s is set in %s, which beats Patroni's configuration", name, c.Where(winner))
	} else if step, err := e.edit(c, patroni.Edit{Name: name, Value: value}, false); err != nil {
		e.findings.Block(finding.ConfigReadOnly, c.Name,
			"Correct that, or set postgres.edit_config = false and make the edit yourself.", "%v", err)
	} else {
		e.steps[c] = append(e.steps[c], step)
	}
}

// edit plans making a change of the YAML, or reverting it. One without a value is only a reload.
func (e patroniYAML) edit(c *ClusterGoal, edit patroni.Edit, revert bool) (*actions.MemberSetting, error) {
	p := *e.member(c)
	file, found := p.Config.FileFor(edit.Name)
	if !found {
		return nil, fmt.Errorf("%s has no postgresql section", p.Config.Path)
	}
	after := file.Content
	err := c.ReadOnly[file.Path]
	switch {
	case err != nil && !p.RootsFiles[file.Path]:
		return nil, fmt.Errorf("%s cannot edit %s, and it is not root's alone: %w", c.Owner.Name, file.Path, err)
	case revert:
		after, _ = patroni.Revert(after, edit)
	case edit.Value != "":
		if after, edit, err = patroni.Set(after, edit.Name, edit.Value); err != nil {
			return nil, fmt.Errorf("cannot edit %s: %w", file.Path, err)
		}
	}
	p.Config = p.Config.With(file.Path, after)
	e.members[c] = &p
	return &actions.MemberSetting{
		Instance: c.Instance, Path: file.Path, AsRoot: p.RootsFiles[file.Path], Edit: edit, Revert: revert,
		Before: plan.Digest(file.Content), After: plan.Digest(after), Timeout: e.policy.Timeout,
		Reload: p.Runs, Written: patroni.Merge(p.Dynamic, p.Config.Parameters)[edit.Name],
	}, nil
}

// finish plans the reloads that a run which broke off after editing the YAML did not get to.
func (e patroniYAML) finish(c *ClusterGoal) {
	for _, name := range []string{"huge_page_size", "huge_pages"} {
		edited := slices.ContainsFunc(e.steps[c], func(s actions.Step) bool {
			return s.(*actions.MemberSetting).Edit.Name == name
		})
		p := e.member(c)
		if edited || p.Err != nil || cluster.SameValue(p.Written[name],
			patroni.Merge(p.Dynamic, p.Config.Parameters)[name]) {
			continue
		}
		if step, err := e.edit(c, patroni.Edit{Name: name}, false); err == nil {
			e.steps[c] = append(e.steps[c], step)
		}
	}
}

func (e patroniYAML) revert(c *ClusterGoal, past []actions.Past) {
	touched := false
	for _, record := range slices.Backward(past) {
		old, ok := record.Step.(*actions.MemberSetting)
		ofThisMember := ok && old.Instance.DataDir == c.DataDir
		if !ofThisMember || old.Revert || old.Before == old.After {
			continue
		}
		touched = true
		if unreachable(c) {
			e.findings.Block(finding.PatroniUnreachable, c.Name,
				"Roll back once it answers, or once both it and the server are stopped.",
				"its Patroni would go on with huge_pages = on: %v", c.Patroni.Err)
			return
		}
		if step, err := e.edit(c, old.Edit, true); err != nil {
			e.findings.Block(finding.FileUnusable, c.Name, "Correct that, then roll back.", "%v", err)
		} else if step.Before != step.After {
			e.steps[c] = append(e.steps[c], step)
		}
	}
	// A rescue's edit and that of the apply before it can cancel out. Taking both back would only pass through on.
	sameContent := func(a, b patroni.File) bool { return bytes.Equal(a.Content, b.Content) }
	if slices.EqualFunc(e.member(c).Config.Files, c.Patroni.Config.Files, sameContent) {
		e.steps[c] = nil
	}
	if touched {
		e.finish(c)
	}
}

// passThroughOff is for a server that would take the pages again, and that nothing else keeps out of the pool.
// It is restarted with off, and the steps that are returned give it try back after the shrinking.
func (e *settingsEditor) passThroughOff(pools sizing.Pools, restarts restarts) (after []actions.Step) {
	for i, r := range restarts {
		if !r.wouldReturn() || !launchers.Abilities(r.Cluster).WritesSettings || keptOut(pools, restarts, i) {
			continue
		}
		off, err := patroniYAML{e}.edit(r.ClusterGoal, patroni.Edit{Name: "huge_pages", Value: patroni.Interim}, false)
		if err != nil {
			e.findings.Block(finding.FileUnusable, r.Name, "Correct that, then roll back.", "%v", err)
			continue
		}
		back, _ := patroniYAML{e}.edit(r.ClusterGoal, off.Edit, true)
		e.steps[r.ClusterGoal] = append(e.steps[r.ClusterGoal], off)
		after = append(after, back)
	}
	return after
}
