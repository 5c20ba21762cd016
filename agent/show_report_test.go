package agent

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/fleet"
	"github.com/pghuge/pghuge/test/rig"
)

type object = map[string]any

// statusFiles writes variations of a status that pghuge has really printed, into the current directory.
type statusFiles struct {
	t    *testing.T
	real string
}

func newStatusFiles(t *testing.T) statusFiles {
	h := newTree(t, 2048)
	h.addUnit("postgresql-17.service", "/usr/pgsql-17/bin", "/var/lib/pgsql/17/data", 17)
	t.Chdir(t.TempDir())
	return statusFiles{t, h.pghuge("status").Want(0, "unchanged").Stdout}
}

// write takes changes to the object and to its cluster. The object has no findings but those given.
func (f statusFiles) write(file, hostname string, host, cluster object) {
	var status object
	rig.Must(f.t, json.Unmarshal([]byte(f.real), &status))
	status["hostname"], status["findings"] = hostname, nil
	for key, value := range cluster {
		status["clusters"].([]any)[0].(object)[key] = value
	}
	for key, value := range host {
		status[key] = value
	}
	content, err := json.Marshal(status)
	rig.Must(f.t, err)
	rig.Write(f.t, file, string(content))
}

func runReport(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	w := world{stdin: strings.NewReader(stdin), stdout: &out, stderr: &errOut}
	return run(t.Context(), w, append([]string{"report"}, args...)), out.String(), errOut.String()
}

func fleetOf(t *testing.T, stdin string, args ...string) (table fleet.Table, hosts string) {
	_, out, _ := runReport(t, stdin, append(args, "--json")...)
	rig.Must(t, json.Unmarshal([]byte(out), &struct{ Fleet *fleet.Table }{&table}))
	var names []string
	for _, row := range table.Rows {
		names = append(names, row.Hostname)
	}
	return table, strings.Join(names, " ")
}

func wantWords(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("the output lacks %q:\n%.3000s", part, text)
		}
	}
}

func firstReleaseStatus(t *testing.T) string {
	return rig.Read(t, rig.Repo()+"/internal/fleet/testdata/first-release.json")
}

func TestAThousandHostsGiveOneTableDespiteOddFiles(t *testing.T) {
	f := newStatusFiles(t)
	for i := range 996 {
		f.write(fmt.Sprintf("db%d.json", i), fmt.Sprint("db", i), nil, object{"verdict": "protected"})
	}
	rig.Write(t, "cut.json", f.real[:len(f.real)/2])
	rig.Write(t, "older.json", firstReleaseStatus(t))
	f.write("stale.json", "stale", object{"time": time.Now().Add(-7 * 24 * time.Hour)},
		object{"verdict": "exposed", "restart_pending": true})
	f.write("sum.json", "sum", nil, object{"name": "=1+1", "verdict": "exposed_after_upgrade"})
	files, _ := filepath.Glob("*.json")

	code, text, stderr := runReport(t, "", files...)
	rig.Equal(t, "the exit code", code, 1)
	lines := strings.Split(text, "\n")
	wantWords(t, lines[1], "stale postgresql-17", "exposed stopped, needs 2150 x 2MB restart 7d")
	wantWords(t, lines[2], "sum =1+1")
	wantWords(t, lines[3], "older 15/main", "low risk on 4kB, needs 72 x 2MB - unknown (file ")
	wantWords(t, text, "999 hosts, 1000 clusters", "1 exposed, 1 exposed after upgrade, 2 low risk, 996 protected",
		"1 restart, no reboot", "oldest 7d", "bad file cut.json: it is cut short")
	wantWords(t, stderr, "cut.json")

	_, text, stderr = runReport(t, "", append(files, "--format", "csv")...)
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	rig.Must(t, err)
	rig.Equal(t, "the records", len(records), 1001)
	rig.Equal(t, "the formula", records[2][slices.Index(records[0], "cluster")], "'=1+1")
	rig.Equal(t, "the older release's age", records[3][slices.Index(records[0], "age_seconds")], "")
	wantWords(t, stderr, "999 hosts", "cut.json: it is cut short")

	code, text, _ = runReport(t, "", append(files, "--json")...)
	rig.ParseReport(t, code, text, "").Want(1, "refused").WantError("status-invalid", "cut.json")
	table, _ := fleetOf(t, "", files...)
	rig.Equal(t, "the name in JSON", table.Rows[1].Cluster.Name, "=1+1")
	rig.Equal(t, "the age in days", *table.Rows[0].Age/86400, 7)
	rig.Equal(t, "the bad file", table.BadFiles[0].File, "cut.json")
}

