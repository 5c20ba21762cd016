package policies

import (
	"io/fs"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/policies/internal/testhost"
)

// lose settles the main cluster, and takes it out of sight.
func (m *model) lose(absence cluster.Absence) {
	m.settle(2100)
	m.setPool(2100, 0)
	m.State.Clusters[0].Identity = cluster.Identity{SystemID: 7, Version: 17, Port: "5432"}
	m.Clusters, m.Absent = nil, map[string]cluster.Absence{"/main": absence}
}

func TestPagesGoOnlyWithEvidenceThatTheirClusterHas(t *testing.T) {
	const kept, released = "sysctl:2100", "2MB:0"
	for _, test := range []struct {
		name           string
		absence        cluster.Absence
		given          func(m *model)
		steps, finding string
	}{
		{"its volume is not there", cluster.Absence{}, func(*model) {}, kept, "cluster-unseen: --forget /main"},
		{"the operator says so", cluster.Absence{}, func(m *model) { m.Forget = []string{"/main"} }, released,
			"cluster-released"},
		{"it was deleted", cluster.Absence{Vacated: true}, func(*model) {}, released, "cluster-released"},
		{"it may be cloned again", cluster.Absence{Vacated: true}, func(m *model) { m.Scope = BootMode() }, kept, ""},
		{"its unit waits for it", cluster.Absence{Vacated: true, Expected: true}, func(*model) {}, kept, ""},
		{"it was dropped", cluster.Absence{Dropped: true}, func(m *model) { m.Scope = BootMode() }, released, ""},
		{"it had no pages", cluster.Absence{}, func(m *model) { m.State.Clusters[0].Idle = true }, released, ""},
		{"another cluster comes on top", cluster.Absence{}, func(m *model) { m.addCluster("other", 100) },
			"2MB:2200 sysctl:2200 huge_pages=on restart", ""},
		{"only its configuration is late", cluster.Absence{}, func(m *model) {
			m.Clusters, m.main.Server, m.main.Unit = []*cluster.Cluster{m.main}, nil, "pg.service"
			m.main.Launcher, m.Safeguards.Hooked = cluster.BySystemd, map[string]bool{"pg.service": true}
			m.main.ConfigErr, m.main.Need.Err, m.Scope = fs.ErrNotExist, fs.ErrNotExist, BootMode()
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
	old := func(m *model) *cluster.Cluster {
		m.main.Server, m.Clusters = nil, append(m.Clusters, m.main)
		return m.main
	}
	newer := func(c *cluster.Cluster) { c.Version, c.Replication.SystemID = 18, 8 }
	for _, test := range []struct {
		name     string
		absence  cluster.Absence
		given    func(m *model, c *cluster.Cluster)
		followed bool
	}{
		{"moved within its volume", cluster.Absence{Vacated: true}, func(*model, *cluster.Cluster) {}, true},
		{"a standby, while its primary's volume is late", cluster.Absence{}, func(*model, *cluster.Cluster) {}, false},
		{"moved to another volume", cluster.Absence{},
			func(m *model, c *cluster.Cluster) { c.ConfigFile = m.main.ConfigFile }, true},
		{"another cluster under the old configuration", cluster.Absence{},
			func(m *model, c *cluster.Cluster) { c.ConfigFile, c.Replication.SystemID = m.main.ConfigFile, 8 }, false},
		{"a copy without our setting", cluster.Absence{Vacated: true},
			func(_ *model, c *cluster.Cluster) { testhost.Configure(c, "") }, false},
		{"another user's copy", cluster.Absence{Vacated: true}, func(_ *model, c *cluster.Cluster) { c.Owner.UID = 9 }, false},
		{"two copies", cluster.Absence{Vacated: true}, func(m *model, c *cluster.Cluster) {
			twin := m.addCluster("twin", 2100)
			twin.Replication = c.Replication
			testhost.Configure(twin, "huge_pages = on\n")
		}, false},
		{"the first release's state", cluster.Absence{Dropped: true},
			func(m *model, _ *cluster.Cluster) { m.State.Clusters[0].Identity = cluster.Identity{} }, true},
		{"upgraded", cluster.Absence{}, func(m *model, c *cluster.Cluster) { newer(c); old(m) }, true},
		{"upgraded, and the old one deleted", cluster.Absence{Vacated: true},
			func(_ *model, c *cluster.Cluster) { newer(c) }, true},
		{"a newer one beside one that starts at boot", cluster.Absence{},
			func(m *model, c *cluster.Cluster) { newer(c); old(m).AtBoot = true }, false},
		{"a newer one on another port", cluster.Absence{}, func(m *model, c *cluster.Cluster) {
			newer(c)
			old(m)
			testhost.Configure(c, "huge_pages = on\nport = 5433\n")
		}, false},
	} {
		m := newModel()
		m.lose(test.absence)
		c := m.addCluster("new", 2100)
		c.Replication.SystemID = 7
		testhost.Configure(c, "huge_pages = on\n")
		test.given(m, c)
		Follow(&m.Facts)
		if _, followed := m.State.Managed(c.DataDir); followed != test.followed || len(m.State.Clusters) != 1 {
			t.Errorf("%s: the state has %+v", test.name, m.State.Clusters)
		}
	}
}
