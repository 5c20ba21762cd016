package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

func TestAContainersLimitsAreJudgedByTheirKind(t *testing.T) {
	const enough, short = 144 * size.MB, 128 * size.MB
	limit := func(file string, most size.Bytes) kernel.Limit {
		return kernel.Limit{File: "/sys/fs/cgroup/c/hugetlb.2MB." + file, PageSize: twoMB, Max: most}
	}
	for name, c := range map[string]struct {
		huge      bool
		mode      pgconf.Mode
		limits    []kernel.Limit
		ids, says string
	}{
		"on huge pages":     {true, pgconf.On, []kernel.Limit{limit("max", enough), limit("rsvd.max", enough)}, "", ""},
		"off":               {false, pgconf.Off, []kernel.Limit{limit("max", 0)}, "", ""},
		"no pool":           {false, pgconf.Try, nil, "container-fallback", "it needs 72 pages of 2MB, and the host has 0 free"},
		"unreadable":        {false, "", nil, "container-fallback", "its server runs on small pages"},
		"a few pages short": {false, pgconf.Try, []kernel.Limit{limit("max", short), limit("rsvd.max", short)}, "container-fallback", "`hugepages-2Mi: 144Mi`"},
		"only on faults":    {true, pgconf.Try, []kernel.Limit{limit("max", short)}, "container-bus-error", "hugetlb.2MB.rsvd.max=150994944"},
		"version 1":         {true, pgconf.On, []kernel.Limit{limit("limit_in_bytes", short)}, "container-bus-error", "once it has touched"},
		"once there is a pool": {
			false, pgconf.Try, []kernel.Limit{limit("max", 0)}, "container-bus-error container-fallback", "at which the pool has its pages",
		},
	} {
		m := newModel()
		server := cluster.Container{Name: "pod db-0", Huge: c.huge, Mode: c.mode, Limits: c.limits}
		server.Segment = cluster.Segment{Length: 143 * size.MB, PageSize: 4096}
		if c.huge {
			server.Segment = cluster.Segment{Length: enough, PageSize: twoMB}
		}
		m.Containers = []cluster.Container{server}
		findings := ContainerNeeds(m.Facts)[0].Diagnose(m.Kernel)
		var ids []string
		for _, f := range findings {
			ids = append(ids, string(f.ID))
		}
		if strings.Join(ids, " ") != c.ids || !strings.Contains(fmt.Sprint(findings), c.says) {
			t.Errorf("%s: got %v, want %s with %q", name, findings, c.ids, c.says)
		}
	}
}
