package pgpool

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/pgconf"
)

type oneFile string

func (f oneFile) ReadFile(string) ([]byte, error)  { return []byte(f), nil }
func (oneFile) ListFiles(string) ([]string, error) { return nil, errors.ErrUnsupported }

func TestOnlySettingsThatCannotDetachABackendAreHarmless(t *testing.T) {
	const disallowed = "backend_flag1 = 'DISALLOW_TO_FAILOVER';"
	const quiet = "failover_on_backend_error = off;failover_on_backend_shutdown = off;"
	for _, test := range []struct {
		settings string
		old      bool
		danger   string
	}{
		{settings: "", danger: "failover_on_backend_error"},
		{settings: disallowed + "health_check_period = 5", old: true},
		{settings: "backend_flag1 = 'ALWAYS_PRIMARY|DISALLOW_TO_FAILOVER'"},
		{settings: "backend_flag0 = 'DISALLOW_TO_FAILOVER'", danger: "backend_flag1"},
		{settings: disallowed + "backend_flag1 = 'ALLOW_TO_FAILOVER'", danger: "backend_flag1"},
		{settings: disallowed + "detach_false_primary = on", danger: "detach_false_primary"},
		{settings: disallowed + "detach_false_primary = on;backend_flag0 = 'DISALLOW_TO_FAILOVER'"},
		{settings: quiet},
		{settings: "failover_on_backend_error = off", danger: "failover_on_backend_shutdown"},
		{settings: quiet, old: true, danger: "older than 4.3"},
		{settings: quiet + "failover_on_backend_shutdown = on", danger: "failover_on_backend_shutdown"},
		{settings: quiet + "health_check_period = 1min", danger: "health check"},
		{settings: quiet + "health_check_period1 = 5", danger: "health check"},
		{settings: quiet + "health_check_period = 5;health_check_period1 = 0"},
		{settings: quiet + "backend_clustering_mode = 'native_replication'", danger: "native_replication"},
	} {
		text := strings.ReplaceAll("backend_port0 = 5432;backend_port1 = 5433;"+test.settings, ";", "\n")
		loaded, err := pgconf.Load(oneFile(text), "/pgpool.conf", "")
		if err != nil {
			t.Fatal(err)
		}
		got := config{loaded}.danger("1", func() bool { return !test.old })
		if (got == "") != (test.danger == "") || !strings.Contains(got, test.danger) {
			t.Errorf("%+v: the danger is %q", test, got)
		}
	}
}

func TestEverySpellingOfTheCommandLineNamesTheFile(t *testing.T) {
	for _, line := range []string{"-n -f /a", "-nf/a", "-Dnf /a", "--config-file=/a --dont-detach", "--config /a --debug -n"} {
		o := parseOptions(strings.Fields(line))
		if !maps.Equal(o.files, map[rune]string{'f': "/a"}) || !o.foreground || o.signalsAnother {
			t.Errorf("%s: %+v", line, o)
		}
	}
	for line, want := range map[string]bool{"-m fast stop": true, "reload -f /a": true, "-f stop": false} {
		if got := parseOptions(strings.Fields(line)).signalsAnother; got != want {
			t.Errorf("%s: signalsAnother is %v", line, got)
		}
	}
}
