package host

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestPromtoolAcceptsTheRulesAndTheyFire(t *testing.T) {
	rig.Sh(t, `cd "$2" && "$1" check rules pghuge.rules.yml && "$1" test rules testdata/alerts.yml`, rig.Promtool(t),
		rig.Repo()+"/packaging/prometheus")
}

func TestPromtoolAcceptsTheMetricsWhateverAClusterIsCalled(t *testing.T) {
	tool := rig.Promtool(t)
	rig.Real(t)
	c := rig.NewCluster(t)
	c.Move(`/var/lib/postgresql/a"b\c|d`)
	c.Start()
	file := t.TempDir() + "/pghuge.prom"
	rig.Pghuge(t, "check", "--format", "prometheus", "--out", file).Want(1, "unchanged")
	rig.Sh(t, `"$1" check metrics <"$2"`, tool, file)
	metrics := rig.Read(t, file)
	rig.Equal(t, "the escaped label", strings.Contains(metrics, `data_dir="/var/lib/postgresql/a\"b\\c|d"} 0`), true)
	for name := range captures(t, "pghuge.rules.yml", `\b(pghuge_\w+)`) {
		rig.Equal(t, "the presence of "+name, strings.Contains(metrics, "# TYPE "+name+" "), true)
	}

	line := rig.Sh(t, "pghuge check || true")
	rig.Equal(t, "the plugin's line breaks", strings.Count(line, "\n"), 0)
	rig.Equal(t, "its bars", strings.Count(line, "|"), 1)
}
