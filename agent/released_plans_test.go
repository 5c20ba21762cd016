package agent

import (
	"os"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/test/formats"
	"github.com/pghuge/pghuge/test/rig"
)

func TestReleasedPlansOpenWhole(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	opened := 0
	for _, host := range formats.Hosts(t) {
		golden, hasPlan := formats.Files(t, host)["/plan.json"]
		if !hasPlan {
			continue
		}
		rig.Must(t, os.WriteFile(root.Path("/plan.json"), golden, 0o600))
		saved, err := plan.Load[savedRequest](root, "/plan.json")
		rig.Must(t, err)
		formats.WantWhole(t, "the plan of "+host, golden, stored.Marshal(saved))
		opened++
	}
	rig.Equal(t, "the plans opened", opened, 10)
}
