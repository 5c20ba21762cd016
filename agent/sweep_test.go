package agent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/agent"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

type faultKind string

const (
	failsOnce faultKind = "failure"
	staysFull faultKind = "disk that stays full"
	crashes   faultKind = "crash"
)

// sweptFault strikes at one change to the host: a write, a removal, a pool resize, a stop or a start.
// Its zero value never does.
type sweptFault struct {
	kind faultKind
	// at counts moments: before the first change is 1, after it 2, and so on.
	at, now int
	where   string
	runner  command.Runner
}

func (f *sweptFault) strike(where string) error {
	f.now++
	if f.now != f.at {
		return nil
	}
	f.where = where
	if f.kind == crashes {
		runtime.Goexit() // nothing more runs but the deferred closing of the locks, which the kernel would do
	}
	return syscall.ENOSPC
}

func (f *sweptFault) around(path string, change func() error) error {
	onDisk := !strings.HasPrefix(path, "/sys/") && path != "pg_ctl"
	if f.kind == staysFull && f.where != "" && onDisk {
		return syscall.ENOSPC
	}
	if err := f.strike("before " + path); err != nil {
		return err
	}
	return errors.Join(change(), f.strike("after "+path))
}

func (f *sweptFault) Run(ctx context.Context, spec command.Spec) (result command.Result, err error) {
	if filepath.Base(spec.Args[0]) != "pg_ctl" {
		return f.runner.Run(ctx, spec)
	}
	err = f.around("pg_ctl", func() (err error) {
		result, err = f.runner.Run(ctx, spec)
		return err
	})
	return result, err
}

// program is pghuge with this fault between it and the host.
func (f *sweptFault) program(ctx context.Context, seams sim.Seams, args []string) int {
	f.runner = seams.Runner
	seams.Runner = f
	around := seams.Root.Around
	seams.Root.Around = func(path string, change func() error) error {
		if around == nil {
			return f.around(path, change)
		}
		return f.around(path, func() error { return around(path, change) })
	}
	return agent.RunOn(ctx, seams, args)
}

// sweptHost has one running server, which pg_ctl has started.
type sweptHost interface {
	// run returns -1 for a crash.
	run(f *sweptFault, args ...string) (code int, output string)
	forgetRuns()
	wantServing(after string)
	wantHuge(want bool)
	pool() int
	persisted() int
	hugePagesSetting() string
	files() string
}

// sweep lets a fault strike a command at each moment in turn. The remedies are the commands that follow it.
func sweep(t *testing.T, h sweptHost, victim string, kind faultKind, remedies func(moment int) []string) {
	const exitAttention = 4
	var f *sweptFault
	defer func() {
		if t.Failed() && f != nil {
			t.Logf("the fault was at moment %d, %s", f.at, f.where)
		}
	}()
	clean := func(args ...string) string {
		t.Helper()
		code, output := h.run(&sweptFault{}, args...)
		if code != 0 {
			t.Fatalf("%s exited %d:\n%s", args[0], code, output)
		}
		return output
	}
	files := h.files()
	need := rig.ParseReport(t, 0, clean("plan", "--json"), "").Clusters[0].PagesNeeded
	wantState := func(applied bool) {
		t.Helper()
		h.wantHuge(applied)
		if applied {
			rig.Equal(t, "the pool", h.pool(), need)
			rig.Equal(t, "the persisted count", h.persisted(), need)
			// The file and not the server: one that has its pages on try is rightly not restarted.
			rig.Equal(t, "huge_pages", h.hugePagesSetting(), "on")
		} else {
			rig.Equal(t, "the pool", h.pool(), 0)
			rig.Equal(t, "the files", h.files(), files)
		}
	}

	for at := 1; ; at++ {
		for _, remedy := range remedies(at) {
			h.forgetRuns()
			if victim == "rollback" {
				clean("apply", "--yes")
			}
			f = &sweptFault{kind: kind, at: at}
			code, output := h.run(f, victim, "--yes", "--json")
			if kind != crashes {
				// Whatever failed, the server is up, and the exit code tells the truth.
				h.wantServing(output)
				if code != exitAttention {
					wantState(victim == "apply" == (code == 0))
				}
				if victim == "apply" && kind == failsOnce && code == exitAttention {
					t.Fatalf("one failure was not undone:\n%s", output)
				}
			}
			if h.hugePagesSetting() == "on" && h.pool() < need {
				t.Fatal("huge_pages is on and the pool is short")
			}

			if remedy == "apply" {
				clean("apply", "--yes")
				wantState(true)
			}
			clean("rollback", "--yes")
			wantState(false)
			h.wantServing("the rollback")
		}
		if f.where == "" {
			t.Logf("%d moments", at-1)
			rig.Equal(t, "a sweep of some length", at > 20, true)
			return
		}
	}
}

// The re-warm writes nothing, and would run a thousand times.
const sweptPolicy = "[restart]\nprewarm = false\n"

