package agent_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/test/sim"
)

// answer is the JSON of one command, read as an outside program would read it.
type answer struct {
	Outcome        string
	Changed        bool
	RestartPending bool `json:"restart_pending"`
	RebootRequired bool `json:"reboot_required"`
	Error          *struct{ ID, Message string }
	Clusters       []clusterAnswer
	Pools          []struct {
		Current int `json:"current_pages"`
	}
	Runs     []pastRun
	Findings []findingAnswer
}

type findingAnswer struct{ ID, Severity, Cluster, Message string }

// says reports whether a finding about the cluster has the id, and part in its message.
func (a answer) says(id string, c *sim.Cluster, part string) bool {
	name := ""
	for _, said := range a.Clusters {
		if said.DataDir == c.DataDir {
			name = said.Name
		}
	}
	return slices.ContainsFunc(a.Findings, func(f findingAnswer) bool {
		return f.ID == id && f.Cluster == name && strings.Contains(f.Message, part)
	})
}

// waitedFor reports whether the run gave up waiting for work that the cluster really has.
func (a answer) waitedFor(c *sim.Cluster) bool {
	return c.Work() != "" && a.says("restart-owed", c, "it has waited")
}

// blames reports whether the answer has it that the cluster's postgres would not start.
func (a answer) blames(c *sim.Cluster) bool {
	return a.says("start-would-fail", c, "") || a.says("sizing-failed", c, "could not access file")
}

type clusterAnswer struct {
	Name           string
	DataDir        string `json:"data_dir"`
	Running        bool
	OnHugePages    bool    `json:"on_huge_pages"`
	RestartPending bool    `json:"restart_pending"`
	RestartDue     *string `json:"restart_due"`
}

type pastRun struct {
	ID               int
	Command, Outcome string
	Steps            []string
	RolledBack       bool `json:"rolled_back"`
}

func parse(p *sim.Process) (a answer) {
	err := json.Unmarshal([]byte(p.Stdout), &a)
	want(oneAnswer, err == nil, "%s printed no JSON object: %v\n%s%s", p.Args, err, p.Stdout, p.Stderr)
	return a
}

func (m *model) ask(args ...string) answer {
	return parse(m.host.Pghuge(sim.Fault{}, append(args, "--json")...))
}

func (m *model) history() []pastRun {
	a := m.ask("history")
	want(oneAnswer, a.Error == nil, "history fails: %+v", a.Error)
	return a.Runs
}

// inEffect counts the runs that are still to be rolled back.
func (m *model) inEffect() int {
	return len(slices.DeleteFunc(m.history(), func(r pastRun) bool {
		// A refused run that could not start a server, or did not get that far, has nothing to take back either.
		onlyStarts := !slices.ContainsFunc(r.Steps, func(s string) bool { return !strings.HasPrefix(s, "start ") })
		refused := r.Outcome == "refused" || r.Outcome == "needs_attention" && onlyStarts
		// A restart, and what schedules one, has nothing to take back.
		routine := (r.Command == "restart" || r.Command == "cancel" || r.Command == "rescue") &&
			!slices.ContainsFunc(r.Steps, lastingStep.MatchString)
		return r.Command == "rollback" || routine || r.Outcome == "undone" || refused || r.RolledBack
	}))
}

var (
	lastingStep   = regexp.MustCompile(`^(grow|shrink|set the|create|edit|remove /|reload) ?`)
	claimsSuccess = regexp.MustCompile(`(?m)^(Applied|Rolled back|Restarted|Prepared|Rescued|Cancelled)\b`)
	// exitCodes has the code of each outcome, when nothing is left pending.
	exitCodes = map[string]int{"applied": 0, "unchanged": 0, "refused": 1, "undone": 1, "needs_attention": 4}
	// histories has what the history may say after each code. "" is no entry.
	histories = map[int][]string{
		0: {"", "applied", "unchanged"}, 3: {"", "applied", "unchanged"},
		1: {"", "undone", "refused"}, 4: {"", "needs_attention"},
	}
)

