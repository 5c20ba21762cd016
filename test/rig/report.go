// Package rig is what the end-to-end tests share: the sandbox, real clusters, the real pool, and pghuge's report.
package rig

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// Report is one run of pghuge with --json, read as an outside program would read it.
type Report struct {
	Outcome        string `json:"outcome"`
	Changed        bool   `json:"changed"`
	RestartPending bool   `json:"restart_pending"`
	RebootRequired bool   `json:"reboot_required"`
	Error          *struct{ ID, Message string }
	Clusters       []ClusterReport
	Containers     []ContainerReport
	Pools          []PoolReport
	Steps          []struct{ Kind, Target, Summary, Diff string }
	Findings       []Finding
	Runs           []RunReport
	Restarts       []Restart

	Code           int    `json:"-"`
	Stdout, Stderr string `json:"-"`
	t              testing.TB
}

// ClusterReport is an element of "clusters".
type ClusterReport struct {
	DataDir        string `json:"data_dir"`
	Name, Sizing   string
	Unit, Verdict  string
	Patroni        struct{ Scope, Member, Role string }
	Running        bool
	PID, Version   int
	Configured     string                               `json:"huge_pages_configured"`
	OnHugePages    bool                                 `json:"on_huge_pages"`
	PageSizeActual int64                                `json:"page_size_actual_bytes"`
	PageSizeWanted int64                                `json:"page_size_wanted_bytes"`
	SharedMemory   int64                                `json:"shared_memory_bytes"`
	PagesNeeded    int                                  `json:"pages_needed"`
	MarginPages    int                                  `json:"margin_pages"`
	RestartPending bool                                 `json:"restart_pending"`
	RestartNeeded  *bool                                `json:"restart_needed"`
	RestartReasons []struct{ Kind, Description string } `json:"restart_reasons"`
}

// ContainerReport is an element of "containers".
type ContainerReport struct {
	Name           string
	OnHugePages    bool  `json:"on_huge_pages"`
	PageSizeActual int64 `json:"page_size_actual_bytes"`
	PagesNeeded    int   `json:"pages_needed"`
}

// RunReport is an element of "runs".
type RunReport struct {
	Command, Outcome string
	RolledBack       bool `json:"rolled_back"`
	Steps            []string
	Restarts         []Restart
	User, Reason     string
}

// Restart is an element of "restarts".
type Restart struct {
	Cluster        string
	OutageSeconds  float64 `json:"outage_seconds"`
	ClientsHeld    int     `json:"clients_held"`
	BlocksNoted    int     `json:"blocks_noted"`
	BlocksRewarmed int     `json:"blocks_rewarmed"`
}

// PoolReport is an element of "pools".
type PoolReport struct {
	PageSize int64 `json:"page_size_bytes"`
	Current  int   `json:"current_pages"`
	Target   int   `json:"target_pages"`
}

// Finding is an element of "findings".
type Finding struct{ ID, Severity, Cluster, Message, Fix string }

// ParseReport reads what a run printed.
func ParseReport(t testing.TB, code int, stdout, stderr string) Report {
	t.Helper()
	r := Report{Code: code, Stdout: stdout, Stderr: stderr, t: t}
	if err := json.Unmarshal([]byte(stdout), &r); err != nil {
		r.fail("the output is not one JSON object: %v", err)
	}
	return r
}

func (r Report) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf(format+"\nexit %d\n%s\n%s", append(args, r.Code, r.Stdout, r.Stderr)...)
}

// Want asserts the exit code and the outcome.
func (r Report) Want(code int, outcome string) Report {
	r.t.Helper()
	if r.Code != code || r.Outcome != outcome {
		r.fail("want exit %d and outcome %q", code, outcome)
	}
	return r
}

// WantSuccess asserts exit 0, whether or not there was anything to do.
func (r Report) WantSuccess() Report {
	r.t.Helper()
	if r.Code != 0 {
		r.fail("want exit 0")
	}
	return r
}

// WantSteps asserts the kinds of the steps, given in order with spaces between.
// The step for the pages on demand, which every first apply without a start hook has, counts only if kinds names it.
func (r Report) WantSteps(kinds string) Report {
	r.t.Helper()
	var got []string
	for _, step := range r.Steps {
		if step.Kind != "on-demand" || strings.Contains(kinds, "on-demand") {
			got = append(got, step.Kind)
		}
	}
	if strings.Join(got, " ") != kinds {
		r.fail("the steps are %q, want %q", got, kinds)
	}
	return r
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// WantFinding asserts a finding whose message and fix mention every part.
func (r Report) WantFinding(severity, id string, parts ...string) Report {
	r.t.Helper()
	if !slices.ContainsFunc(r.Findings, func(f Finding) bool {
		return f.ID == id && f.Severity == severity && containsAll(f.Message+" "+f.Fix, parts)
	}) {
		r.fail("want the %s %s, mentioning %q", severity, id, parts)
	}
	return r
}

// WantRefusal asserts that a blocker stopped the run.
func (r Report) WantRefusal(id string, parts ...string) Report {
	r.t.Helper()
	return r.Want(1, "refused").WantFinding("blocker", id, parts...)
}

// WantError asserts an error whose message mentions every part.
func (r Report) WantError(id string, parts ...string) Report {
	r.t.Helper()
	if r.Error == nil || r.Error.ID != id || !containsAll(r.Error.Message, parts) {
		r.fail("want the error %s, mentioning %q", id, parts)
	}
	return r
}

// Has reports whether there is a finding with this id.
func (r Report) Has(id string) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.ID == id })
}

// WantHas asserts whether there is a finding with this id, of whatever severity.
func (r Report) WantHas(id string, want bool) Report {
	r.t.Helper()
	if r.Has(id) != want {
		r.fail("having the finding %s is %v, want %v", id, !want, want)
	}
	return r
}

// Cluster returns the entry with this name or data directory.
func (r Report) Cluster(name string) ClusterReport {
	r.t.Helper()
	i := slices.IndexFunc(r.Clusters, func(c ClusterReport) bool { return c.Name == name || c.DataDir == name })
	if i < 0 {
		r.fail("want the cluster %s", name)
	}
	return r.Clusters[i]
}

// Equal asserts that a value is as wanted.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// PrintedSteps lists the commands in the fix of the restart that is pending for a cluster.
func (r Report) PrintedSteps(cluster string) (commands []string) {
	r.t.Helper()
	for _, f := range r.Findings {
		if f.ID == "restart-owed" && f.Cluster == cluster {
			commands = append(commands, inBackticks(r.t, f.Fix)...)
		}
	}
	if commands == nil {
		r.t.Fatalf("no steps are printed for %s:\n%s", cluster, r.Stdout)
	}
	return commands
}