func TestEveryFaultAtEveryWriteIsRecoveredFrom(t *testing.T) {
	both := func(int) []string { return []string{"rollback", "apply"} }
	for _, victim := range []string{"apply", "rollback"} {
		for _, kind := range []faultKind{failsOnce, staysFull, crashes} {
			t.Run(fmt.Sprintf("%s meets a %s", victim, kind), func(t *testing.T) {
				t.Parallel()
				h := &simulatedHost{}
				h.Host = sim.New(sim.NewBase(t), sim.Spec{RAM: 4096, Used: 200, Clusters: hostWith(sim.PgCtl).Clusters},
					func(ctx context.Context, seams sim.Seams, args []string) int {
						return h.fault.program(ctx, seams, args)
					})
				defer h.Close()
				h.SetPolicy(fmt.Sprintf("discovery.owners = [%q]\n%s", h.Owner, sweptPolicy))
				synctest.Test(t, func(t *testing.T) {
					defer time.Sleep(time.Second) // for the goroutines that watch a start to end
					h.t = t
					sweep(t, h, victim, kind, both)
				})
			})
		}
	}
}

type simulatedHost struct {
	*sim.Host
	t     *testing.T
	fault *sweptFault
}

func (h *simulatedHost) run(f *sweptFault, args ...string) (int, string) {
	if f.kind != crashes {
		h.fault = f
		p := h.Pghuge(sim.Fault{}, args...)
		return p.Code, p.Stdout
	}
	// The host's own crash also keeps the run's deferred calls from changing anything.
	h.fault = &sweptFault{}
	p := h.Pghuge(sim.Fault{Kind: sim.Crash, Skip: f.at - 1, WatchdogToo: true}, args...)
	f.where = p.Struck
	return p.Code, p.Stdout
}

func (h *simulatedHost) wantServing(after string) {
	rig.Equal(h.t, "the server being up after "+after, h.Clusters[0].Up(), true)
}

func (h *simulatedHost) wantHuge(want bool) {
	h.t.Helper()
	h.wantServing("the run")
	rig.Equal(h.t, "being on huge pages", h.Clusters[0].Holds() > 0, want)
}

func (h *simulatedHost) forgetRuns()              { h.Remove(sim.Journal) }
func (h *simulatedHost) pool() int                { return h.Kernel.Pages }
func (h *simulatedHost) persisted() int           { return h.Persisted() }
func (h *simulatedHost) hugePagesSetting() string { return h.Clusters[0].Next().HugePages }

func (h *simulatedHost) files() string {
	files := h.Configuration()
	var text strings.Builder
	for _, path := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(&text, "%s\n%s\n", path, files[path])
	}
	return text.String()
}

func TestARealServerIsRecoveredFromACrashAtEveryWrite(t *testing.T) {
	if !rig.InOwnSandbox(t) {
		return
	}
	c := rig.NewCluster(t, "shared_buffers = 2MB", "max_connections = 10").Start()
	c.SQL("create table kept as select 1")
	rig.Policy(t, sweptPolicy)
	// A crash after one change leaves much what a crash before the next does, so the remedies take turns.
	byTurns := func(moment int) []string { return []string{[]string{"rollback", "apply"}[moment%2]} }
	sweep(t, realHost{c, t}, "apply", crashes, byTurns)
}

type realHost struct {
	*rig.Cluster
	t *testing.T
}

// noWatchdog runs real programs. The watchdog would be this test's own, and the sweep is about what a later run does
// without one.
type noWatchdog struct{ command.Exec }

func (r noWatchdog) Run(ctx context.Context, spec command.Spec) (command.Result, error) {
	if spec.Companion != nil {
		spec.Args = []string{"cat"}
	}
	return r.Exec.Run(ctx, spec)
}

func (h realHost) run(f *sweptFault, args ...string) (int, string) {
	var out strings.Builder
	seams := sim.Seams{Runner: noWatchdog{command.Exec{Log: hclog.NewNullLogger()}}, Stdout: &out, Stderr: io.Discard}
	code := -1
	var running sync.WaitGroup
	running.Go(func() { code = f.program(context.Background(), seams, args) })
	running.Wait()
	return code, out.String()
}

func (h realHost) wantServing(after string) {
	rig.Equal(h.t, "the rows after "+after, h.SQL("select count(*) from kept"), "1")
}

func (h realHost) persisted() (pages int) {
	_, count, _ := strings.Cut(rig.Read(h.t, "/etc/sysctl.d/zz-pghuge.conf"), "\nvm.nr_hugepages = ")
	_, err := fmt.Sscan(count, &pages)
	rig.Must(h.t, err)
	return pages
}

func (h realHost) hugePagesSetting() string {
	setting, err := h.Command("postgres", "-C", "huge_pages").Output()
	rig.Must(h.t, err)
	return strings.TrimSpace(string(setting))
}

func (h realHost) forgetRuns()        { rig.Sh(h.t, "rm -rf /var/lib/pghuge") }
func (h realHost) wantHuge(want bool) { h.WantHuge(want) }
func (h realHost) pool() int          { return rig.Pool(h.t) }
func (h realHost) files() string      { return h.Files() }
