package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/coreos/go-systemd/v22/journal"

	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

// recordedHost is a simulated host with one running cluster, and a system journal.
type recordedHost struct {
	*sim.Host
	t       *testing.T
	root    safefile.Root
	entries []report.Entry
}

func newRecordedHost(t *testing.T) *recordedHost {
	t.Setenv("SUDO_USER", "alice")
	h := &recordedHost{t: t}
	spec := sim.Spec{Systemd: true, RAM: 1024, Used: 100, Clusters: []sim.ClusterSpec{
		{Launcher: sim.DebianUnit, Settings: sim.Settings{SharedBuffers: 16}},
	}}
	h.Host = sim.New(sim.NewBase(t), spec, func(ctx context.Context, s sim.Seams, args []string) int {
		h.root = safefile.Root{Dir: s.Root.Dir}
		return run(ctx, world{
			root: s.Root, runner: s.Runner, systemd: s.Systemd, sql: s.SQL, executable: s.Executable,
			stdin: strings.NewReader(""), stdout: s.Stdout, stderr: s.Stderr,
			systemJournal: func(e report.Entry) error { h.entries = append(h.entries, e); return nil },
		}, args)
	})
	t.Cleanup(h.Close)
	h.allowOwner()
	return h
}

func (h *recordedHost) allowOwner() {
	h.SetPolicy(fmt.Sprintf("[discovery]\nowners = [%q]\n", h.Owner))
}

func (h *recordedHost) pghuge(args ...string) rig.Report {
	h.t.Helper()
	p := h.Pghuge(sim.Fault{}, append(args, "--json")...)
	return rig.ParseReport(h.t, p.Code, p.Stdout, p.Stderr)
}

func (h *recordedHost) text(args ...string) string { return h.Pghuge(sim.Fault{}, args...).Stdout }

func (h *recordedHost) last() report.Entry { return h.entries[len(h.entries)-1] }

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestTheRecordSaysWhoRestartedAServerAndWhatCameOfIt(t *testing.T) {
	h := newRecordedHost(t)
	h.Clusters[0].Set("shared_buffers", "24MB")
	h.pghuge("apply", "--yes", "--reason", "CHG-7 \x1b[2J100%s\nPGHUGE_USER=bob password="+rig.Secret).Want(0, "applied")
	const reason = "CHG-7 ?[2J100%s PGHUGE_USER=bob password=[hidden]"
	wantParts(t, h.text("history", "1"), "Run 1: apply, applied", "alice", reason, ", after ", "pool: 0 → ",
		"huge_pages in /etc/postgresql/", "(not set) → on", "→ vm.nr_hugepages = ", "was away for",
		"also activated: shared_buffers", "[pending-settings]")
	wantParts(t, h.text("history"), "by alice: "+reason)
	rig.Equal(t, "the secret in the record", strings.Contains(h.root.Text(sim.Journal+"/run-000001.json"), rig.Secret), false)

	rig.Equal(t, "the first entry", h.entries[0].Message, "run 1: apply began, by alice: "+reason)
	for name, want := range map[string]string{"RUN": "1", "OUTCOME": "applied", "USER": "alice", "REASON": reason} {
		rig.Equal(t, name, h.last().Fields["PGHUGE_"+name], want)
	}
	var sent map[string]any
	var shown struct{ Runs []map[string]any }
	rig.Must(t, json.Unmarshal([]byte(h.last().Fields["PGHUGE_RECORD"]), &sent))
	rig.Must(t, json.Unmarshal([]byte(h.pghuge("history", "1").Stdout), &shown))
	rig.Equal(t, "the record in the system journal", fmt.Sprint(sent), fmt.Sprint(shown.Runs[0]))

	h.pghuge("rollback", "--yes", "--reason", "INC-9").Want(0, "applied")
	wantParts(t, h.text("history", "2"), "(undoes 1)", "INC-9", "on → (not set)", "also activated: no other setting")
}

func TestTheRecordOfASuccessReadsAsOne(t *testing.T) {
	h := newRecordedHost(t)
	old := h.Clusters[0].Server.PID
	h.pghuge("apply", "--yes").Want(0, "applied")
	hostname, _ := os.Hostname()
	record := h.text("history", "1")
	wantParts(t, strings.Join(strings.Fields(record), " "), "apply, applied host "+hostname,
		fmt.Sprintf("before 17/a: a primary on 4kB pages, pid %d", old), "from ",
		fmt.Sprintf("proof the new postmaster, pid %d, has its shared memory on 2MB pages", h.Clusters[0].Server.PID),
		"its role as a primary", "replication none was seen", "after 17/a: a primary on 2MB pages", "huge_pages = on")
	rig.Equal(t, record+" telling of the fallback", strings.Contains(record, "fell back"), false)
}