// command runs one that changes the host, for text or for JSON, and compares what it says with what it did.
func (m *model) command(d dice, fault sim.Fault, args ...string) *sim.Process {
	args = append(slices.Clone(args), "--detailed-exitcode")
	if d.chance(70) && !slices.Contains(args, "--json") {
		args = append(args, "--json")
	}
	earlier, files := m.history(), m.host.Configuration()
	p := m.host.Pghuge(fault, args...)
	recorded := ""
	for _, run := range m.history() {
		if run.Command == args[0] && (len(earlier) == 0 || run.ID > earlier[len(earlier)-1].ID) {
			recorded = run.Outcome
		}
	}
	want(oneAnswer, recorded != "running", "the history has it as still running")
	want(oneAnswer, recorded != "" || len(changes(p)) == 0 || p.Struck != "",
		"the history lacks a run that changed the host")
	if p.Code < 0 {
		return p
	}

	// A run whose last write to the journal failed is there as interrupted.
	unwritten := recorded == "interrupted" && p.Struck != ""
	want(oneAnswer, slices.Contains(histories[p.Code], recorded) || unwritten,
		"it exited %d, and the history says %q", p.Code, recorded)
	if p.Code == 1 {
		diff := difference(files, m.host.Configuration())
		want(oneAnswer, diff == "", "it exited 1, and left changes:\n%s", diff)
	}
	if has(p, "--json") {
		said := parse(p).Outcome
		want(oneAnswer, recorded == "" || recorded == said || unwritten,
			"it says %s, and the history %s", said, recorded)
		m.wantTrueResult(d, p)
		return p
	}
	claims := claimsSuccess.MatchString(p.Stdout)
	want(oneAnswer, !claims || succeeded(p), "the text claims success, and it exited %d", p.Code)
	want(oneAnswer, claims || !succeeded(p) || len(changes(p)) == 0,
		"it changed the host and succeeded without saying so")
	return p
}

func (m *model) wantTrueResult(d dice, p *sim.Process) {
	a := parse(p)
	m.reach(p.Args[0]+": "+a.Outcome, true)
	m.reach("restart pending", a.RestartPending)
	m.reach("reboot required", a.RebootRequired)
	m.countGate(a)
	code, known := exitCodes[a.Outcome]
	if code == 0 && (a.RestartPending || a.RebootRequired) {
		code = 3
	}
	want(oneAnswer, known && p.Code == code, "the outcome is %s, and it exited %d and not %d", a.Outcome, p.Code, code)
	want(oneAnswer, (a.Error == nil) == succeeded(p), "it exited %d with the error %+v", p.Code, a.Error)
	if succeeded(p) {
		want(oneAnswer, a.Changed == (a.Outcome == "applied"),
			"the outcome is %s, and changed is %t", a.Outcome, a.Changed)
		want(oneAnswer, a.Changed || len(changes(p)) == 0, "it says that it changed nothing")
	}
	m.wantTrue(p.Args[0], a)
	// What `restart` leaves for later is pending in its own result, and only needed in the others.
	if succeeded(p) && (p.Args[0] != "restart" || !a.RestartPending) {
		m.wantOneView(d, &a)
	}
}

// wantTrue compares an answer with the host.
func (m *model) wantTrue(command string, a answer) {
	for _, said := range a.Clusters {
		i := slices.IndexFunc(m.host.Clusters, func(c *sim.Cluster) bool { return c.DataDir == said.DataDir })
		c := m.host.Clusters[i]
		want(oneAnswer, said.Running == (c.Server != nil) && said.OnHugePages == (c.Holds() > 0),
			"%s says %+v", command, said)
	}
	for _, pool := range a.Pools {
		want(oneAnswer, pool.Current == m.host.Kernel.Pages, "%s says that the pool is %d", command, pool.Current)
	}
}

// wantOneView has the commands that only look agree with the host, each other and the result of a run, if one is given.
func (m *model) wantOneView(d dice, result *answer) {
	if m.viewed == m.host.String() && result == nil {
		return
	}
	m.viewed = m.host.String()
	files := m.host.Files()
	status, checked := m.ask("status"), m.host.Pghuge(sim.Fault{}, "check", "--json")
	check := parse(checked)
	if d.chance(30) {
		m.ask(strings.Fields(pick(d, "plan", "apply --dry-run", "rollback --dry-run", "rollback --all --dry-run"))...)
	}
	diff := difference(files, m.host.Files())
	want(oneAnswer, diff == "", "a dry run changed files:\n%s", diff)
	want(oneAnswer, status.Error == nil && check.Error == nil,
		"status fails with %+v, and check with %+v", status.Error, check.Error)
	m.wantTrue("status", status)
	m.wantTrue("check", check)
	m.wantCheckAgrees(checked.Code, check)

	want(oneAnswer, status.RestartPending == check.RestartPending,
		"restart_pending is %t in status and %t in check", status.RestartPending, check.RestartPending)
	wantSamePending("check", check, status)
	if result != nil {
		wantSamePending("the run's result", *result, status)
	}
}

func wantSamePending(who string, a, status answer) {
	for _, said := range a.Clusters {
		i := slices.IndexFunc(status.Clusters, func(c clusterAnswer) bool { return c.DataDir == said.DataDir })
		pending := i >= 0 && status.Clusters[i].RestartPending
		want(oneAnswer, said.RestartPending == pending,
			"restart_pending of %s is %t in %s and %t in status", said.DataDir, said.RestartPending, who, pending)
	}
}
