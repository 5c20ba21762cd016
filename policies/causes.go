package policies

import (
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/shell"
)

// CauseKind is a kind of reason for a restart. Its values are those of the JSON.
type CauseKind string

// The kinds.
const (
	PendingSetting  CauseKind = "setting"
	ReplacedProgram CauseKind = "program"
	OtherPages      CauseKind = "huge_pages"
	OutsideLauncher CauseKind = "last_resort"
	Requested       CauseKind = "requested"
)

// Cause is one reason for which a server needs a restart.
type Cause struct {
	Kind CauseKind `json:"kind"`
	What string    `json:"description"`
}

// findCauses lists what only a restart would activate.
func (c *ClusterGoal) findCauses() (causes []Cause) {
	if c.Server == nil || !c.Changes.Examined {
		return nil
	}
	for _, change := range c.Changes.Settings.Found {
		if slices.Contains(c.Activity.Pending, change.Name) {
			causes = append(causes, Cause{PendingSetting, change.What})
		}
	}
	if c.pagesArePending() {
		causes = append(causes, Cause{OtherPages, "huge_pages = " + string(c.Mode)})
	}
	for _, change := range c.Changes.Programs.Found {
		causes = append(causes, Cause{ReplacedProgram, change.What})
	}
	if c.LastResort {
		causes = append(causes, Cause{OutsideLauncher, "a start by its own launcher, in place of the last resort"})
	}
	return causes
}

// pagesArePending reports whether its files insist on other pages than its server has.
func (c *ClusterGoal) pagesArePending() bool {
	if c.ConfigErr != nil {
		return false
	}
	hasOtherSize := c.Server.Segment.Length > 0 && c.Server.Segment.PageSize != c.ConfiguredSize
	return c.Mode == pgconf.On && (!c.Server.Huge || hasOtherSize) || c.Mode == pgconf.Off && c.Server.Huge
}

// Has reports whether one of its Causes is of a kind.
func (c ClusterPlan) Has(kind CauseKind) bool {
	return slices.ContainsFunc(c.Causes, func(cause Cause) bool { return cause.Kind == kind })
}

// Why lists its Causes for people.
func (c ClusterPlan) Why() string {
	var all []string
	for _, cause := range c.Causes {
		all = append(all, cause.What)
	}
	return strings.Join(all, ", ")
}

// NeedIsKnown reports whether it can be told if its server needs a restart.
func (c ClusterPlan) NeedIsKnown() bool {
	allWasSeen := c.Changes.Examined && len(c.Activity.Unlisted)+len(c.Changes.Programs.Unchecked) == 0
	return len(c.Causes) > 0 || allWasSeen
}

// RestartNeeded tells of a restart that no run has been asked for. A pending setting is someone's own doing,
// and waits without harm. Old code may be what a security update was to replace.
func (c *ClusterGoal) RestartNeeded(f Facts) (findings finding.List) {
	if !c.Selected || c.needsRestart() || len(c.Causes) == 0 {
		return nil
	}
	severity := finding.Info
	if c.Has(ReplacedProgram) {
		severity = finding.Warning
	}
	findings.Add(severity, finding.RestartNeeded, c.Name, "Run `pghuge restart"+c.naming(f)+"` when it may restart.",
		"it needs a restart for %s", c.Why())
	return findings
}

// naming is the flag that keeps a command from the host's other clusters, if it has any.
func (c *ClusterGoal) naming(f Facts) string {
	if len(f.Clusters) == 1 {
		return ""
	}
	return " --cluster " + shell.Word(c.Name)
}
