package host

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pghuge/pghuge/test/rig"
)

func TestAnEmptyValueForAnyFlagIsWrongUsage(t *testing.T) {
	rig.Real(t)
	takesValue := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+) \S`)
	for _, command := range []string{
		"status", "check", "size --shared-buffers 1GB", "plan", "apply --yes", "rollback --yes", "history", "boot",
		"guard", "bench --user no-such-user",
	} {
		words, want := strings.Fields(command), 64
		if command == "check" {
			want = 3
		}
		flags := takesValue.FindAllStringSubmatch(rig.Sh(t, `pghuge "$1" --help`, words[0]), -1)
		rig.Equal(t, "finding the flags of "+command, len(flags) > 0, true)
		for _, match := range flags {
			flag := match[1]
			for _, empty := range [][]string{{flag, ""}, {flag + "="}} {
				code, stdout, stderr := rig.Text(t, slices.Concat(words, empty)...)
				if code != want || !strings.Contains(stdout+stderr, flag) {
					t.Errorf("%s %q exits %d, want %d and the flag's name: %s", command, empty, code, want, stderr)
				}
			}
		}
	}
	plan(t, "--policy", "").Want(64, "refused").WantError("usage", "--policy")
	apply(t, "").Want(64, "refused").WantError("usage")
}

func TestFilesThatAWindowsEditorSavedAreRead(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t)
	asWindows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	rig.Policy(t, asWindows("[pool]\nheadroom = \"4MB\"\n"))
	saved := t.TempDir() + "/plan.json"
	need := plan(t, "--pgdata", c.DataDir, "--out", saved).Want(0, "planned").Cluster(c.DataDir).PagesNeeded
	rig.Write(t, saved, asWindows(rig.Read(t, saved)))
	apply(t, saved).Want(0, "applied")
	wantReserved(t, need+2)
}

func TestASettingOnTheCommandLineIsNoPendingChange(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "max_wal_senders = 5", "max_worker_processes = 4")
	c.Start("-N 300", "-B 1024", "-c max_wal_senders=3", "--max-worker-processes=2")
	plan(t).Want(0, "planned").WantHas("pending-settings", false)

	// The command line will beat the first of these at the next start too.
	c.Set("max_connections = 50", "max_prepared_transactions = 2")
	for range 2 {
		report := plan(t).WantFinding("warning", "pending-settings", "max_prepared_transactions = 2")
		for _, f := range report.Findings {
			if f.ID == "pending-settings" && strings.Count(f.Message, " = ") != 1 {
				t.Errorf("want one pending setting: %s", f.Message)
			}
		}
		c.SQL("select pg_reload_conf()")
	}
}

// latin1Clusters begins a test with two running clusters whose names differ only in a byte that is not UTF-8.
func latin1Clusters(t *testing.T) (a, b *rig.Cluster) {
	rig.Real(t)
	a, b = rig.NewCluster(t), rig.NewCluster(t)
	a.Move("/var/lib/postgresql/caf\xe9")
	b.Move("/var/lib/postgresql/caf\xe8")
	return a.Start(), b.Start()
}

func TestNamesThatAreNotUTF8SurviveTheJournal(t *testing.T) {
	a, b := latin1Clusters(t)
	b.Write("r\xe9glages.conf", "huge_pages = try # d\xe9faut\n")
	b.Set("include 'r\xe9glages.conf'")
	const rival, count = "/etc/sysctl.d/zzz-m\xe9moire.conf", "vm.nr_hugepages = 1 \n# m\xe9moire\n"
	files, saved := filesOf(a, b), t.TempDir()+"/plan.json"
	rig.Write(t, rival, count)

	plan(t, "--pgdata", a.DataDir, "--pgdata", b.DataDir, "--out", saved).Want(0, "planned")
	apply(t, saved).Want(0, "applied")
	a.WantHuge(true)
	b.WantHuge(true)

	// Only the state knows of a stopped cluster.
	pages := rig.Pool(t)
	b.Stop("fast")
	rig.Pghuge(t, "boot").Want(0, "unchanged")
	apply(t).Want(0, "unchanged")
	wantReserved(t, pages)
	b.Start()

	rollback(t).Want(0, "applied")
	a.WantHuge(false)
	b.WantHuge(false)
	rig.Equal(t, "the other sysctl file", rig.Read(t, rival), count)
	rig.Sh(t, `rm "$1"`, rival)
	wantNothingLeft(t, files, a, b)
}

func TestNamesThatAreNotUTF8AreShownAsUTF8AndKeptApart(t *testing.T) {
	tool := rig.Promtool(t)
	latin1Clusters(t)
	for _, command := range []string{"status", "plan", "check", "status --json", "check --format prometheus"} {
		if _, stdout, _ := rig.Text(t, strings.Fields(command)...); !utf8.ValidString(stdout) {
			t.Errorf("%s prints what is not UTF-8:\n%q", command, stdout)
		}
	}
	clusters := rig.Pghuge(t, "status").Clusters
	if len(clusters) != 2 || clusters[0].DataDir == clusters[1].DataDir {
		t.Errorf("want two data directories: %+v", clusters)
	}

	file := t.TempDir() + "/pghuge.prom"
	rig.Pghuge(t, "check", "--format", "prometheus", "--out", file).Want(1, "unchanged")
	rig.Sh(t, `"$1" check metrics <"$2"`, tool, file)
	// node_exporter rejects a series that comes twice, and promtool does not.
	series := rig.Sh(t, `grep -a '^pghuge_cluster_running{' "$1" | sort -u | wc -l`, file)
	rig.Equal(t, "the distinct series", series, "2")
}
