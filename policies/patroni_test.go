package policies

import (
	"errors"
	"os"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/internal/testhost"
)

func TestDecideUnderPatroni(t *testing.T) {
	const (
		kernelSide = "2MB:2100 sysctl:2100"
		owed       = kernelSide + " patroni-setting"
		restarted  = owed + " restart"
	)
	lead := func(m *model, choice config.LeaderChoice) {
		m.main.Patroni.Status.Leads, m.Options.Flags.PatroniLeader = true, choice
	}
	for _, test := range []struct {
		name, yaml     string
		given          func(m *model, p *cluster.Member)
		steps, finding string
	}{
		{name: "a replica", given: func(*model, *cluster.Member) {}, steps: restarted},
		{name: "a leader waits", given: func(m *model, _ *cluster.Member) { lead(m, "") }, steps: owed,
			finding: "restart-owed: --patroni-leader"},
		{name: "unless the policy chooses", given: func(m *model,
			_ *cluster.Member) {
			lead(m, "")
			m.Options.Policy.PatroniLeader = "restart"
		}, steps: restarted},
		{name: "which the flag beats", given: func(m *model,
			_ *cluster.Member) {
			lead(m, "wait")
			m.Options.Policy.PatroniLeader = "restart"
		}, steps: owed},
		{name: "a switchover needs a replica", given: func(m *model, _ *cluster.Member) { lead(m, "switchover") },
			steps: "refused", finding: "patroni-no-candidate"},
		{name: "no leader", given: func(_ *model, p *cluster.Member) { p.Status.Leader = "" }, steps: "refused",
			finding: "patroni-no-leader"},
		{name: "a paused cluster", given: func(_ *model, p *cluster.Member) { p.Status.Paused = true }, steps: owed,
			finding: "patroni-paused"},
		{name: "no answer", given: func(_ *model, p *cluster.Member) { p.Err = errors.New("refused") },
			steps: kernelSide, finding: "patroni-unreachable: patronictl restart lab a"},
		{name: "a stopped member", given: func(m *model, p *cluster.Member) {
			p.Err, p.Runs, m.main.Server, m.main.AtBoot = errors.New("not running"), false, nil, true
		}, steps: owed},
		{name: "no room beside the server",
			given: func(m *model, _ *cluster.Member) { m.Kernel.Memory.Available = 2 * size.GB }, steps: "refused",
			finding: "memory-overlap: Patroni"},
		{name: "an edit that was never reloaded", yaml: "  parameters: {huge_pages: on}\n",
			given: func(*model, *cluster.Member) {}, steps: restarted},
	} {
		t.Run(test.name, func(t *testing.T) {
			root := safefile.Root{Dir: t.TempDir()}
			if err := os.WriteFile(root.Path("/a.yml"),
				[]byte("scope: lab\nname: a\npostgresql:\n  data_dir: /main\n"+test.yaml), 0o600); err != nil {
				t.Fatal(err)
			}
			config, err := patroni.Load(root, "/a.yml", nil)
			if err != nil {
				t.Fatal(err)
			}
			m := newModel()
			m.main.Launcher, m.main.Patroni = cluster.ByPatroni,
				&cluster.Member{Config: config, Runs: true, Status: patroni.Status{Leader: "b"}}
			testhost.Configure(m.main, "")
			test.given(m, m.main.Patroni)
			wantDecision(t, Decide(m.Facts, m.Request), test.steps, test.finding)
		})
	}
}
