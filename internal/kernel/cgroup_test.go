package kernel

import (
	"reflect"
	"testing"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/size"
)

func TestTheServiceOfAProcess(t *testing.T) {
	for content, want := range map[string]string{
		"0::/system.slice/system-postgresql.slice/postgresql@17-main.service\n": "postgresql@17-main.service",
		"0::/system.slice/patroni.service/payload\n":                            "patroni.service",
		"3:cpu,cpuacct:/\n1:name=systemd:/system.slice/a:b.service\n0::/\n":     "a:b.service",
		"0::/user.slice/user-26.slice/session-4.scope\n":                        "",
	} {
		if got := ReadCgroups(proc.Of(files{"/proc/7/cgroup": content}.tree(t), 7)).Service(); got != want {
			t.Errorf("%q is in %q, want %q", content, got, want)
		}
	}
}

func TestLimitsIncludeThoseOfAncestors(t *testing.T) {
	const slice, unit, v1 = cgroupMount + "/db.slice", cgroupMount + "/db.slice/pg.service", cgroupMount + "/hugetlb/db"
	groups := Cgroups{"": "/db.slice/pg.service", "hugetlb": "/db/pg"}
	for name, c := range map[string]struct {
		files files
		want  []Limit
	}{
		"no limit, or a sibling's": {files{
			unit + "/hugetlb.2MB.max": "max\n", unit + "/cpuset.mems": "\n", slice + "/other.service/memory.max": "1\n",
			v1 + "/hugetlb.2MB.limit_in_bytes": "9223372036854771712\n",
		}, nil},
		"above a cgroup that does not exist yet": {
			files{slice + "/hugetlb.2MB.max": "4096\n", slice + "/hugetlb.2MB.current": "1024\n",
				cgroupMount + "/hugetlb.1GB.rsvd.max": "0\n"},
			[]Limit{
				{File: cgroupMount + "/hugetlb.1GB.rsvd.max", PageSize: oneGB, Binding: true},
				{File: slice + "/hugetlb.2MB.max", PageSize: twoMB, Max: 4 * size.KB, Used: size.KB, Binding: true},
			},
		},
		"memory without huge pages": {files{unit + "/memory.max": "1024\n"},
			[]Limit{{File: unit + "/memory.max", Max: size.KB}}},
		"memory with huge pages": {
			files{slice + "/memory.max": "1024\n",
				"/proc/mounts": "cgroup2 /sys/fs/cgroup cgroup2 rw,memory_hugetlb_accounting 0 0\n"},
			[]Limit{{File: slice + "/memory.max", Max: size.KB, Binding: true}},
		},
		"cpuset": {files{slice + "/cpuset.mems": "1-2\n"}, []Limit{{File: slice + "/cpuset.mems", Nodes: []Node{1, 2}}}},
		"version 1": {
			files{v1 + "/hugetlb.2MB.limit_in_bytes": "1024\n"},
			[]Limit{{File: v1 + "/hugetlb.2MB.limit_in_bytes", PageSize: twoMB, Max: size.KB, Binding: true}},
		},
	} {
		if got := groups.Limits(c.files.tree(t), []Pool{{Size: twoMB}, {Size: oneGB}}); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}