func TestTheWorstComesFirst(t *testing.T) {
	f := newStatusFiles(t)
	found := func(id, severity string, cluster any) object {
		return object{"findings": []object{{"id": id, "severity": severity, "cluster": cluster}}}
	}
	var files, want []string
	for i, host := range []struct{ host, cluster object }{
		{found("cluster-down", "warning", "postgresql-17"), object{"verdict": "unknown"}},
		{found("boot-would-fail", "blocker", nil), object{"verdict": "protected"}},
		{object{"reboot_required": true}, object{"verdict": "exposed"}},
		{nil, object{"verdict": "exposed", "shared_memory_bytes": 1 << 40}},
		{nil, object{"verdict": "exposed"}},
		{nil, object{"verdict": "exposed_after_upgrade"}},
		{object{"host": nil, "error": object{"message": "the policy has a fault"}}, nil},
		{nil, object{"verdict": "of_a_later_release"}},
		{found("sizing-failed", "blocker", "postgresql-17"), object{"verdict": "low_risk"}},
		{nil, object{"verdict": "protected"}},
		{object{"clusters": []object{}}, nil},
	} {
		name := string(rune('z' - i))
		f.write(name, name, host.host, host.cluster)
		files, want = append([]string{name}, files...), append(want, name)
	}
	table, hosts := fleetOf(t, "", files...)
	rig.Equal(t, "the order", hosts, strings.Join(want, " "))
	rig.Equal(t, "the critical rows and the reboots", [2]int{table.Totals.Critical, table.Totals.RebootsOwed}, [2]int{2, 1})
	code, text, _ := runReport(t, "", files...)
	rig.Equal(t, "the exit code", code, 0)
	wantWords(t, text, "CRITICAL: cluster-down", "CRITICAL: boot-would-fail", "s sizing-failed", "the policy has a fault",
		"11 hosts, 9 clusters", "1 no status", "1 no cluster, 1 of a later release")
}

func TestAScheduledRestartShowsWhenItIsDue(t *testing.T) {
	f := newStatusFiles(t)
	f.write("db1", "db1", object{"reboot_required": true},
		object{"restart_pending": true, "restart_due": "2027-01-03T02:00:00+01:00"})
	_, text, _ := runReport(t, "", "db1")
	wantWords(t, text, "restart due Sun 2027-01-03 01:00 UTC, reboot")
	_, text, _ = runReport(t, "", "--format=csv", "db1")
	wantWords(t, text, `"restart, reboot"`, ",db1,2027-01-03T01:00:00Z")
}

func TestEachHostIsShownOnceAndNoneIsLost(t *testing.T) {
	f := newStatusFiles(t)
	f.write("monday", "db1", object{"time": time.Now().Add(-time.Hour)}, object{"verdict": "exposed"})
	f.write("today", "db1", nil, object{"verdict": "protected"})
	rig.Write(t, "db1.json", firstReleaseStatus(t))
	table, hosts := fleetOf(t, "", "db1.json", "monday", "today", "./today")
	rig.Equal(t, "the host and its verdict", hosts+" "+table.Rows[0].Verdict, "db1 protected")
	rig.Equal(t, "what is left out", fmt.Sprint(table.Duplicates), "[{db1 monday today} {db1 db1.json today}]")

	rig.Write(t, "a/status.json", firstReleaseStatus(t))
	rig.Write(t, "b/status.json", firstReleaseStatus(t))
	stream := firstReleaseStatus(t) + rig.Read(t, "today") + firstReleaseStatus(t)
	table, hosts = fleetOf(t, stream, "a/status.json", "b/status.json", "-")
	rig.Equal(t, "the number of hosts", table.Totals.Hosts, 5)
	wantWords(t, hosts, "-#1", "-#2", "a/status.json", "b/status.json", "db1")
}

func TestAHostsTextStaysText(t *testing.T) {
	f := newStatusFiles(t)
	const steering = "\x1b[2J\u009b\r\n\t\u202e"
	f.write("a\x1b", "@a"+steering, object{"host": object{"kernel": "+7", "preemption": " =x"}},
		object{"name": "-1" + steering, "data_dir": `/a;=1,"`, "verdict": "=v" + steering})
	f.write("b", "b", object{"error": object{"message": "=e" + steering}}, nil)
	for _, format := range []string{"--format=text", "--json", "--format=csv"} {
		_, out, stderr := runReport(t, "", format, "a\x1b", "b", "missing"+steering)
		steers := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
		rig.Equal(t, "a control character in "+format, strings.ContainsFunc(out+stderr, steers), false)
		if format == "--format=csv" {
			rig.Equal(t, "the lines", strings.Count(out, "\n"), 3)
			wantWords(t, out, `'@a?[2J?????,'-1?[2J?????,"/a;'=1,""",'+7,' =x,'=v`, ",'=e?")
		}
	}
}

func TestReportNamesWhatItCannotUse(t *testing.T) {
	t.Chdir(t.TempDir())
	rig.Must(t, unix.Mkfifo("fifo", 0o600))
	rig.Must(t, os.Mkdir("dir", 0o755))
	code, text, _ := runReport(t, "", "fifo", "dir", "missing")
	rig.Equal(t, "the exit code", code, 1)
	wantWords(t, text, "fifo: it is empty", "dir/*.json", "missing: no such file")

	for args, cause := range map[string]string{
		"": "name the files", "a --format xml": "neither text nor csv", "a --format csv --json": "leave one out",
		"a --cluster 17/main": "every cluster",
	} {
		code, _, stderr := runReport(t, "", strings.Fields(args)...)
		rig.Equal(t, "the exit code of "+args, code, 64)
		wantWords(t, stderr, cause)
	}
}

func TestReportCanBeInterruptedWhileItWaitsForInput(t *testing.T) {
	silent, writer := io.Pipe()
	defer func() { _ = writer.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	rig.Equal(t, "the exit code", run(ctx, world{stdin: silent, stdout: io.Discard, stderr: io.Discard}, []string{"report", "-"}), 1)
}
