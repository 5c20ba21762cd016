package policies

import (
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
)

func TestHookProgramReadsWhatAnApplyWrites(t *testing.T) {
	m := newModel()
	m.main.Launcher, m.main.Unit = cluster.BySystemd, "postgresql@17-main.service"
	m.System = System{Systemd: true, HookCommand: []string{`"/opt/my tools/pghuge"`, "boot"}}
	if got := HookProgram(m.Facts, m.main.Unit); got != "" {
		t.Errorf("before the apply the hook runs %q", got)
	}
	for _, step := range Decide(m.Facts, m.Request).Steps {
		if file, ok := step.(*actions.File); ok {
			m.Files[file.Path] = File{Content: file.After}
		}
	}
	if got := HookProgram(m.Facts, m.main.Unit); got != "/opt/my tools/pghuge" {
		t.Errorf("the hook runs %q", got)
	}
}
