package kernel

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// FuzzKernelText reads one text as a node list, a sysctl file, a tuned profile and a cgroup file.
func FuzzKernelText(f *testing.F) {
	for _, seed := range []string{"0-3,7", "a=b\n-vm/nr_huge* = 0x10\r\n", "[sysctl]\nvm.nr_hugepages=1",
		"1:a,b:/c\n0::/d.slice/e.service", "0::/../../outside"} {
		f.Add(seed)
	}
	root := safefile.Root{Dir: f.TempDir()}
	if err := root.MakeDir("/proc/self", 0o755); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		nodes := ParseNodes(text)
		if again := ParseNodes(strings.Trim(fmt.Sprint(nodes), "[]")); !slices.Equal(nodes, again) {
			t.Errorf("the nodes %v read back as %v", nodes, again)
		}

		// An edit relies on the line numbers: commenting those lines out must leave no assignment.
		for _, section := range []string{"", "sysctl"} {
			lines := strings.Split(text, "\n")
			for _, a := range ParseAssignments(text, section) {
				if lines[a.Line-1] = "#" + lines[a.Line-1]; a.Pages < -1 {
					t.Errorf("line %d sets %d pages", a.Line, a.Pages)
				}
			}
			if left := ParseAssignments(strings.Join(lines, "\n"), section); left != nil {
				t.Errorf("%+v is left in section %q", left, section)
			}
		}

		if err := os.WriteFile(root.Path("/proc/self/cgroup"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		groups := ReadCgroups(proc.Self(root))
		if service := groups.Service(); strings.Contains(service, "/") {
			t.Errorf("the service is %q", service)
		}
		for _, dir := range cgroupDirs(cgroupMount, groups[""]) {
			if !strings.HasPrefix(dir+"/", cgroupMount+"/") {
				t.Errorf("%q is no cgroup", dir)
			}
		}
	})
}
