package kernel

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/size"
)

const tunedEnabled = "/etc/systemd/system/multi-user.target.wants/tuned.service"

func TestLinesThatSetThePool(t *testing.T) {
	const none, notANumber = -2, -1
	for line, want := range map[string]size.Pages{
		"vm.nr_hugepages=5": 5, " \tvm.nr_hugepages = 5 \r": 5, "vm/nr_hugepages = 5": 5, "-vm.nr_hugepages = 5": 5,
		"vm.nr_huge* = 5": 5, "*.nr_hugepages = 5": 5, "vm.nr_hugepages_mempolicy = 5": 5,
		"vm.nr_hugepages = 0x10": 16, "vm.nr_hugepages = 010": 8,
		"vm.nr_hugepages = ${pages}": notANumber, "vm.nr_hugepages = -5": notANumber, "vm.nr_hugepages =": notANumber,
		"vm.nr_hugepages = 1_000": notANumber, "vm.nr_hugepages = 0b11": notANumber,
		"#vm.nr_hugepages = 5": none, " ;vm.nr_hugepages = 5": none, "-vm.nr_hugepages": none,
		"vm.nr_overcommit_hugepages = 5": none, "* = 5": none,
	} {
		got := size.Pages(none)
		for _, a := range ParseAssignments(line, "") {
			got = a.Pages
		}
		if got != want {
			t.Errorf("%q gives %d, want %d", line, got, want)
		}
	}
}

func TestAssignmentsComeInTheOrderOfABoot(t *testing.T) {
	set := func(n int) string { return fmt.Sprintf("vm.nr_hugepages = %d\n", n) }
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"names order files across directories": {
			files{"/etc/sysctl.d/10-a.conf": set(1), "/usr/lib/sysctl.d/9-b.conf": "\n" + set(2) + set(3),
				"/run/sysctl.d/50-c.conf": set(4)},
			"0 /etc/sysctl.d/10-a.conf:1=1, 0 /run/sysctl.d/50-c.conf:1=4, 0 /usr/lib/sysctl.d/9-b.conf:2=2, " +
				"0 /usr/lib/sysctl.d/9-b.conf:3=3",
		},
		"etc hides run, which hides usr": {
			files{"/etc/sysctl.d/a.conf": set(1), "/run/sysctl.d/a.conf": set(2), "/run/sysctl.d/b.conf": set(3),
				"/usr/lib/sysctl.d/b.conf": set(4)},
			"0 /etc/sysctl.d/a.conf:1=1, 0 /run/sysctl.d/b.conf:1=3",
		},
		"masked, dangling, hidden and misnamed files do not count": {
			files{
				"/etc/sysctl.d/a.conf": "-> /dev/null", "/usr/lib/sysctl.d/a.conf": set(1),
				"/etc/sysctl.d/b.conf":  "-> gone",
				"/etc/sysctl.d/.c.conf": set(2), "/etc/sysctl.d/d.conf.bak": set(3),
			}, "",
		},
		"a link is ordered by its name and edited at its target": {
			files{"/etc/sysctl.d/z.conf": "-> ../a/pages", "/etc/a/pages": set(1), "/etc/sysctl.d/m.conf": set(2)},
			"0 /etc/sysctl.d/m.conf:1=2, 0 /etc/a/pages:1=1",
		},
		"sysctl.conf counts once, and last": {
			files{"/etc/sysctl.d/99-sysctl.conf": "-> ../sysctl.conf", "/etc/sysctl.conf": set(1),
				"/etc/sysctl.d/zz.conf": set(2)},
			"0 /etc/sysctl.d/zz.conf:1=2, 1 /etc/sysctl.conf:1=1",
		},
		"tuned follows includes, also of its own name and in a circle": {
			files{
				tunedEnabled: "", "/etc/tuned/active_profile": "db\n", "/etc/sysctl.conf": set(1),
				"/etc/tuned/db/tuned.conf": "[main]\ninclude = db\n[sysctl]\n" + set(4),
				"/usr/lib/tuned/db/tuned.conf": "[main]\ninclude=absent,-base\n[sysctl]\n" + set(3) +
					"[variables]\n" + set(9),
				"/usr/lib/tuned/profiles/base/tuned.conf": "[sysctl]\n" + set(2) + "[main]\ninclude=db\n",
			},
			"2 /usr/lib/tuned/profiles/base/tuned.conf:2=2, 2 /usr/lib/tuned/db/tuned.conf:4=3, " +
				"2 /etc/tuned/db/tuned.conf:4=4, 1 /etc/sysctl.conf:1=1",
		},
		"tuned that is not enabled does not count": {
			files{"/etc/tuned/active_profile": "db\n", "/etc/tuned/db/tuned.conf": "[sysctl]\n" + set(1)}, "",
		},
	} {
		var list []string
		for _, a := range ReadAssignments(c.files.tree(t)) {
			list = append(list, fmt.Sprintf("%d %s:%d=%d", a.Stage, a.Path, a.Line, a.Pages))
		}
		if got := strings.Join(list, ", "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}
