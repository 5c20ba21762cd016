// Package finding is what pghuge tells an operator about a host, and the ids by which programs tell those apart.
package finding

import (
	"fmt"
	"slices"
	"strings"
)

// Severity is how much a finding matters.
type Severity string

// The severities. A blocker stops an apply.
const (
	Info    Severity = "info"
	Warning Severity = "warning"
	Blocker Severity = "blocker"
)

// ID names a kind of finding for programs. An id never changes, and docs/findings.md explains each.
type ID string

// Finding is something that the operator should know.
type Finding struct {
	ID       ID       `json:"ID"`
	Severity Severity `json:"Severity"`
	// Cluster is a name, or "" for the host.
	Cluster string `json:"Cluster"`
	Message string `json:"Message"`
	Fix     string `json:"Fix"`
}

// Text is the message, behind the cluster's name if it is about one.
func (f Finding) Text() string { return strings.TrimPrefix(f.Cluster+": ", ": ") + f.Message }

// Describes reports whether the finding is about how the host runs now, and not about a plan.
func (f Finding) Describes() bool {
	return f.Symptom() || slices.Contains([]ID{
		NoCluster, ClusterMissing, ClusterUnusable, ClusterUnseen, OtherOwner, InContainer, SizingFailed, NoHugePages,
		SysvMemory, SettingOverridden, PatroniMember, PagesStillHeld, RebootRequired, StateRebuilt,
	}, f.ID)
}

// Symptom reports whether the finding is one that a finished apply has cured.
func (f Finding) Symptom() bool {
	return f.ID == SilentFallback || f.ID == IdlePages || f.ID == Degraded
}

// IsWait reports whether the finding is about work that a restart waits for. Work that it does not wait for has no fix.
func (f Finding) IsWait() bool {
	return f.Fix != "" && slices.Contains([]ID{BackupRunning, WorkRunning, ReplayPaused, WorkUnknown, StopWouldStall}, f.ID)
}

// Unmeasured reports whether the finding says that a cluster's size is only an estimate.
func (f Finding) Unmeasured() bool { return f.ID == SizingFailed }

// List is findings in the order in which they were made.
type List []Finding

// Add appends a finding about a cluster, or about the host if cluster is "".
func (l *List) Add(severity Severity, id ID, cluster, fix, format string, args ...any) {
	*l = append(*l, Finding{id, severity, cluster, fmt.Sprintf(format, args...), fix})
}

// Block adds a blocker.
func (l *List) Block(id ID, cluster, fix, format string, args ...any) {
	l.Add(Blocker, id, cluster, fix, format, args...)
}

// Warn adds a warning.
func (l *List) Warn(id ID, cluster, fix, format string, args ...any) {
	l.Add(Warning, id, cluster, fix, format, args...)
}

// Note adds a finding that only informs.
func (l *List) Note(id ID, cluster, fix, format string, args ...any) {
	l.Add(Info, id, cluster, fix, format, args...)
}

// Where lists the findings that keep accepts.
func (l List) Where(keep func(Finding) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return !keep(f) })
}

// Of lists the findings of one severity.
func (l List) Of(severity Severity) List {
	return l.Where(func(f Finding) bool { return f.Severity == severity })
}

// Sorted has the worst first, and each finding once.
func (l List) Sorted() (sorted List) {
	seen := map[Finding]bool{}
	for _, f := range slices.Concat(l.Of(Blocker), l.Of(Warning), l.Of(Info)) {
		if !seen[f] {
			seen[f] = true
			sorted = append(sorted, f)
		}
	}
	return sorted
}
