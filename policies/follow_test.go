package policies

import (
	"io/fs"
	"testing"

	"github.com/pghuge/pghuge/internal/postgres"
)

// lose settles the main cluster, and takes it out of sight.
func (m *model) lose(absence postgres.Absence) {
	m.settle(2100)
	m.setPool(2100, 0)
	m.State.Clusters[0].Identity = postgres.Identity{SystemID: 7, Version: 17, Port: "5432"}
	m.Clusters, m.Absent = nil, map[string]postgres.Absence{"/main": absence}
}

func TestPagesGoOnlyWithEvidenceThatTheirClusterHas(t *testing.T) {
	const kept, released = "sysctl:2100", "2MB:0"
	for _, test := range []struct {
		name           string
		absence        postgres.Absence
		given          func(m *model)
		steps, finding string
	}{
		{"its volume is not there", postgres.Absence{}, func(*model) {}, kept, "cluster-unseen: --forget /main"},
		{"the operator says so", postgres.Absence{}, func(m *model) { m.Forget = []string{"/main"} }, released,
			"cluster-released"},
		{"it was deleted", postgres.Absence{Vacated: true}, func(*model) {}, released, "cluster-released"},
		{"it may be cloned again", postgres.Absence{Vacated: true}, func(m *model) { m.Unattended = true }, kept, ""},
		{"its unit waits for it", postgres.Absence{Vacated: true, Expected: true}, func(*model) {}, kept, ""},
		{"it was dropped", postgres.Absence{Dropped: true}, func(m *model) { m.Unattended = true }, released, ""},
		{"it had no pages", postgres.Absence{}, func(m *model) { m.State.Clusters[0].Idle = true }, released, ""},
		{"another cluster comes on top", postgres.Absence{}, func(m *model) { m.addCluster("other", 100) },
			"2MB:2200 sysctl:2200 huge_pages=on restart", ""},
		{"only its configuration is late", postgres.Absence{}, func(m *model) {
			m.Clusters, m.main.Server, m.main.Unit = []*postgres.Cluster{m.main}, nil, "pg.service"
			m.main.Launcher, m.Safeguards.Hooked = postgres.BySystemd, map[string]bool{"pg.service": true}
			m.main.ConfigErr, m.main.Need.Err, m.Unattended = fs.ErrNotExist, fs.ErrNotExist, true
		}, kept, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel()
			m.lose(test.absence)
			test.given(m)
			wantDecision(t, Decide(m.Facts, m.Request), test.steps, test.finding)
		})
	}
}

func TestAClusterIsFollowedOnlyToItsOneHeir(t *testing.T) {
	old := func(m *model) *postgres.Cluster {
		m.main.Server, m.Clusters = nil, append(m.Clusters, m.main)
		return m.main
	}
	newer := func(c *postgres.Cluster) { c.Version, c.Replication.SystemID = 18, 8 }
	for _, test := range []struct {
		name     string
		absence  postgres.Absence
		given    func(m *model, c *postgres.Cluster)
		followed bool
	}{
		{"moved within its volume", postgres.Absence{Vacated: true}, func(*model, *postgres.Cluster) {}, true},
		{"a standby, while its primary's volume is late", postgres.Absence{}, func(*model, *postgres.Cluster) {}, false},
		{"moved to another volume", postgres.Absence{},
			func(m *model, c *postgres.Cluster) { c.ConfigFile = m.main.ConfigFile }, true},
		{"another cluster under the old configuration", postgres.Absence{},
			func(m *model, c *postgres.Cluster) { c.ConfigFile, c.Replication.SystemID = m.main.ConfigFile, 8 }, false},
		{"a copy without our setting", postgres.Absence{Vacated: true},
			func(_ *model, c *postgres.Cluster) { configure(c, "") }, false},
		{"another user's copy", postgres.Absence{Vacated: true}, func(_ *model, c *postgres.Cluster) { c.Owner.UID = 9 }, false},
		{"two copies", postgres.Absence{Vacated: true}, func(m *model, c *postgres.Cluster) {
			twin := m.addCluster("twin", 2100)
			twin.Replication = c.Replication
			configure(twin, "huge_pages = on\n")
		}, false},
		{"the first release's state", postgres.Absence{Dropped: true},
			func(m *model, _ *postgres.Cluster) { m.State.Clusters[0].Identity = postgres.Identity{} }, true},
		{"upgraded", postgres.Absence{}, func(m *model, c *postgres.Cluster) { newer(c); old(m) }, true},
		{"upgraded, and the old one deleted", postgres.Absence{Vacated: true},
			func(_ *model, c *postgres.Cluster) { newer(c) }, true},
		{"a newer one beside one that starts at boot", postgres.Absence{},
			func(m *model, c *postgres.Cluster) { newer(c); old(m).AtBoot = true }, false},
		{"a newer one on another port", postgres.Absence{}, func(m *model, c *postgres.Cluster) {
			newer(c)
			old(m)
			configure(c, "huge_pages = on\nport = 5433\n")
		}, false},
	} {
		m := newModel()
		m.lose(test.absence)
		c := m.addCluster("new", 2100)
		c.Replication.SystemID = 7
		configure(c, "huge_pages = on\n")
		test.given(m, c)
		Follow(&m.Facts)
		if _, followed := m.State.Managed(c.DataDir); followed != test.followed || len(m.State.Clusters) != 1 {
			t.Errorf("%s: the state has %+v", test.name, m.State.Clusters)
		}
	}
}
