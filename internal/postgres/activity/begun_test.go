package activity

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/safefile"
)

func TestANewClientOrAnIndexBuildIsASignOfWorkAndOrdinaryTrafficIsNot(t *testing.T) {
	for _, test := range []struct {
		title   string
		earlier []int
		want    bool
	}{
		{"alice shop [local] UPDATE", []int{7}, false},
		{"autovacuum worker shop", nil, false},
		{"alice shop [local] idle", nil, true},
		{"alice shop [local] CREATE INDEX", []int{7}, true},
		{"alice shop [local] ALTER TABLE", []int{7}, true},
	} {
		h := machine.Host{Root: safefile.Root{Dir: t.TempDir()}}
		for path, content := range map[string]string{"/proc/6/task/6/children": "7", "/proc/7/cmdline": "postgres: " + test.title} {
			path = h.Root.Path(path)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got := MayHaveBegun(h, &cluster.Cluster{Server: &cluster.Server{PID: 6}}, test.earlier); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