func TestTheRecordOfAFailedRunHasItsUndo(t *testing.T) {
	h := newRecordedHost(t)
	rig.Equal(t, "the exit code", h.Pghuge(sim.Fault{Kind: sim.StartFails}, "apply", "--yes").Code, 1)
	wantParts(t, h.text("history", "1"), "apply, undone", "cannot restart", "undo: huge_pages in", "undo: pages in")
	rig.Equal(t, "the priority", h.last().Priority, journal.PriWarning)
}

func TestARefusalIsRecordedAndChangesNothingElse(t *testing.T) {
	h := newRecordedHost(t)
	h.Clusters[0].Break(sim.BadHBA)
	h.pghuge("apply", "--dry-run", "--reason", "a look").Want(1, "refused")
	h.pghuge("apply", "--yes", "--reason", " \n").Want(64, "refused").WantError("usage", "--reason is empty")
	rig.Equal(t, "a trace of those", h.root.Exists(sim.Journal) || h.entries != nil, false)

	h.pghuge("apply", "--yes", "--reason", "CHG-7").WantRefusal("start-would-fail")
	wantParts(t, h.text("history", "1"), "apply, refused", "alice", "CHG-7", "blocker:", "[start-would-fail]")
	rig.Equal(t, "the error's id", h.last().Fields["PGHUGE_ERROR_ID"], "start-would-fail")
	h.pghuge("rollback", "--yes").Want(0, "unchanged")

	h.Clusters[0].Repair()
	h.pghuge("apply", "--yes").Want(0, "applied")
	h.pghuge("rollback", "--yes", "--cluster", "absent").WantError("cluster-not-found")
	h.SetPolicy("[pool")
	h.pghuge("apply", "--yes").WantError("policy-invalid")
	h.allowOwner()
	release, err := (&plan.Locks{Root: h.root}).Exclusive(t.Context())
	rig.Must(t, err)
	h.pghuge("apply", "--yes").Want(75, "refused")
	h.pghuge("boot").Want(75, "refused")
	release()
	h.pghuge("apply", "--yes").Want(0, "unchanged")
	rig.Equal(t, "the runs", len(h.pghuge("history").Runs), 5)

	t.Log("neither a damaged refusal nor a lost state stands in a rollback's way")
	rig.Write(t, h.root.Path(sim.Journal+"/refused-000003.json"), "{")
	rig.Must(t, os.Remove(h.root.Path(sim.Journal+"/state.json")))
	h.pghuge("rollback", "--yes").Want(0, "applied")
	rig.Equal(t, "the pool", h.Kernel.Pages, 0)
	wantParts(t, h.text("history", "6"), "(undoes 2)")
	wantParts(t, h.pghuge("history").Stderr, "refused-000003.json is damaged")
	h.pghuge("history", "7").Want(1, "refused").WantError("run-not-found", "the last is 6")
	h.pghuge("history", "last").Want(64, "refused").WantError("usage", "not the number of a run")
}

func TestATimersRefusalIsRecordedOnce(t *testing.T) {
	h := newRecordedHost(t)
	h.SetPolicy("[pool")
	for range 3 {
		h.pghuge("boot").WantError("policy-invalid")
	}
	rig.Equal(t, "the runs and the entries", [2]int{len(h.pghuge("history").Runs), len(h.entries)}, [2]int{1, 1})
}

func TestRunsOfTheFirstReleaseShowNullForWhatTheyLack(t *testing.T) {
	h := newTree(t, 2048)
	rig.Sh(t, `mkdir -p "$1/var/lib"; cp -r "$2/test/host/testdata/format-1/state" "$1/var/lib/pghuge"`, h.dir, rig.Repo())
	for id := range 4 {
		var shown struct{ Runs []map[string]any }
		rig.Must(t, json.Unmarshal([]byte(h.pghuge("history", fmt.Sprint(id+1)).WantSuccess().Stdout), &shown))
		for _, field := range []string{"ended", "user", "reason", "findings", "restarts", "page_tables_after_bytes"} {
			value, has := shown.Runs[0][field]
			rig.Equal(t, field+" being null", has && value == nil, true)
		}
	}
	var text strings.Builder
	run(t.Context(), world{root: safefile.Root{Dir: h.dir}, stdout: &text, stderr: io.Discard}, []string{"history", "1"})
	wantParts(t, text.String(), "later rolled back", "not recorded", "try → on")
}
