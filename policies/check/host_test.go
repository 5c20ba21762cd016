package check

import (
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/internal/testhost"
)

const (
	twoMB = testhost.TwoMB
	oneGB = testhost.OneGB
)

// model is a host for table tests, with one server on small pages that needs 2,100 huge ones.
type model struct {
	policies.Facts
	Options config.Options
	main    *cluster.Cluster
}

func newModel() *model {
	m := &model{Options: config.Options{Policy: config.Default()}}
	m.Facts = policies.Facts{
		Kernel: testhost.Kernel(), Files: map[string]policies.File{},
		Boot: bootloader.Config{Loader: bootloader.Unknown, Why: "no loader"},
	}
	m.main = testhost.NewCluster("main", 2100)
	m.Clusters = []*cluster.Cluster{m.main}
	return m
}

func (m *model) addCluster(name string, pages size.Pages) *cluster.Cluster {
	m.Clusters = append(m.Clusters, testhost.NewCluster(name, pages))
	return m.Clusters[len(m.Clusters)-1]
}

func (m *model) setPool(pages, held size.Pages) { testhost.SetPool(m.Kernel, pages, held) }

func (m *model) settle(pages size.Pages) {
	m.State = testhost.Settle(m.Kernel, m.main, m.Options, pages)
}
