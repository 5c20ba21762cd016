package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/shell"
	"github.com/pghuge/pghuge/policies/config"
)

// sideEffects lists other people's changes, and declines the restart while one that could do harm is not accepted.
func sideEffects(c Candidate) answer {
	a := answer{
		findings:  ListChanges(c.Cluster),
		unchecked: slices.Concat(c.Changes.Settings.Unchecked, c.Changes.Auth.Unchecked, c.Changes.Programs.Unchecked),
	}
	if v, findings := Acceptance(c); !v.Passes() {
		a.declined = &v
		a.findings = append(a.findings, findings...)
	}
	return a
}

// ListChanges names all that the next start of a server activates, whoever restarts it.
func ListChanges(c *cluster.Cluster) (findings finding.List) {
	var all, fixes []string
	for _, change := range c.Changes.All() {
		all = append(all, change.What)
		if change.Unknown && change.Fix != "" {
			fixes = append(fixes, change.Fix)
		}
	}
	if all != nil {
		findings.Warn(finding.PendingSettings, c.Name, strings.Join(fixes, " "), "the restart activates: %s", strings.Join(all, ", "))
	}
	return findings
}

// needsAccepting reports whether a change keeps a restart pending.
func needsAccepting(change cluster.Change, o config.Options) bool {
	overridden := change.Unknown && o.ProceedsWhenBusy()
	return change.Harm != "" && !overridden && !o.Accepts(change.Name)
}

// Acceptance declines a restart that would activate a change which needs accepting, and has a finding for each.
func Acceptance(c Candidate) (Verdict, finding.List) {
	held := slices.DeleteFunc(c.Changes.All(), func(change cluster.Change) bool { return !needsAccepting(change, c.Options) })
	if len(held) == 0 {
		return Pass(), nil
	}
	var names, harms []string
	for _, change := range held {
		names = append(names, change.Name)
		harms = append(harms, change.What+": "+change.Harm)
	}
	given := slices.DeleteFunc(slices.Clone(c.Options.Flags.Accept), c.matchesNothing)
	fix := fmt.Sprintf("Take the change back, or if it is meant, run `%s %s`.", c.Command, acceptFlags(given.With(names)))
	accepted := c.Options.Flags.Accept.With(c.Options.Policy.Accept)
	if idle := slices.DeleteFunc(accepted, func(name string) bool { return !c.matchesNothing(name) }); len(idle) > 0 {
		fix += fmt.Sprintf(" What was accepted as %s matches no pending change: check the spelling.", strings.Join(idle, ", "))
	}
	var findings finding.List
	for i, change := range held {
		findings.Warn(finding.NotAccepted, c.Name, strings.TrimSpace(change.Fix+" "+fix), "the restart would activate %s", harms[i])
	}
	return Declined(fmt.Sprintf("without %s it may not activate %s", acceptFlags(names), strings.Join(harms, "; ")), fix), findings
}

func acceptFlags(names config.Accepted) string {
	var flags []string
	for _, name := range names.With(nil) {
		flags = append(flags, "--accept "+shell.Word(name))
	}
	return strings.Join(flags, " ")
}

// matchesNothing reports whether an accepted name stands for no change on this host, and so may be misspelt.
func (c Candidate) matchesNothing(name string) bool {
	alone := config.Options{Flags: config.Flags{Accept: config.Accepted{name}}}
	return !slices.ContainsFunc(c.All, func(other *cluster.Cluster) bool {
		return slices.ContainsFunc(other.Changes.All(), func(change cluster.Change) bool { return alone.Accepts(change.Name) })
	})
}
